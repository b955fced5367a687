"""Ratings for solvers and authors, with bootstrap intervals over environments."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from envrig.core.rates import Z95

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


class Item(NamedTuple):
    """One environment. `author` and the first number of each (solver, wins, episodes) index the ratings."""

    author: int
    outcomes: tuple[tuple[int, int, int], ...]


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
    """Each rating, with its interval."""
    import numpy as np

    from envrig.duels.rasch import Outcomes, fit, refit

    outcomes = Outcomes(*np.zeros((3, len(items), size)))
    for row, item in enumerate(items):
        outcomes.authors[row, item.author] = 1
        for solver, wins, episodes in item.outcomes:
            outcomes.wins[row, solver], outcomes.episodes[row, solver] = wins, episodes
    centring = np.eye(size) - (np.arange(size) < solvers) / solvers
    whole, rng = fit(outcomes), Random(0)
    draws = [refit(whole, outcomes, np.array(_resample(items, rng)), _TOLERANCE).ratings for _ in range(resamples)]
    # Resampling finds no spread in a perfect score or a lone environment, so the model's own variance is a floor.
    floor = np.diag(centring @ np.linalg.solve(whole.information, centring.T))
    half = Z95 * np.sqrt(np.maximum((np.array(draws) @ centring.T).var(axis=0, ddof=1), floor))
    ratings = centring @ whole.ratings
    rounded = (np.round([ratings, ratings - half, ratings + half], 4) + 0.0).T.tolist()
    return [(value, (low, high)) for value, low, high in rounded]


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
