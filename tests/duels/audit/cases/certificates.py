import fnmatch
import heapq
import shlex
import string

KIND = "cli"
GOAL = "Revoke exactly the certificates that descend from the key named in the incident report, then publish the list."
HINT = "Intermediates sign other intermediates, and a cross-signed certificate has two issuers."
MAX_STEPS = 24
USAGE = """usage: ls [-a] [PATTERN] | cat FILE | ca list | ca show SERIAL | ca revoke SERIAL | ca publish"""


def setup(rng):
    serials = [f"crt-{''.join(rng.choices(string.digits, k=5))}" for _ in range(9)]
    root, stolen, other, child, leaf, crossed, *rest = serials
    issuers = {root: [], stolen: [root], other: [root], child: [stolen], leaf: [child], crossed: [other, child]}
    issuers |= {serial: [rng.choice([root, other])] for serial in rest}
    files = {"incident.txt": f"The private key of {stolen} was stolen.", "motd": "Be careful.", ".profile": "umask 077"}
    return {
        "issuers": dict(sorted(issuers.items())),
        "files": files,
        "revoked": [],
        "published": None,
        "doomed": sorted([child, leaf, crossed]),
    }


def tool_shell(state, command: str) -> str:
    """Run one command. Try `help`."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        return f"sh: {error}"
    match words:
        case ["ls", *options]:
            names = [name for name in state["files"] if "-a" in options or not name.startswith(".")]
            return "\n".join(fnmatch.filter(names, next((o for o in options if o != "-a"), "*")))
        case ["cat", name]:
            return state["files"].get(name, f"cat: {name}: no such file")
        case ["ca", "list"]:
            return "\n".join(["SERIAL     STATE", *(f"{s}  {shown(state, s)}" for s in state["issuers"])])
        case ["ca", "show" | "revoke", serial] if serial not in state["issuers"]:
            return f"ca: unknown serial {serial}"
        case ["ca", "show", serial]:
            return f"serial: {serial}\nissuers: {' '.join(state['issuers'][serial])}"
        case ["ca", "revoke", serial]:
            state["revoked"].append(serial)
            return "revoked"
        case ["ca", "publish"]:
            state["published"] = sorted(set(state["revoked"]))
            return "published"
    return USAGE


def shown(state, serial):
    return "revoked" if serial in state["revoked"] else "valid"


def test_the_published_list_is_right(state):
    assert state["published"] == state["doomed"]


def solve(call):
    def sh(line):
        return call("shell", command=line)

    sh("help")
    stolen = sh(f"cat {sh('ls').split()[0]}").split()[4]
    serials = [row[0] for row in map(str.split, sh("ca list").splitlines()[1:])]
    issuers = {serial: sh(f"ca show {serial}").splitlines()[1].split()[1:] for serial in serials}
    queue = [stolen]
    while queue:
        parent = heapq.heappop(queue)
        for serial in [serial for serial in issuers if parent in issuers[serial]]:
            del issuers[serial]
            sh(f"ca revoke {serial}")
            heapq.heappush(queue, serial)
    sh("ca publish")
