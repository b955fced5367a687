"""A linear softmax over choices, and its gradient."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache, partial
from operator import mul
from typing import Any

from envrig.agents.learner import features
from envrig.agents.learner.memory import ChoiceStatus, Phase, StepContext, View

_MAX_SCORE = 150.0
"""Keeps the product of two exponentials, and a sum of many such, inside a float."""


class _Odds(dict[Hashable, float]):
    """Maps a key to the exponential of its features' summed weights, computed on first use."""

    def __init__(self, weights: Mapping[str, float], features_of: Callable[[Any, Any], list[str]], context: object):
        self._weight, self._features_of, self._context = weights.get, features_of, context

    def __missing__(self, key: Hashable) -> float:
        score = sum([self._weight(name, 0.0) for name in self._features_of(self._context, key)])
        odds = self[key] = math.exp(max(-_MAX_SCORE, min(_MAX_SCORE, score)))
        return odds


class Policy:
    """A policy with fixed weights. A score has two parts, each cached, so a choice costs two look-ups and a product."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        self.weights = weights
        self._of_phase = lru_cache(maxsize=4096)(partial(_Odds, weights, features.of_kind))
        self._of_step = lru_cache(maxsize=4096)(partial(_Odds, weights, features.of_status))

    def odds(self, view: View) -> list[float]:
        """Each choice's probability, times a constant."""
        kinds, statuses = self._of_phase(view.phase), self._of_step(view.step_context)
        return [kinds[o.kind] * statuses[s] for o, s in zip(view.options, view.statuses, strict=True)]


class Gradient:
    """A weighted sum of the gradients of log-probabilities, accumulated by part of the score, then by feature."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._kinds: dict[Phase, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._statuses: dict[StepContext, dict[ChoiceStatus, float]] = defaultdict(lambda: defaultdict(float))

    def add(self, view: View, chosen: int, advantage: float, bonus: float = 0.0) -> None:
        """Add the gradient of `advantage` times the choice's log-probability, plus `bonus` times the entropy."""
        kinds, statuses = self._kinds[view.phase], self._statuses[view.step_context]
        odds = self._policy.odds(view)
        total = sum(odds)
        slopes = [advantage / total * share for share in odds]
        if bonus:
            logs = list(map(math.log, odds))
            mean = sum(map(mul, odds, logs)) / total
            slopes = [(advantage + bonus * (log - mean)) / total * share for share, log in zip(odds, logs, strict=True)]
        for option, status, slope in zip(view.options, view.statuses, slopes, strict=True):
            kinds[option.kind] -= slope
            statuses[status] -= slope
        kinds[view.options[chosen].kind] += advantage
        statuses[view.statuses[chosen]] += advantage

    def by_feature(self) -> dict[str, float]:
        total: dict[str, float] = defaultdict(float)
        for phase, kinds in self._kinds.items():
            for kind, amount in kinds.items():
                for name in features.of_kind(phase, kind):
                    total[name] += amount
        for step_context, statuses in self._statuses.items():
            for status, amount in statuses.items():
                for name in features.of_status(step_context, status):
                    total[name] += amount
        return total
