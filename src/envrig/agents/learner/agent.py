"""The learner: a linear softmax policy, trained by REINFORCE with group-normalised advantages."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from random import Random
from statistics import fmean, pstdev
from typing import Self

from envrig.agents.learner.memory import Memory
from envrig.agents.learner.parsing import label_of
from envrig.agents.learner.policy import Gradient, Policy
from envrig.core.episode import Episode
from envrig.core.session import Session
from envrig.core.types import Choice

_DISCOUNT = 0.98
"""Discount per step, so that a group of wins still favours the shorter episodes."""
_STD_FLOOR = 0.1
"""Added to a group's standard deviation, so that tiny differences in reward give small advantages."""
_MAX_NORM = 2.0
"""Gradient clipping, so that one lucky win does not dominate the weights."""


class Learner:
    """A softmax policy over the offered choices. Without weights it picks among them evenly."""

    def __init__(self, weights: Mapping[str, float] | None = None) -> None:
        self._policy = Policy(dict(weights or {}))

    async def __call__(self, session: Session) -> None:
        memory = Memory(session.goal, session.observation, None if session.steps_taken else session.history)
        while memory.choices and not session.done:
            memory.see(await session.step(self._choose(memory, session.random)))

    def update(self, groups: Iterable[Sequence[Episode]], rate: float = 1.0, entropy: float = 0.0) -> None:
        """Take one step towards the better episodes of each group, which holds this learner's tries at one task.

        Episodes with an error are left out, and so are steps whose action was not among the choices. `entropy`
        weighs a bonus for the mean entropy of a group's choices, which keeps the learner exploring.
        """
        gradient = Gradient(self._policy)
        for group in groups:
            judged = _advantages(group)
            bonus = entropy / max(sum(len(episode.steps) for episode, _ in judged), 1)
            for episode, advantage in judged:
                if advantage or bonus:
                    _add_gradient(gradient, episode, advantage, bonus)
        slopes = gradient.by_feature()
        if not slopes:
            return
        rate /= max(1.0, math.hypot(*slopes.values()) / _MAX_NORM)
        weights = dict(self._policy.weights)
        for name, slope in slopes.items():
            # Rounding hides the last bits, in which Python versions and maths libraries differ.
            if change := round(rate * slope, 4):
                weights[name] = round(weights.get(name, 0.0) + change, 4) + 0.0
        self._policy = Policy(weights)

    def fingerprint(self) -> str:
        """A short hash of the weights."""
        return hashlib.sha256(json.dumps(self._policy.weights, sort_keys=True).encode()).hexdigest()[:12]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the weights as JSON, for `load` and `--agent learner:FILE`."""
        from envrig.agents.learner.storage import write_weights

        write_weights(Path(path), self._policy.weights)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote."""
        from envrig.agents.learner.storage import read_weights

        return cls(read_weights(Path(path)))

    def __reduce__(self) -> tuple[type[Self], tuple[Mapping[str, float]]]:
        # Copies and pickles leave the caches behind.
        return type(self), (self._policy.weights,)

    def _choose(self, memory: Memory, rng: Random) -> Choice:
        (choice,) = rng.choices(memory.choices, self._policy.odds(memory.view()))
        memory.did(choice)
        return choice


def _advantages(group: Sequence[Episode]) -> list[tuple[Episode, float]]:
    """Return each episode's normalised advantage, divided by the group's size. It is 0 if all rewards are equal."""
    judged = [(e, e.verdict.score * _DISCOUNT ** len(e.steps)) for e in group if e.verdict is not None]
    rewards = [reward for _, reward in judged]
    if len(set(rewards)) < 2:
        return [(episode, 0.0) for episode, _ in judged]
    mean, scale = fmean(rewards), (pstdev(rewards) + _STD_FLOOR) * len(rewards)
    return [(episode, (reward - mean) / scale) for episode, reward in judged]


def _add_gradient(gradient: Gradient, episode: Episode, advantage: float, bonus: float) -> None:
    memory = Memory(episode.goal, episode.first, episode.history)
    for step in episode.steps:
        if step.action is not None:
            view, label = memory.view(), label_of(step.action).lower()
            labels = [option.label for option in view.options]
            if label in labels:
                gradient.add(view, labels.index(label), advantage, bonus)
            memory.did(step.action)
        memory.see(step.shown)
