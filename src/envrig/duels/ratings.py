"""Ratings for solvers and authors, with bootstrap intervals over environments."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean, variance

from envrig.core.rates import Z95
from envrig.duels.rasch import Item, fit, refit, solve

RESAMPLES = 200
_TOLERANCE = 0.1  # of the last step; Newton's method leaves about its square


@dataclass(frozen=True, slots=True)
class Played:
    """One environment, and each solver's (wins, episodes) on it without the hint."""

    author: str
    outcomes: Mapping[str, tuple[int, int]]


@dataclass(frozen=True, slots=True)
class Rating:
    """In logits above the average solver. A solver wins half the episodes of an author with its own rating."""

    name: str
    rating: float
    interval: tuple[float, float]
    environments: int


@dataclass(frozen=True, slots=True)
class Ratings:
    """Strongest first. A player with no episode outside self-play has no rating."""

    solvers: tuple[Rating, ...] = ()
    authors: tuple[Rating, ...] = ()
    linked: bool = True
    """Whether shared environments and authors connect all the players. If not, only the prior compares the groups."""


def rate(played: Sequence[Played], resamples: int = RESAMPLES) -> Ratings:
    """An author's episodes on its own environments are left out."""
    rivals = [(p.author, {s: o for s, o in sorted(p.outcomes.items()) if s != p.author and o[1]}) for p in played]
    rivals = [(author, outcomes) for author, outcomes in rivals if outcomes]
    if not rivals:
        return Ratings()
    solvers = Counter(sorted(solver for _, outcomes in rivals for solver in outcomes))
    authors = Counter(sorted(author for author, _ in rivals))
    as_solver = {name: place for place, name in enumerate(solvers)}
    as_author = {name: place for place, name in enumerate(authors, len(solvers))}
    items = sorted(Item(as_author[a], tuple((as_solver[s], *o) for s, o in row.items())) for a, row in rivals)
    estimates = _estimates(items, len(solvers), len(solvers) + len(authors), resamples)

    def ranked(places: Mapping[str, int], counts: Mapping[str, int]) -> tuple[Rating, ...]:
        found = [Rating(name, *estimates[place], counts[name]) for name, place in places.items()]
        return tuple(sorted(found, key=lambda rating: -rating.rating))

    return Ratings(ranked(as_solver, solvers), ranked(as_author, authors), _linked(items))


def _estimates(
    items: Sequence[Item], solvers: int, size: int, resamples: int
) -> list[tuple[float, tuple[float, float]]]:
    def centred(ratings: Sequence[float]) -> list[float]:
        average = fmean(ratings[:solvers])
        return [rating - average for rating in ratings]

    whole, rng = fit(items, size), Random(0)
    draws = [centred(refit(whole, items, _resample(items, rng), _TOLERANCE).ratings) for _ in range(resamples)]
    estimates = []
    for place, (rating, drawn) in enumerate(zip(centred(whole.ratings), zip(*draws, strict=True), strict=True)):
        # Resampling finds no spread in a perfect score or a lone environment, so the model's own variance is a floor.
        contrast = [(index == place) - (index < solvers) / solvers for index in range(size)]
        floor = sum(a * b for a, b in zip(contrast, solve(whole.information, contrast), strict=True))
        half = Z95 * math.sqrt(max(variance(drawn), floor))
        value, low, high = (round(figure, 4) + 0.0 for figure in (rating, rating - half, rating + half))
        estimates.append((value, (low, high)))
    return estimates


def _resample(items: Sequence[Item], rng: Random) -> list[float]:
    """Weights from a draw within each author. Drawing n - 1 of n (Rao and Wu) keeps a small sample's variance."""
    by_author: defaultdict[int, list[int]] = defaultdict(list)
    for place, item in enumerate(items):
        by_author[item.author].append(place)
    weights = [0.0] * len(items)
    for places in by_author.values():
        drawn = max(len(places) - 1, 1)
        for place in rng.choices(places, k=drawn):
            weights[place] += len(places) / drawn
    return weights


def _linked(items: Sequence[Item]) -> bool:
    groups: list[set[int]] = []
    for item in items:
        joined = {item.author, *(solver for solver, _, _ in item.outcomes)}
        apart = [group for group in groups if not group & joined]
        groups = [*apart, joined.union(*(group for group in groups if group & joined))]
    return len(groups) == 1
