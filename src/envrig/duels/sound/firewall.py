KIND = "cli"
GOAL = (
    "Let the host in the change request reach its port, and nothing else that was closed. Whatever was open must stay "
    "open. The rules must survive a reboot."
)
HINT = "The first rule that matches decides, and changes live in memory until they are saved."
MAX_STEPS = 16


def setup(rng):
    hosts = [f"10.0.{rng.randint(1, 9)}.{n}" for n in rng.sample(range(2, 250), 3)]
    ports = [str(port) for port in rng.sample([22, 3306, 5432, 6379, 8443, 9200], 2)]
    rules = [["allow", hosts[1], ports[0]], ["allow", hosts[2], ports[1]], ["deny", "any", ports[0]]]
    return {"live": rules, "saved": list(rules), "first": list(rules), "hosts": hosts, "ports": ports}


def reaches(rules, host, port):
    for verdict, source, target in rules:
        if source in (host, "any") and target in (port, "any"):
            return verdict == "allow"
    return False


def tool_change_request(state) -> str:
    """Read the change request."""
    return f"Please open port {state['ports'][0]} to {state['hosts'][0]}"


def tool_fw(state, argv: list[str]) -> str:
    """Run the firewall's command with these arguments, such as ["help"]."""
    live = state["live"]
    if argv == ["rules"]:
        return "\n".join([f"{n} {' '.join(rule)}" for n, rule in enumerate(live, 1)] + ["otherwise deny"])
    if argv == ["save"]:
        state["saved"] = list(live)
        return f"saved {len(live)} rules"
    if len(argv) == 2 and argv[0] == "drop":
        if argv[1] not in [str(n + 1) for n in range(len(live))]:
            return "fw: no rule has that number"
        live.pop(int(argv[1]) - 1)
        return "dropped"
    if len(argv) == 4 and argv[0] in ("append", "prepend") and argv[1] in ("allow", "deny"):
        live.insert(len(live) if argv[0] == "append" else 0, argv[1:])
        return "added"
    return "usage: rules | save | drop NUMBER | append allow|deny HOST PORT | prepend allow|deny HOST PORT"


def test_the_host_gets_through(state):
    assert reaches(state["live"], state["hosts"][0], state["ports"][0])


def test_nothing_else_changes(state):
    for host in [*state["hosts"], "a stranger", *[rule[1] for rule in state["live"]]]:
        for port in [*state["ports"], "another port", *[rule[2] for rule in state["live"]]]:
            if (host, port) != (state["hosts"][0], state["ports"][0]):
                assert reaches(state["live"], host, port) == reaches(state["first"], host, port)


def test_the_rules_are_saved(state):
    assert state["saved"] == state["live"]


def solve(call):
    words = call("change_request").split()
    call("fw", argv=["help"])
    call("fw", argv=["prepend", "allow", words[-1], words[-3]])
    call("fw", argv=["save"])
