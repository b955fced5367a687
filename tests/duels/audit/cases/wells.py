KIND = "service"
GOAL = "Cap the one well whose samples add up to more than its own limit, and report by how much."
HINT = "The limits differ."
MAX_STEPS = 24


def setup(rng):
    wells, excess = {}, rng.randint(20, 90)
    for n, number in enumerate(rng.sample(range(100, 999), 6)):
        samples = [rng.randint(100, 900) for _ in range(3)]
        wells[f"w{number}"] = {"samples": samples, "limit": sum(samples) + (rng.randint(1, 90) if n < 5 else -excess)}
    return {"wells": wells, "foul": list(wells)[-1], "excess": excess, "capped": [], "reported": None}


def tool_wells(state) -> list:
    """List the wells."""
    return sorted(state["wells"])


def tool_well(state, well: str) -> dict:
    """Show a well."""
    return state["wells"].get(well, {})


def tool_cap(state, well: str) -> str:
    """Cap a well."""
    state["capped"].append(well)
    return "capped"


def tool_report(state, excess: int) -> str:
    """Report the excess, in place of any earlier report."""
    state["reported"] = excess
    return "filed"


def test_the_cap(state):
    assert state["capped"] == [state["foul"]]


def test_the_report(state):
    assert state["reported"] == state["excess"]


def solve(call):
    for key in call("wells"):
        well = call("well", well=key)
        if (excess := sum(well["samples"]) - well["limit"]) > 0:
            call("cap", well=key)
            call("report", excess=excess)
