import re

KIND = "cli"
GOAL = "Restore the wiki from the newest snapshot that is intact and older than the break-in. End with it running."
HINT = "The journal says when the break-in was. A snapshot can look fine in the list and fail verification."
MAX_STEPS = 18


def setup(rng):
    days = sorted(rng.sample(range(1, 28, 2), 7))
    ids = [f"snap-{n:x}" for n in rng.sample(range(4096, 65536), 7)]
    last, spoilt = rng.randint(3, 5), rng.randint(1, 2)
    snapshots = {key: {"day": days[n], "intact": not last - spoilt < n <= last} for n, key in enumerate(ids)}
    return {"snapshots": snapshots, "break_in": days[last] + 1, "running": True, "data": "", "want": ids[last - spoilt]}


def tool_journal(state) -> str:
    """Print the system's journal."""
    return f"Mar 01 wiki started\nMar {state['break_in']:02} ALERT root login from an unknown address"


def tool_systemctl(state, verb: str) -> str:
    """Control the wiki: start, stop or status."""
    if verb not in ("start", "stop", "status"):
        return f"Unknown command verb {verb}."
    if verb != "status":
        state["running"] = verb == "start"
    return "wiki: active" if state["running"] else "wiki: inactive"


def tool_backup(state, args: str) -> str:
    """Run the backup program: `list`, `verify ID` or `restore ID --confirm`."""
    if args.strip() == "list":
        return "\n".join([f"{key} Mar {snapshot['day']:02}" for key, snapshot in state["snapshots"].items()])
    found = re.fullmatch(r"(verify|restore) +(\S+)( +--confirm)?", args.strip())
    if found is None:
        return "backup: cannot parse the arguments"
    verb, key = found.group(1), found.group(2)
    if key not in state["snapshots"]:
        return "backup: unknown snapshot"
    if verb == "verify":
        return "checksums match" if state["snapshots"][key]["intact"] else "CHECKSUM MISMATCH"
    if state["running"]:
        return "backup: the wiki is running"
    if not found.group(3):
        return "backup: dry run, nothing written"
    state["data"] = key
    return "restored"


def test_the_right_snapshot_is_restored(state):
    assert state["data"] == state["want"]


def test_the_wiki_is_running(state):
    assert state["running"]


def solve(call):
    break_in = int(re.search(r"(\d+) ALERT", call("journal")).group(1))
    rows = [line.split() for line in call("backup", args="list").splitlines()]
    for key in reversed([row[0] for row in rows if int(row[2]) < break_in]):
        if call("backup", args=f"verify {key}") == "checksums match":
            call("systemctl", verb="stop")
            call("backup", args=f"restore {key} --confirm")
            call("systemctl", verb="start")
            return
