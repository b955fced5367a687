"""How often `rig` claims a harness for an agent whose success is a coin flip that no harness can change.

    python benchmarks/rig_null.py [--runs 25] [--tasks 16] [--rollouts 30]

The agent plays the solution, and in half of its episodes then makes one wrong last move. So its losses have a real
cause, and only the test of a harness's effect stands between a draft and its acceptance.
"""

import argparse
from collections import Counter
from random import Random

import envrig
from envrig import Env, Observation, Verdict
from envrig.core.rates import wilson

DOORS = ("red", "green", "blue", "white", "black", "grey")
ROOMS = 5


class Rooms(Env):
    runs_in = "inline"
    max_steps = 30

    def tasks(self, split):
        return [f"task-{number}" for number in range(1000)]

    def reset(self, task, seed):
        self.doors, self.at = Random(task).choices(DOORS, k=ROOMS), 0
        return Observation("A hall.", self._choices(), goal="Reach the last room.")

    def step(self, action):
        right = action.args["text"] == self.solution()[0]
        self.at += right
        return Observation(
            f"Room {self.at}." if right else "A pit.", self._choices(), done=not right or self.at == ROOMS
        )

    def evaluate(self):
        return Verdict(self.at == ROOMS, float(self.at == ROOMS))

    def solution(self):
        return [f"open {door} {room}" for room, door in enumerate(self.doors)][self.at :]

    def _choices(self):
        return [f"open {door} {self.at}" for door in DOORS]


async def coin(session):
    loses = Random(session.seed).random() < 0.5
    while not session.done:
        first, *rest = await session.privileged.solution()
        last = not rest and not session.legs_left
        wrong = f"open {DOORS[DOORS.index(first.split()[1]) - 1]} {ROOMS - 1}" if last else None
        await session.step(wrong if loses and last else first)


def outcomes(runs, tasks, rollouts):
    results = (envrig.rig(env=Rooms, agent=coin, limit=tasks, max_rollouts=rollouts, seed=seed) for seed in range(runs))
    return Counter(task.outcome for result in results for task in result.tasks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=25)
    parser.add_argument("--tasks", type=int, default=16)
    parser.add_argument("--rollouts", type=int, default=30)
    counts = outcomes(**vars(parser.parse_args()))
    low, high = wilson(counts["rigged"], counts.total())
    print(f"{dict(counts)}: {counts['rigged'] / counts.total():.1%} rigged [{low:.1%}, {high:.1%}]")
