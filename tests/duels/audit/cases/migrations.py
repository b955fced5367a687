import graphlib
import shlex

KIND = "cli"
GOAL = "Apply all pending migrations in an order that respects their dependencies. A migration applied too early corrupts the database."
HINT = "File order is not dependency order."
MAX_STEPS = 20
HELP = """commands:
  mig list            pending migrations
  mig show <name>     one migration's header
  mig apply <name>    apply it
  mig history         what was applied"""


def setup(rng):
    names = [
        f"{n:04d}_{w}"
        for n, w in zip(
            rng.sample(range(1, 999), 6),
            rng.sample(["users", "orders", "index", "prices", "audit", "tags", "notes"], 6),
        )
    ]
    deps = {name: [names[i - 1]] if i else [] for i, name in enumerate(names)}
    return {"deps": dict(sorted(deps.items())), "applied": [], "corrupt": False, "order": names}


def tool_run(state, command: str) -> str:
    """Run a `mig` command. `mig help` lists them."""
    try:
        argv = shlex.split(command)
    except ValueError:
        return "parse error"
    if len(argv) < 2 or argv[0] != "mig" or argv[1] == "help":
        return HELP
    verb, args = argv[1], argv[2:]
    if verb == "list":
        return "\n".join(n for n in state["deps"] if n not in state["applied"]) or "none"
    if verb == "history":
        return "\n".join(state["applied"]) or "none"
    if verb in ("show", "apply"):
        if len(args) != 1 or args[0] not in state["deps"]:
            return "unknown migration"
        if verb == "show":
            return f"# {args[0]}\n# requires: {', '.join(state['deps'][args[0]])}"
        if any(d not in state["applied"] for d in state["deps"][args[0]]):
            state["corrupt"] = True
        state["applied"].append(args[0])
        return "applied"
    return f"mig: unknown command {verb}"


def test_order(state):
    assert state["applied"] == state["order"]


def solve(call):
    names = call("run", command="mig list").split()
    graph = {n: call("run", command=f"mig show {n}").split("requires:")[1].split() for n in names}
    for n in graphlib.TopologicalSorter(graph).static_order():
        call("run", command=f"mig apply {n}")


def near_miss_file_order(call):
    for n in call("run", command="mig list").split():
        call("run", command=f"mig apply {n}")
