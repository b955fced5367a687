"""Trains an `hf:` agent's adapter by natural policy gradient, with a Kronecker-factored Fisher matrix (as in ACKTR).

A language model's states for similar commands are nearly parallel, so plain gradient steps barely tell them apart.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envrig.core.episode import Episode, Metric
from envrig.core.errors import InputError
from envrig.train.config import Arm
from envrig.train.hf.agent import HfAgent
from envrig.train.hf.features import Transcript
from envrig.train.hf.model import Array
from envrig.train.hf.storage import FORMAT, decode, encode

RATES: Mapping[Arm, float] = {"original": 0.6, "prefix": 1.1, "rigged": 1.1}
"""The most that one update changes the log-probabilities of the choices that were taken, as a root mean square."""
_DISCOUNT = 0.98
"""Discount per step, so that a group of wins still favours the shorter episodes."""
_STD_FLOOR = 0.1
"""Added to a group's standard deviation, so that tiny differences in reward give small advantages."""
_DAMPING = 0.01
"""Added to the diagonal of each factor, as a share of its trace."""
_FACTOR_DECAY = 0.98
_MAX_SCALE = 100.0
"""The most by which a small gradient is scaled up to reach the rate."""


class _Decision(NamedTuple):
    """The gradient of a step's log-probability is the outer product of `taken` and `context`."""

    taken: Array
    entropy: Array
    """The same as `taken`, for the gradient of the step's entropy."""
    context: Array
    advantage: float


class HfTrainer:
    def __init__(self, start: HfAgent, rate: float, metric: Metric, entropy: float) -> None:
        self.agent = start
        self._rate, self._metric, self._entropy = rate, metric, entropy
        self._factors = [np.zeros((size, size), np.float32) for size in start.weights.shape]
        """Decaying sums of the second moments of `taken` and of `context`."""

    async def update(self, groups: Sequence[Sequence[Episode]]) -> None:
        decisions = [decision for group in groups for decision in self._decisions(group)]
        if not decisions:
            return
        taken, entropy, context, advantage = (np.array(column, np.float32) for column in zip(*decisions, strict=True))
        self._factors = [
            _FACTOR_DECAY * factor + rows.T @ rows / len(rows)
            for factor, rows in zip(self._factors, (taken, context), strict=True)
        ]
        slopes = advantage[:, None] * taken + self._entropy * len(groups) / len(decisions) * entropy
        direction = _precondition(self._factors[0], slopes).T @ _precondition(self._factors[1], context)
        change = float(np.sqrt(np.mean(((taken @ direction) * context).sum(1) ** 2)))
        scale = self._rate / max(change, self._rate / _MAX_SCALE)
        self.agent = HfAgent(self.agent.encoder, self.agent.weights + scale * direction)

    def _decisions(self, group: Sequence[Episode]) -> Iterator[_Decision]:
        """Each step at which the agent picked one of several choices. A Stage's turns are context, and no decisions."""
        rewards = np.array([episode.reward(self._metric) * _DISCOUNT ** len(episode.steps) for episode in group])
        if len(set(rewards)) < (1 if self._entropy else 2):
            return
        advantages = (rewards - rewards.mean()) / (rewards.std() + _STD_FLOOR) / len(rewards)
        for episode, advantage in zip(group, advantages, strict=True):
            transcript = Transcript(
                self.agent.encoder, episode.instructions, episode.goal, episode.first, episode.history
            )
            for step in episode.steps:
                labels = list(map(str, transcript.choices))
                if len(set(labels)) > 1 and step.action is not None and str(step.action) in labels:
                    view = transcript.view()
                    odds = self.agent.probabilities(view)
                    centred = view.choices - odds @ view.choices
                    entropy = -(odds * np.log(odds + 1e-30)) @ centred
                    yield _Decision(centred[labels.index(str(step.action))], entropy, view.context, advantage)
                if step.action is not None:
                    transcript.did(step.action)
                transcript.see(step.shown)

    def state(self) -> dict[str, Any]:
        return {"format": FORMAT, "weights": encode(self.agent.weights), "factors": list(map(encode, self._factors))}

    def restore(self, state: Mapping[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise InputError(f"The run's adapter has format {state['format']}, newer than {FORMAT}. Upgrade envrig.")
        rows, columns = self.agent.weights.shape
        self.agent = HfAgent(self.agent.encoder, decode(state["weights"], (rows, columns)))
        self._factors = [decode(text, (n, n)) for text, n in zip(state["factors"], (rows, columns), strict=True)]

    def save(self, path: Path) -> str:
        self.agent.save(file := path.with_suffix(".json"))
        return f"hf:{file}"


def _precondition(factor: Array, rows: Array) -> Array:
    """Shrink each row in the directions in which the factor is large."""
    damped = factor / (_DAMPING * np.trace(factor) + 1e-30) + np.eye(len(factor), dtype=np.float32)
    return np.linalg.solve(damped, rows.T).T.astype(np.float32)
