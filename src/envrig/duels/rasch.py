"""Fits a Rasch model: solver s wins environment e with probability sigmoid(ability[s] - difficulty[e]).

An author's rating is the mean from which the difficulties of its environments are drawn. A weak prior on every
rating keeps it finite on a perfect score.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]

_PRIOR_VARIANCE = 9.0
_LONGEST_STEP = 1.5
_MOST_STEPS = 100
_SPREAD_ROUNDS = 12
_SPREAD_PRIOR = 4
"""The variance of an author's difficulties starts at 1, as if this many environments had shown that."""


class Outcomes(NamedTuple):
    """Matrices with a row for each environment and a column for each rating. `authors` has one 1 in each row."""

    authors: Array
    wins: Array
    episodes: Array


@dataclass(frozen=True, slots=True)
class Fit:
    ratings: Array
    difficulties: Array
    spread: float
    """The variance of one author's difficulties."""
    information: Array
    """The inverse of the ratings' covariance."""
    variances: Array
    """Of each difficulty, given the ratings."""


def fit(outcomes: Outcomes) -> Fit:
    """The most probable ratings. The spread is estimated along with them, by expectation maximisation."""
    count, size = outcomes.authors.shape
    once = np.ones(count)
    found = refit(Fit(np.zeros(size), np.zeros(count), 1.0, np.eye(size), once), outcomes, once, 1e-4)
    freedom = count - np.count_nonzero(outcomes.authors.sum(axis=0))
    for _ in range(_SPREAD_ROUNDS if freedom else 0):
        gaps = found.difficulties - outcomes.authors @ found.ratings
        squares = gaps @ gaps + found.variances.mean() * freedom
        found = replace(found, spread=float((squares + _SPREAD_PRIOR) / (freedom + _SPREAD_PRIOR)))
        found = refit(found, outcomes, once, 1e-4)
    return found


def refit(start: Fit, outcomes: Outcomes, weights: Array, tolerance: float) -> Fit:
    """Newton's method from `start`, with each environment counted as often as its weight says."""
    for _ in range(_MOST_STEPS):
        start, moved = _newton_step(start, outcomes, weights)
        if moved < tolerance:
            break
    return start


def _newton_step(at: Fit, outcomes: Outcomes, weights: Array) -> tuple[Fit, float]:
    # The difficulties are eliminated by a Schur complement, so the system is only as large as the number of players.
    gaps = at.ratings - at.difficulties[:, None]
    chances = (1 + np.tanh(gaps / 2)) / 2
    gradients = outcomes.wins - outcomes.episodes * chances - outcomes.authors * gaps / at.spread
    curvatures = outcomes.episodes * chances * (1 - chances) + outcomes.authors / at.spread
    own_gradients, own_curvatures = -gradients.sum(axis=1), curvatures.sum(axis=1)
    shares = curvatures * (weights / own_curvatures)[:, None]
    gradient = weights @ gradients + own_gradients @ shares - at.ratings / _PRIOR_VARIANCE
    information = np.diag(weights @ curvatures + 1 / _PRIOR_VARIANCE) - shares.T @ curvatures
    change = np.linalg.solve(information, gradient)
    shifts = (own_gradients + curvatures @ change) / own_curvatures * (weights > 0)
    moved = float(max(np.abs(change).max(), np.abs(shifts).max()))
    scale = _LONGEST_STEP / max(moved, _LONGEST_STEP)
    ratings, difficulties = at.ratings + scale * change, at.difficulties + scale * shifts
    return Fit(ratings, difficulties, at.spread, information, 1 / own_curvatures), moved
