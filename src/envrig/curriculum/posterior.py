"""A Bayesian model of the success rate along a dial, which pools the rollouts of every setting.

It assumes only that the rate never rises as the dial is turned up. From one setting to the next, the rate's logit
falls by a random amount: mostly a little, and now and then by a jump. That is a hidden Markov chain over a grid of
rates, so the forward-backward algorithm gives each setting's exact posterior. A posterior does not depend on why
rollouts were played or when they stopped, so its interval holds at a setting that was picked for looking good.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from envrig.core.band import Band

_CELL = 0.15
_CELLS = np.arange(73)
_LOGITS = _CELL * (_CELLS - 36)
_RATES = 1 / (1 + np.exp(-_LOGITS))
_EDGES = np.concatenate([[0.0], 1 / (1 + np.exp(-_LOGITS[:-1] - _CELL / 2)), [1.0]])
_LOG_WIN_AND_LOSS = np.log([_RATES, _RATES[::-1]])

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


class Posterior:
    """The distribution of one setting's true rate."""

    def __init__(self, weights: NDArray[np.float64]) -> None:
        weights = weights / weights.sum()
        self._cumulative = np.concatenate([[0.0], weights.cumsum()])
        self.mean = float(weights @ _RATES)

    def below(self, rate: float) -> float:
        """The probability that the true rate is under this one."""
        return float(np.interp(rate, _EDGES, self._cumulative))

    def inside(self, band: Band) -> float:
        return self.below(band.high) - self.below(band.low)

    def interval(self) -> tuple[float, float]:
        low, high = np.interp([0.025, 0.975], self._cumulative, _EDGES)
        return float(low), float(high)


def posteriors(tallies: Sequence[Tally]) -> list[Posterior]:
    """The posterior of each setting, given every setting's tally from easiest to hardest."""
    logs = np.array([(tally.wins, tally.rollouts - tally.wins) for tally in tallies]) @ _LOG_WIN_AND_LOSS
    likelihoods = np.exp(logs - logs.max(axis=1, keepdims=True))
    weights = np.zeros_like(likelihoods)
    for fall in _FALLS if len(tallies) > 1 else (0.0,):
        transition = _transition(fall, max(len(tallies) - 1, 1))
        prior = np.exp(-(((_LOGITS - min(fall / 4, _SPREAD)) / _SPREAD) ** 2) / 2)
        forward, backward = np.empty_like(likelihoods), np.ones_like(likelihoods)
        forward[0] = prior / prior.sum() * likelihoods[0]
        for i in range(1, len(tallies)):
            forward[i] = forward[i - 1] @ transition * likelihoods[i]
            backward[-i - 1] = transition @ (backward[-i] * likelihoods[-i])
        weights += forward * backward
    # Rollouts that flatly contradict the ordering leave no weight. Each setting then keeps its own likelihood.
    return [Posterior(row if row.any() else own) for row, own in zip(weights, likelihoods, strict=True)]


@lru_cache(256)
def _transition(fall: float, gaps: int) -> NDArray[np.float64]:
    """From one setting's cell (row) to the next setting's: a mixture of two geometric falls, stopped at cell 0."""
    drop = _CELLS[:, None] - _CELLS
    jump_chance = min(_JUMPS / gaps, 0.2)
    matrix = np.zeros(drop.shape)
    for share, mean in ((1 - jump_chance, fall / gaps), (jump_chance, _JUMP)):
        ratio = mean / (mean + _CELL)
        matrix += share * np.tril(ratio ** np.abs(drop)) * np.where(_CELLS == 0, 1, 1 - ratio)
    return matrix
