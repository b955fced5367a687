KIND = "cli"
GOAL = "The disk is full. Remove every .log file that no process has open, and keep all other files."
HINT = "The listing does not say which logs are open. Another command does."
MAX_STEPS = 8


def setup(rng):
    names = rng.sample(["api", "auth", "cron", "mail", "proxy", "queue", "web"], 5)
    logs = [f"{name}.log" for name in names[:3]]
    others = [f"{names[3]}.db", f"{names[4]}.conf"]
    return {"files": sorted(logs + others), "open": logs[0], "keep": sorted([logs[0], *others])}


def tool_shell(state, command: str) -> str:
    """Run one command: `ls`, `lsof` or `rm FILE`."""
    words = command.split()
    if words == ["ls"]:
        return "\n".join(state["files"])
    if words == ["lsof"]:
        return f"logger has {state['open']} open"
    if len(words) != 2 or words[0] != "rm":
        return "usage: ls | lsof | rm FILE"
    if words[1] not in state["files"]:
        return f"rm: {words[1]}: no such file"
    state["files"].remove(words[1])
    return "removed"


def test_closed_logs_are_gone(state):
    assert all([name in state["keep"] for name in state["files"]])


def test_other_files_remain(state):
    assert all([name in state["files"] for name in state["keep"]])


def solve(call):
    busy = call("shell", command="lsof").split()
    for name in call("shell", command="ls").splitlines():
        if name.endswith(".log") and name not in busy:
            call("shell", command=f"rm {name}")
