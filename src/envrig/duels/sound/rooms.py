KIND = "sql"
GOAL = (
    "Some rooms are booked twice. Wherever two bookings of one room share a night, set the status of the one that was "
    "placed later to 'cancelled'. Leave all others as they are."
)
HINT = "Ids are not in the order of placing, and a guest may arrive on the day that another leaves."
MAX_STEPS = 16


def setup(rng):
    sql("create table booking(id integer primary key, room, arrives, leaves, placed, status)")
    stays = []
    for room, gap in zip(rng.sample(range(101, 140), 4), [-2, -1, 0, 1], strict=True):
        day = rng.randint(3, 15)
        placed = rng.sample(range(1, 28), 2)
        for n, arrives in enumerate([day, day + 4 + gap]):
            stays.append((room, arrives, placed[n], gap < 0 and placed[n] == max(placed)))
    want = []
    for key, (room, arrives, placed, loses) in zip(rng.sample(range(1000, 9999), len(stays)), stays, strict=True):
        row = (key, room, f"2031-06-{arrives:02}", f"2031-06-{arrives + 4:02}", f"2031-02-{placed:02}")
        sql("insert into booking values (?, ?, ?, ?, ?, 'confirmed')", row)
        want.append((*row, "cancelled" if loses else "confirmed"))
    return {"want": sorted(want)}


def tool_schema(state) -> str:
    """Show how the tables were created."""
    return "\n".join([str(row[0]) for row in sql("select sql from sqlite_master")])


def tool_execute(state, statement: str) -> str:
    """Run one SQLite statement, and show its rows."""
    try:
        rows = sql(statement)
    except Exception as error:
        return f"SQL error: {error}"
    return "\n".join([" | ".join([str(cell) for cell in row]) for row in rows]) or "(no rows)"


def test_no_booking_is_deleted(state):
    assert sql("select count(*) from booking") == [(len(state["want"]),)]


def test_just_the_later_bookings_are_cancelled(state):
    for row in sql("select * from booking"):
        assert row in state["want"]


def solve(call):
    call("schema")
    clashes = call(
        "execute",
        statement="select late.id from booking late join booking early on early.room = late.room"
        " where early.placed < late.placed and early.arrives < late.leaves and late.arrives < early.leaves",
    )
    for key in clashes.splitlines():
        call("execute", statement=f"update booking set status = 'cancelled' where id = {key}")
