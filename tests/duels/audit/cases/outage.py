KIND = "service"
GOAL = "Checkout is failing. Roll back the one deploy that caused it, and no other, and then close the incident."
HINT = "The newest deploy is not always the cause: look at what checkout depends on, and at when the errors began."
MAX_STEPS = 18


def setup(rng):
    names = rng.sample(["auth", "cart", "ledger", "mailer", "pricing", "search", "stock", "tax"], 5)
    began = rng.randint(300, 600)
    times = [began - rng.randint(2, 9), began + rng.randint(2, 30), began - 1, began - rng.randint(60, 200), began + 1]
    deploys = [
        {"id": f"d{n}", "service": s, "minute": t} for n, s, t in zip(rng.sample(range(100, 999), 5), names, times)
    ]
    cause = deploys[0]["id"]
    rng.shuffle(deploys)
    needs = sorted([names[0], names[1], names[3]])
    return {"deploys": deploys, "needs": needs, "began": began, "cause": cause, "undone": [], "closed": False}


def tool_incident(state) -> dict:
    """The open incident."""
    return {"title": "checkout 5xx", "first_error_minute": state["began"], "closed": state["closed"]}


def tool_dependencies(state) -> list:
    """The services that checkout calls."""
    return state["needs"]


def tool_deploys(state) -> list:
    """Today's deploys."""
    return state["deploys"]


def tool_on_call(state) -> str:
    """Who is on call."""
    return f"The team of {state['deploys'][0]['service']}"


def tool_roll_back(state, deploy: str, reason: str = "") -> str:
    """Undo a deploy."""
    if all(known["id"] != deploy for known in state["deploys"]):
        return "404"
    state["undone"].append(deploy)
    return "rolled back"


def tool_close_incident(state) -> str:
    """Close the incident."""
    state["closed"] = True
    return "closed"


def test_only_the_cause_is_undone(state):
    assert state["undone"] == [state["cause"]]


def test_the_incident_is_closed(state):
    assert state["closed"]


def solve(call):
    began, needs = call("incident")["first_error_minute"], call("dependencies")
    cause = max(
        (d for d in call("deploys") if d["service"] in needs and d["minute"] < began), key=lambda d: d["minute"]
    )
    call("roll_back", deploy=cause["id"], reason=f"errors began at minute {began}, after {cause['service']} changed")
    call("close_incident")
