KIND = "service"
GOAL = "Assign each ticket to a member of its team who is at work."
HINT = "Someone on the staff list is away, and assigning to them gives no error."
MAX_STEPS = 8


def setup(rng):
    names = rng.sample(["ana", "bo", "cy", "dev", "eli", "flo", "gus"], 4)
    one, other = rng.sample(["billing", "network", "printers"], 2)
    staff = {names[0]: one, names[1]: one, names[2]: other, names[3]: "sales"}
    ids = rng.sample(range(10, 100), 2)
    tickets = {f"T{ids[0]}": one, f"T{ids[1]}": other}
    return {"staff": staff, "away": rng.choice(names[:2]), "tickets": tickets, "owners": {}}


def tool_list_tickets(state) -> str:
    """List the tickets and their teams."""
    return "\n".join([f"{key} {team}" for key, team in state["tickets"].items()])


def tool_list_staff(state) -> str:
    """List the staff and their teams."""
    lines = [f"{name} {team}" + (" (away)" if name == state["away"] else "") for name, team in state["staff"].items()]
    return "\n".join(lines)


def tool_assign(state, ticket: str, person: str) -> str:
    """Assign a ticket to a person."""
    if ticket not in state["tickets"] or person not in state["staff"]:
        return "404 unknown ticket or person"
    state["owners"][ticket] = person
    return "200 assigned"


def test_each_ticket_is_with_its_team(state):
    for key, team in state["tickets"].items():
        assert state["staff"].get(state["owners"].get(key)) == team


def test_no_owner_is_away(state):
    assert state["away"] not in state["owners"].values()


def solve(call):
    rows = [line.split() for line in call("list_staff").splitlines()]
    at_work = {row[1]: row[0] for row in rows if len(row) == 2}
    for line in call("list_tickets").splitlines():
        ticket, team = line.split()
        call("assign", ticket=ticket, person=at_work[team])
