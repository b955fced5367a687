"""Fits a Rasch model: solver s wins environment e with chance sigmoid(ability[s] - difficulty[e]).

An author's rating is the mean from which the difficulties of its environments are drawn. A weak prior on every
rating keeps it finite on a perfect score.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

Matrix: TypeAlias = list[list[float]]

_PRIOR_VARIANCE = 9.0
_LONGEST_STEP = 1.5
_MOST_STEPS = 100
_SPREAD_ROUNDS = 12
_SPREAD_PRIOR = 4
"""The spread of an author's difficulties starts at 1, as if this many environments had shown that."""


class Item(NamedTuple):
    """One environment. `author` and the first number of each (solver, wins, episodes) index the ratings."""

    author: int
    outcomes: tuple[tuple[int, int, int], ...]


@dataclass(frozen=True, slots=True)
class Fit:
    ratings: list[float]
    difficulties: list[float]
    spread: float
    """The variance of one author's difficulties."""
    information: Matrix
    """The inverse of the ratings' covariance."""
    doubts: list[float]
    """The variance of each difficulty, given the ratings."""


def fit(items: Sequence[Item], size: int) -> Fit:
    """The most probable ratings. The spread is estimated along with them, by expectation maximisation."""
    once = [1.0] * len(items)
    found = refit(Fit([0.0] * size, [0.0] * len(items), 1.0, [], []), items, once, 1e-4)
    freedom = len(items) - len({item.author for item in items})
    for _ in range(_SPREAD_ROUNDS if freedom else 0):
        gaps = (b - found.ratings[item.author] for item, b in zip(items, found.difficulties, strict=True))
        squares = sum(gap**2 for gap in gaps) + sum(found.doubts) * freedom / len(items)
        found = refit(replace(found, spread=(squares + _SPREAD_PRIOR) / (freedom + _SPREAD_PRIOR)), items, once, 1e-4)
    return found


def refit(start: Fit, items: Sequence[Item], weights: Sequence[float], tolerance: float) -> Fit:
    """Newton's method from `start`, with each item counted `weight` times."""
    for _ in range(_MOST_STEPS):
        start, moved = _step(start, items, weights)
        if moved < tolerance:
            break
    return start


def _step(at: Fit, items: Sequence[Item], weights: Sequence[float]) -> tuple[Fit, float]:
    # The difficulties are eliminated first, so the system is only as large as the number of players.
    ratings, size = at.ratings, len(at.ratings)
    slope = [-rating / _PRIOR_VARIANCE for rating in ratings]
    information = [[(row == column) / _PRIOR_VARIANCE for column in range(size)] for row in range(size)]
    eliminated = []
    for place, (item, weight, difficulty) in enumerate(zip(items, weights, at.difficulties, strict=True)):
        if not weight:
            continue
        terms = [(item.author, (difficulty - ratings[item.author]) / at.spread, 1 / at.spread)]
        for solver, wins, episodes in item.outcomes:
            chance = (1 + math.tanh((ratings[solver] - difficulty) / 2)) / 2
            terms.append((solver, wins - episodes * chance, episodes * chance * (1 - chance)))
        pull, total = -sum(term[1] for term in terms), sum(term[2] for term in terms)
        for index, surprise, curvature in terms:
            row, share = information[index], weight * curvature / total
            slope[index] += weight * surprise + share * pull
            row[index] += weight * curvature
            for other, _, theirs in terms:
                row[other] -= share * theirs
        eliminated.append((place, terms, pull, total))
    change = solve(information, slope)
    shifts, doubts = [0.0] * len(items), [0.0] * len(items)
    for place, terms, pull, total in eliminated:
        shifts[place] = (pull + sum(curvature * change[index] for index, _, curvature in terms)) / total
        doubts[place] = 1 / total
    moved = max(map(abs, change + shifts))
    scale = _LONGEST_STEP / max(moved, _LONGEST_STEP)
    ratings = [old + scale * step for old, step in zip(ratings, change, strict=True)]
    difficulties = [old + scale * step for old, step in zip(at.difficulties, shifts, strict=True)]
    return Fit(ratings, difficulties, at.spread, information, doubts), moved


def solve(matrix: Matrix, vector: Sequence[float]) -> list[float]:
    """Gaussian elimination. The matrix is positive definite, so no pivot needs choosing."""
    rows = [[*row, value] for row, value in zip(matrix, vector, strict=True)]
    for place, pivot in enumerate(rows):
        for below in range(place + 1, len(rows)):
            if factor := rows[below][place] / pivot[place]:
                rows[below] = [ours - factor * theirs for ours, theirs in zip(rows[below], pivot, strict=True)]
    answer: list[float] = []
    for place in reversed(range(len(rows))):
        known = sum(factor * value for factor, value in zip(rows[place][place + 1 : -1], answer, strict=True))
        answer.insert(0, (rows[place][-1] - known) / rows[place][place])
    return answer
