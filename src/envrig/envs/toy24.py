"""Make 24 from four numbers: the example of writing an environment."""

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import combinations_with_replacement, permutations
from operator import add, mul, sub, truediv
from typing import Any

from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.types import Action, Observation, Tool, Verdict

Numbers = tuple[Fraction, ...]
TARGET = 24
OPS = {"add": add, "sub": sub, "mul": mul, "div": truediv}
INDEX = {"type": "integer", "minimum": 0, "maximum": 3}
COMBINE = {
    "type": "object",
    "properties": {"i": INDEX, "j": INDEX, "op": {"type": "string", "enum": list(OPS)}},
    "required": ["i", "j", "op"],
}


class Toy24(Env):
    tools = (
        Tool("combine", "Remove the numbers at positions i and j (from 0), and append `i op j`.", COMBINE),
        Tool("reset", "Go back to the first four numbers."),
        Tool("stop", "End the episode."),
    )
    max_steps = 12
    splits = ("train", "held_out")
    runs_in = "inline"
    self_contained = True
    about = "Exact arithmetic on a list of numbers. The player wins by calling `stop` while 24 is in the list."

    def tasks(self, split: str) -> list[str]:
        if split not in self.splits:
            raise InputError(f"toy24 has no split {split!r}. Choose from {', '.join(self.splits)}.")
        hands = [h for h in combinations_with_replacement(range(1, 10), 4) if (sum(h) % 4 == 1) == (split != "train")]
        return ["-".join(map(str, hand)) for hand in hands if plan(tuple(map(Fraction, hand))) is not None]

    def reset(self, task: str, seed: int) -> Observation:
        if not re.fullmatch(r"[0-9]{1,3}(-[0-9]{1,3}){3}", task):
            raise InputError(f"toy24 has no task {task!r:.100}. A task is four numbers below 1000, such as 3-3-7-7.")
        self.initial = self.numbers = tuple(map(Fraction, task.split("-")))
        self.history: list[str] = []
        self.stopped = False
        return self._show("", goal=f"Combine the numbers until one of them is {TARGET}, then stop.")

    def step(self, action: Action) -> Observation:
        if action.tool == "stop":
            self.stopped = True
            return Observation("Stopped.", done=True)
        if action.tool == "reset":
            self.numbers, self.history = self.initial, []
            return self._show("Back at the start. ")
        i, j, op = int(action.args["i"]), int(action.args["j"]), action.args["op"]
        if (i, j, op) not in moves(self.numbers):
            return self._show("Pick two different positions in the list, and do not divide by zero. ", refused=True)
        before, self.numbers = self.numbers, combined(self.numbers, i, j, op)
        self.history.append(f"{before[i]} {op} {before[j]} = {self.numbers[-1]}")
        return self._show(f"{self.history[-1]}. ")

    def evaluate(self) -> Verdict:
        won = self.stopped and TARGET in self.numbers
        return Verdict(won, float(won))

    def state(self) -> dict[str, Any]:
        return {
            "target": TARGET,
            "initial_numbers": [int(number) for number in self.initial],
            "current_numbers": [float(number) for number in self.numbers],
            "history": list(self.history),
            "stopped": self.stopped,
        }

    def solution(self) -> list[Action] | None:
        for first, numbers in ([], self.numbers), ([Action("reset")], self.initial):
            if (steps := plan(numbers)) is not None:
                return [*first, *(combine(*move) for move in steps), Action("stop")]
        return None

    def _show(self, news: str, refused: bool = False, goal: str | None = None) -> Observation:
        choices = [*(combine(*move) for move in moves(self.numbers)), Action("reset"), Action("stop")]
        return Observation(f"{news}Numbers: {', '.join(map(str, self.numbers))}.", choices, refused, goal=goal)


def combine(i: int, j: int, op: str) -> Action:
    return Action("combine", {"i": i, "j": j, "op": op})


def moves(numbers: Numbers) -> Iterator[tuple[int, int, str]]:
    return ((i, j, op) for i, j in permutations(range(len(numbers)), 2) for op in OPS if op != "div" or numbers[j])


def combined(numbers: Numbers, i: int, j: int, op: str) -> Numbers:
    return (*(number for k, number in enumerate(numbers) if k not in (i, j)), OPS[op](numbers[i], numbers[j]))


@lru_cache(maxsize=4096)
def plan(numbers: Numbers) -> tuple[tuple[int, int, str], ...] | None:
    """Moves that put the target in the list, or None if there are none."""
    if TARGET in numbers:
        return ()
    for move in moves(numbers):
        if (rest := plan(combined(numbers, *move))) is not None:
            return (move, *rest)
    return None
