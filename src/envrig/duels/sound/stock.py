KIND = "sql"
GOAL = "Add each delivery whose status is 'arrived' to its item's quantity, once. Change nothing else."
HINT = "One item has two deliveries to add, and one has none: a sum over no rows is NULL."
MAX_STEPS = 8


def setup(rng):
    sql("create table item(name text primary key, quantity integer)")
    sql("create table delivery(item text, units integer, status text)")
    names = rng.sample(["bolt", "clamp", "hinge", "nut", "rivet", "screw"], 3)
    want = {name: rng.randint(1, 50) for name in names}
    for name in names:
        sql("insert into item values (?, ?)", [name, want[name]])
    rows = [(names[n], rng.randint(2, 40), "arrived") for n in (0, 0, 1)] + [(names[2], rng.randint(2, 40), "lost")]
    rng.shuffle(rows)
    for name, units, status in rows:
        sql("insert into delivery values (?, ?, ?)", [name, units, status])
        if status == "arrived":
            want[name] += units
    return {"want": want, "deliveries": sorted(rows)}


def tool_query(state, statement: str) -> str:
    """Run one SQLite statement on the tables item(name, quantity) and delivery(item, units, status)."""
    try:
        return str(sql(statement) or "ok, no rows")
    except Exception as error:
        return f"error: {error}"


def test_quantities_are_right(state):
    assert sorted(sql("select name, quantity from item")) == sorted(state["want"].items())


def test_deliveries_are_unchanged(state):
    assert sorted(sql("select * from delivery")) == state["deliveries"]


def solve(call):
    arrived = "select coalesce(sum(units), 0) from delivery where item = name and status = 'arrived'"
    call("query", statement=f"update item set quantity = quantity + ({arrived})")
