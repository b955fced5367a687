KIND = "sql"
GOAL = "Copy each order from before the memo's cut-off day to the archive, and set its fee there to the memo's."
HINT = "The cut-off day itself stays."
MAX_STEPS = 8


def setup(rng):
    sql("create table orders(id integer primary key, day integer, total integer, fee integer, rush integer)")
    sql("create table archive(id integer primary key, day integer, total integer, fee integer, rush integer)")
    cut, fee, want = rng.randint(100, 200), rng.randint(300, 900), []
    for key, gap in zip(rng.sample(range(1000, 9999), 6), [-9, -4, -1, 0, 2, 7]):
        row = [key, cut + gap, rng.randint(1000, 90000), 0, rng.randint(0, 1)]
        sql("insert into orders values (?, ?, ?, ?, ?)", row)
        want += [(*row[:3], fee, row[4])] * (gap < 0)
    return {"memo": f"Cut-off: day {cut}. Fee: {fee}.", "want": sorted(want)}


def tool_memo(state) -> str:
    """Read the memo."""
    return state["memo"]


def tool_query(state, statement: str) -> str:
    """Run one SQLite statement on orders and archive."""
    try:
        return str(sql(statement))
    except ValueError as error:
        return f"error: {error}"


def test_the_archive(state):
    assert sql("select * from archive order by id") == state["want"]


def solve(call):
    _, _, cut, _, fee = call("memo").replace(".", "").split()
    call("query", statement=f"insert into archive select * from orders where day < {cut}")
    call("query", statement=f"update archive set fee = {fee}")
