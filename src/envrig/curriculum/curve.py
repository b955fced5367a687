"""One model of the rate along a dial, which pools every rollout.

It assumes only that the rate never rises as the dial is turned up. From one setting to the next, the rate's logit
falls by a random amount: mostly a little, and now and then by a jump. That is a hidden Markov chain over a grid of
rates, so each setting's posterior is exact. A posterior does not depend on why rollouts were played or when they
stopped, which keeps its intervals honest at a setting that was picked for looking good.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul

from envrig.core.band import Band

_CELL = 0.15
_LOGITS = [_CELL * i for i in range(-36, 37)]
_RATES = [1 / (1 + math.exp(-logit)) for logit in _LOGITS]
_EDGES = [0.0, *(1 / (1 + math.exp(-logit - _CELL / 2)) for logit in _LOGITS[:-1]), 1.0]
_LOG_WIN = [math.log(rate) for rate in _RATES]
_LOG_LOSS = _LOG_WIN[::-1]

_SPREAD = 2.5  # of the logit at the easiest setting, before any rollout
_FALLS = (2.0, 6.0, 18.0)  # mean fall of the logit over the whole dial: flat, ordinary and steep curves
_JUMPS, _JUMP = 0.5, 2.5  # jumps expected along a dial, and the mean fall of one


@dataclass(frozen=True, slots=True)
class Tally:
    """Wins, or the sum of scores, in so many rollouts."""

    wins: float = 0.0
    rollouts: float = 0.0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.wins + other.wins, self.rollouts + other.rollouts)


class Belief:
    """The posterior of one setting's rate."""

    def __init__(self, weights: Sequence[float]) -> None:
        total = sum(weights)
        self._below = [0.0, *accumulate(weight / total for weight in weights)]
        self.mean = sum(map(mul, weights, _RATES)) / total

    def below(self, rate: float) -> float:
        """The chance that the true rate is under this one."""
        return _interpolate(rate, _EDGES, self._below)

    def inside(self, band: Band) -> float:
        return self.below(band.high) - self.below(band.low)

    def interval(self) -> tuple[float, float]:
        return _interpolate(0.025, self._below, _EDGES), _interpolate(0.975, self._below, _EDGES)


def beliefs(tallies: Sequence[Tally]) -> list[Belief]:
    """The belief about each setting, given every setting's tally from easiest to hardest."""
    likelihoods = [_likelihood(tally) for tally in tallies]
    gaps = max(len(tallies) - 1, 1)
    weights = [[0.0] * len(_RATES) for _ in tallies]
    for fall in _FALLS if len(tallies) > 1 else (0.0,):
        step = _Step(fall / gaps, min(_JUMPS / gaps, 0.2))
        ahead = [math.exp(-(((logit - min(fall / 4, _SPREAD)) / _SPREAD) ** 2) / 2) for logit in _LOGITS]
        ahead = [weight / sum(ahead) for weight in ahead] if fall else ahead
        forward = []
        for likelihood in likelihoods:
            forward.append(list(map(mul, ahead, likelihood)))
            ahead = step.down(forward[-1])
        behind = [1.0] * len(_RATES)
        for i in reversed(range(len(tallies))):
            weights[i] = [total + f * b for total, f, b in zip(weights[i], forward[i], behind, strict=True)]
            behind = step.up(list(map(mul, behind, likelihoods[i])))
    # Rollouts that flatly contradict the ordering leave no weight; each setting then speaks for itself.
    return [Belief(w if sum(w) > 0 else own) for w, own in zip(weights, likelihoods, strict=True)]


class _Step:
    """The fall from one setting to the next: a mixture of two geometric laws, which stops at the lowest cell."""

    def __init__(self, mean: float, jump_chance: float) -> None:
        self._laws = [(1 - jump_chance, mean / (mean + _CELL)), (jump_chance, _JUMP / (_JUMP + _CELL))]

    def down(self, weights: list[float]) -> list[float]:
        (a, p), (b, q) = self._laws
        out, small, large = [0.0] * len(weights), 0.0, 0.0
        for i in range(len(weights) - 1, 0, -1):
            small, large = small * p + weights[i], large * q + weights[i]
            out[i] = a * (1 - p) * small + b * (1 - q) * large
        out[0] = weights[0] + a * p * small + b * q * large
        return out

    def up(self, values: list[float]) -> list[float]:
        (a, p), (b, q) = self._laws
        out, small, large = [values[0]], values[0], values[0]
        for value in values[1:]:
            small, large = small * p + (1 - p) * value, large * q + (1 - q) * value
            out.append(a * small + b * large)
        return out


def _likelihood(tally: Tally) -> list[float]:
    if not tally.rollouts:
        return [1.0] * len(_RATES)
    losses = tally.rollouts - tally.wins
    logs = [tally.wins * win + losses * loss for win, loss in zip(_LOG_WIN, _LOG_LOSS, strict=True)]
    top = max(logs)
    return [math.exp(log - top) for log in logs]


def _interpolate(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    i = min(max(bisect_left(xs, x), 1), len(xs) - 1)
    width = xs[i] - xs[i - 1]
    return min(1.0, ys[i - 1] + (ys[i] - ys[i - 1]) * ((x - xs[i - 1]) / width if width else 0))
