KIND = "service"
GOAL = "One API key has leaked. Revoke it, and no other, while no app runs on it. Leave the other apps alone."
HINT = "An app goes on using its old key until it is restarted."
MAX_STEPS = 22


def setup(rng):
    keys = [f"key_{n}" for n in rng.sample(range(10000, 99999), 30)]
    names = rng.sample(["checkout", "indexer", "mailer", "reports", "search", "uploads"], 5)
    users = rng.randint(2, 3)
    apps = {}
    for n, name in enumerate(names):
        key = keys[0] if n < users else keys[1]
        apps[name] = {"configured": key, "running": key, "first": key}
    return {"apps": apps, "valid": keys[:2], "spare": keys[2:], "leaked": keys[0], "revoked": [], "outage": False}


def note_outage(state):
    if any([app["running"] in state["revoked"] for app in state["apps"].values()]):
        state["outage"] = True


def tool_security_report(state) -> dict:
    """What the scanner found in public places."""
    return {"leaked_key": state["leaked"], "found_in": "a pasted log"}


def tool_list_apps(state) -> list:
    """The apps, and the key in the configuration of each."""
    return [{"app": name, "key": state["apps"][name]["configured"]} for name in sorted(state["apps"])]


def tool_create_key(state) -> dict:
    """Issue a new key."""
    if not state["spare"]:
        return {"error": "quota used up"}
    state["valid"].append(state["spare"].pop())
    return {"key": state["valid"][-1]}


def tool_configure(state, app: str, key: str) -> dict:
    """Write a key into an app's configuration."""
    if app not in state["apps"] or key not in state["valid"]:
        return {"error": "unknown app or invalid key"}
    state["apps"][app]["configured"] = key
    return {"ok": True}


def tool_restart(state, app: str) -> dict:
    """Restart an app without downtime, so that it reads its configuration."""
    if app not in state["apps"]:
        return {"error": "unknown app"}
    state["apps"][app]["running"] = state["apps"][app]["configured"]
    note_outage(state)
    return {"ok": True}


def tool_revoke(state, key: str) -> dict:
    """Revoke a key for good."""
    if key not in state["valid"]:
        return {"error": "invalid key"}
    state["valid"].remove(key)
    state["revoked"].append(key)
    note_outage(state)
    return {"ok": True}


def test_only_the_leaked_key_is_revoked(state):
    assert state["revoked"] == [state["leaked"]]


def test_there_was_no_outage(state):
    assert not state["outage"]


def test_other_apps_keep_their_key(state):
    for app in state["apps"].values():
        assert app["first"] == state["leaked"] or app["configured"] == app["first"]


def solve(call):
    leaked = call("security_report")["leaked_key"]
    fresh = call("create_key")["key"]
    for row in call("list_apps"):
        if row["key"] == leaked:
            call("configure", app=row["app"], key=fresh)
            call("restart", app=row["app"])
    call("revoke", key=leaked)
