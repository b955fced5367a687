KIND = "sql"
GOAL = "Carry out the memo in the inbox, exactly once. Nobody else's pay may change."
HINT = "Reporting lines run more than one level deep, and the manager is not under herself."
MAX_STEPS = 14

NAMES = ["Ada", "Bea", "Cleo", "Dara", "Edda", "Fay", "Gil", "Hana", "Ines", "Jo", "Kay"]
BOSSES = [None, 0, 0, 1, 1, 3, 5, 2]


def is_under(person, manager):
    while BOSSES[person] is not None:
        person = BOSSES[person]
        if person == manager:
            return True
    return False


def setup(rng):
    sql("create table staff(id integer primary key, name text, boss integer references staff, pay integer)")
    ids = rng.sample(range(10, 100), len(BOSSES))
    names = rng.sample(NAMES, len(BOSSES))
    manager, rise = rng.choice([1, 3]), 50 * rng.randint(3, 18)
    want = {}
    for n, boss in enumerate(BOSSES):
        pay = 100 * rng.randint(30, 70)
        sql("insert into staff values (?, ?, ?, ?)", [ids[n], names[n], None if boss is None else ids[boss], pay])
        want[names[n]] = pay + rise if is_under(n, manager) else pay
    return {"memo": f"Raise the pay of everyone under {names[manager]}, directly or not, by {rise}.", "want": want}


def tool_inbox(state) -> str:
    """Read the memo."""
    return state["memo"]


def tool_database(state, statement: str) -> dict:
    """Run one SQLite statement on staff(id, name, boss, pay), where boss is an id."""
    try:
        return {"rows": sql(statement)}
    except Exception as error:
        return {"error": str(error)}


def test_pay_follows_the_memo(state):
    assert dict(sql("select name, pay from staff")) == state["want"]


def solve(call):
    words = call("inbox").replace(",", "").rstrip(".").split()
    staff = call("database", statement="select id, name, boss from staff")["rows"]
    level = [key for key, name, boss in staff if name in words]
    while level:
        level = [key for key, name, boss in staff if boss in level]
        for key in level:
            call("database", statement=f"update staff set pay = pay + {words[-1]} where id = {key}")
