"""Small environments, and scripted models that write, play and judge them. They say nothing of any real model."""

import json
import re
from collections import Counter

from scripted import call

DOORS = '''KIND = "service"
GOAL = "Open the door that holds the {prize}, and no other."
HINT = "Read the sign first."
MAX_STEPS = 4


def setup(rng):
    doors = [f"door-{{n}}" for n in rng.sample(range(100, 1000), 6)]
    return {{"doors": doors, "right": rng.choice(doors), "opened": [], "safe": "a-private-value"}}


def tool_sign(state) -> str:
    """Read the sign."""
    return f"Of {{' '.join(state['doors'])}}, the {prize} is behind {{state['right']}}"


def tool_open(state, door: str) -> str:
    """Open a door."""
    if door not in state["doors"]:
        return "404 no such door"
    state["opened"].append(door)
    return "200 open"


def test_only_the_right_door_is_open(state):
    assert state["opened"] == [state["right"]]


def solve(call):
    call("open", door=call("sign").split()[-1])
'''
GOLD, SILVER = (DOORS.format(prize=prize) for prize in ("gold", "silver"))
JAMMED = GOLD.replace('    state["opened"].append(door)\n', "")
"""No door opens, so the solution fails."""
NOT_PYTHON = GOLD.replace("def setup(rng):", "def setup(rng)")


def fenced(source):
    return f"Here it is.\n```python\n{source}```\nEnjoy."


def asked_for(body):
    """Which of a tournament's requests this is."""
    last = body["messages"][-1]["content"]
    if body.get("tools"):
        return "play"
    starts = {"Write a new": "write", "The audit refused": "repair", "Solvers have played": "countermove"}
    return next((kind for start, kind in starts.items() if last.startswith(start)), "judge")


def asked(server):
    """How many requests of each kind each model has had."""
    return Counter((body["model"], asked_for(body)) for body in server.requests)


def always(_goal, _hinted):
    return True


def never(_goal, _hinted):
    return False


def with_hint(_goal, hinted):
    return hinted


def without_hint(_goal, hinted):
    return not hinted


def model(write=GOLD, repair=None, countermove=None, wins=always, judges=True):
    """`wins(goal, hinted)` says whether it opens the right door, and `judges` is its answer on every episode."""

    def reply(body):
        kind, messages = asked_for(body), body["messages"]
        if kind == "judge":
            return json.dumps({"success": judges}) if isinstance(judges, bool) else judges
        if kind != "play":
            return fenced({"write": write, "repair": repair, "countermove": countermove}[kind] or write)
        opening, last = messages[1]["content"], messages[-1]["content"]
        if len(messages) == 2 and wins(opening, "Hint:" in opening):
            return call("sign")
        door = re.search(r"behind (door-\d+)", last)
        return call("open", {"door": door[1]}) if door else call("submit")

    return reply


def league(**models):
    """One server's script for several models."""
    return lambda body: models[body["model"]](body)


def specs(server, *names):
    return [f"{name}@{server.url}" for name in names]
