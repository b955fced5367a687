"""A world with a rule worth writing down, an agent that reads its skills, and a stand-in for the model."""

import json
import re

from envrig import Env, Observation, Verdict

ROUTINES = {"brass": ("oil", "turn", "pull"), "steel": ("tap", "oil", "turn")}
MOVES = ("oil", "pull", "tap", "turn")


class Lockers(Env):
    """A locker opens after its metal's three moves in a row. A wrong move starts the routine over."""

    max_steps = 8
    runs_in = "inline"
    splits = ("train", "test")

    def tasks(self, split):
        return [f"{metal}-{split}-{n}" for n in range(3) for metal in ROUTINES]

    def reset(self, task, seed):
        metal = task.split("-")[0]
        self.routine, self.at = ROUTINES[metal], 0
        return Observation(f"Locker {task}.", MOVES, goal=f"Open the {metal} locker.")

    def step(self, action):
        self.at = self.at + 1 if action.args["text"] == self.routine[self.at] else 0
        return Observation(f"Clicks: {self.at}.", MOVES, done=self.at == 3)

    def evaluate(self):
        return Verdict(self.at == 3, float(self.at == 3))

    def solution(self):
        return list(self.routine[self.at :])


async def reader(session):
    """Makes the move that a skill names for this metal and so many clicks, and otherwise guesses."""
    metal = session.goal.split()[2]
    while not session.done:
        clicks = ["0", *re.findall(r"Clicks: (\d)", session.observation.text)][-1]
        advice = re.findall(rf"{metal} at {clicks}: (\w+)", " ".join(session.skills))
        await session.step(advice[-1] if advice else session.random.choice(MOVES))


def skills(*triples):
    return json.dumps({"skills": [dict(zip(("title", "description", "content"), t, strict=True)) for t in triples]})


def record(body):
    return body["messages"][1]["content"]


def writer(body):
    """Writes down each move that the record shows to have made a click."""
    metal = re.search(r"Open the (\w+)", record(body))[1]
    clicks = sorted(set(re.findall(r'"(\w+)" -> "Clicks: ([123])', record(body))))
    moves = [f"{metal} at {int(n) - 1}: {move}" for move, n in clicks]
    return skills((f"Open {metal}", f"For a {metal} locker.", "; ".join(moves))) if moves else skills()
