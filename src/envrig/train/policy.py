"""Trains the built-in learner's weights by policy gradient, towards the better episodes of each group."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from envrig.agents.learner import Learner
from envrig.core.episode import Episode, Metric
from envrig.core.types import Verdict
from envrig.train.config import Arm

RATES: Mapping[Arm, float] = {"original": 0.5, "rigged": 0.5}
ENTROPY = 0.3


class PolicyTrainer:
    def __init__(self, start: Learner, rate: float, metric: Metric, entropy: float = 0.0) -> None:
        self.agent = Learner(start._policy.weights)
        self._rate, self._metric, self._entropy = rate, metric, entropy

    async def update(self, groups: Sequence[Sequence[Episode]]) -> None:
        rewarded = [[replace(e, verdict=Verdict(e.won, e.reward(self._metric))) for e in group] for group in groups]
        self.agent.update(rewarded, self._rate, self._entropy)

    def state(self) -> Mapping[str, float]:
        return self.agent._policy.weights

    def restore(self, state: Mapping[str, float]) -> None:
        self.agent = Learner(state)

    def save(self, path: Path) -> str:
        self.agent.save(file := path.with_suffix(".json"))
        return f"learner:{file}"
