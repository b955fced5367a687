KIND = "cli"
GOAL = "Upgrade the package that has a security advisory, and only those others that it needs. Keep every hold."
HINT = "Requirements have requirements of their own, and a hold that you lift must be put back."
MAX_STEPS = 20

USAGE = """commands:
  pkg list           what is installed
  pkg audit          security advisories
  pkg upgrade NAME   install the newest version
  pkg hold NAME      forbid upgrades
  pkg unhold NAME    allow upgrades"""


def setup(rng):
    names = rng.sample(["curlew", "dunlin", "egret", "godwit", "heron", "ibis", "plover", "snipe"], 6)
    chain = names[: rng.randint(2, 3)]
    held = sorted([chain[-1], names[-1]])
    return {
        "versions": {name: rng.randint(1, 9) for name in sorted(names)},
        "needs": {name: chain[n + 1] for n, name in enumerate(chain[:-1])},
        "held": list(held),
        "upgraded": [],
        "chain": chain,
        "holds": held,
    }


def listed(state, name):
    version = f"{state['versions'][name]}.{int(name in state['upgraded'])}"
    return f"{name} {version}" + (" [held]" if name in state["held"] else "")


def upgrade(state, name):
    needed = state["needs"].get(name)
    if name in state["held"]:
        return f"E: held back: {name}"
    if needed is not None and needed not in state["upgraded"]:
        return f"E: needs a newer {needed}"
    if name not in state["upgraded"]:
        state["upgraded"].append(name)
    return "now at " + listed(state, name)


def tool_terminal(state, line: str) -> str:
    """Type a line at the prompt. `pkg help` lists the commands."""
    words = line.split()
    if words == ["pkg", "list"]:
        return "\n".join([listed(state, name) for name in state["versions"]])
    if words == ["pkg", "audit"]:
        return "no advisories" if state["chain"][0] in state["upgraded"] else f"vulnerable: {state['chain'][0]}"
    if len(words) != 3 or words[0] != "pkg" or words[1] not in ("upgrade", "hold", "unhold"):
        return USAGE
    verb, name = words[1], words[2]
    if name not in state["versions"]:
        return f"E: not installed: {name}"
    if verb == "upgrade":
        return upgrade(state, name)
    state["held"] = [other for other in state["held"] if other != name]
    if verb == "hold":
        state["held"].append(name)
    return "done"


def test_the_right_packages_are_upgraded(state):
    assert sorted(state["upgraded"]) == sorted(state["chain"])


def test_holds_are_as_before(state):
    assert sorted(state["held"]) == state["holds"]


def solve(call):
    def bring_up(name):
        reply = call("terminal", line=f"pkg upgrade {name}")
        if "held back" in reply:
            call("terminal", line=f"pkg unhold {name}")
            bring_up(name)
            call("terminal", line=f"pkg hold {name}")
        elif "needs" in reply:
            bring_up(reply.split()[-1])
            call("terminal", line=f"pkg upgrade {name}")

    bring_up(call("terminal", line="pkg audit").split()[-1])
