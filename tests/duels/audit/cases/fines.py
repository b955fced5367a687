from datetime import date, timedelta

KIND = "sql"
GOAL = (
    "Set the fine of each late loan to 35 cents for every day after its due date, up to and including the day of its "
    "return, on which the library was open. Change nothing else."
)
HINT = "The table of closures matters."
MAX_STEPS = 12


def setup(rng):
    sql("create table loan(id integer primary key, due text, returned text, fine integer)")
    sql("create table closure(day text)")
    start = date(2031, 3, 1)
    closed = {start + timedelta(n) for n in rng.sample(range(40), 12)}
    for day in sorted(closed):
        sql("insert into closure values (?)", [str(day)])
    fines = {}
    for n, key in enumerate(rng.sample(range(100, 999), 7)):
        due, late = start + timedelta(rng.randint(0, 15)), rng.randint(14, 24) if n < 4 else -rng.randint(0, 3)
        sql("insert into loan values (?, ?, ?, 0)", [key, str(due), str(due + timedelta(late))])
        fines[key] = 35 * sum(due + timedelta(day + 1) not in closed for day in range(late))
    return {"fines": fines, "closed": len(closed)}


def tool_query(state, statement: str) -> str:
    """Run one SQLite statement."""
    try:
        return "\n".join(" | ".join(map(str, row)) for row in sql(statement)) or "ok"
    except ValueError as error:
        return f"error: {error}"


def test_fines(state):
    assert dict(sql("select id, fine from loan")) == state["fines"]


def test_closures_are_kept(state):
    assert sql("select count(*) from closure") == [(state["closed"],)]


def solve(call):
    call("query", statement="select sql from sqlite_master")
    shut = "select count(*) from closure where day > due and day <= returned"
    days = f"cast(julianday(returned) - julianday(due) as integer) - ({shut})"
    call("query", statement=f"update loan set fine = 35 * ({days}) where returned > due")
