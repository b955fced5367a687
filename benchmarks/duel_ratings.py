"""Do the ratings recover simulated players of known strength, and do their intervals cover?

python benchmarks/duel_ratings.py [--tournaments N]
"""

import argparse
import math
import time
from dataclasses import dataclass
from random import Random
from statistics import correlation, fmean

from envrig.duels.ratings import RESAMPLES, Played, rate


@dataclass(frozen=True)
class World:
    """Abilities and authors' means are spread evenly over four logits, in unrelated orders."""

    players: int
    environments: int
    seeds: int
    spread: float = 1.0
    """The standard deviation of one author's difficulties."""
    quirks: float = 0.0
    """That of a solver's knack for one environment, which the Rasch model does not have."""


WORLDS = (World(9, 10, 4), World(9, 10, 4, quirks=1), World(9, 10, 4, spread=2), World(5, 3, 4), World(4, 1, 2))


def tournament(world: World, rng: Random) -> tuple[list[Played], dict[str, float], dict[str, float]]:
    """Every author wins all episodes of its own environments, which must not help it."""
    names = [f"model {number}" for number in range(world.players)]
    levels = [4 * number / (world.players - 1) - 2 for number in range(world.players)]
    abilities, means = (dict(zip(names, rng.sample(levels, len(levels)), strict=True)) for _ in range(2))
    played = []
    for author in names * world.environments:
        difficulty, outcomes = rng.gauss(means[author], world.spread), {}
        for solver in names:
            chance = 1 / (1 + math.exp(difficulty - rng.gauss(abilities[solver], world.quirks)))
            outcomes[solver] = sum(rng.random() < chance or solver == author for _ in range(world.seeds)), world.seeds
        played.append(Played(author, outcomes))
    return played, abilities, means


def measure(world: World, tournaments: int, resamples: int = RESAMPLES) -> dict[str, dict[str, float]]:
    """For solvers and for authors: Spearman's correlation with the truth, coverage and the intervals' width."""
    rng = Random(0)
    rows: dict[str, list[tuple[float, float, float]]] = {"solvers": [], "authors": []}
    for _ in range(tournaments):
        played, abilities, means = tournament(world, rng)
        ratings = rate(played, resamples)
        for side, found, truth in (("solvers", ratings.solvers, abilities), ("authors", ratings.authors, means)):
            # The truth is evenly spaced and `found` is in order, so these are both ranks.
            order = correlation([truth[r.name] for r in found], [-place for place in range(len(found))])
            covered = fmean(r.interval[0] <= truth[r.name] <= r.interval[1] for r in found)
            rows[side].append((order, covered, fmean(r.interval[1] - r.interval[0] for r in found)))
    figures = {}
    for side, own in rows.items():
        orders, covered, widths = zip(*own, strict=True)
        figures[side] = {
            "correlation": fmean(orders),
            "lowest": min(orders),
            "coverage": fmean(covered),
            "width": fmean(widths),
        }
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tournaments", type=int, default=40)
    tournaments = parser.parse_args().tournaments
    for world in WORLDS:
        start = time.process_time()
        figures = measure(world, tournaments)
        print(f"{world}: {(time.process_time() - start) / tournaments:.2f} CPU-seconds a tournament")
        for side, own in figures.items():
            print(f"  {side}: " + ", ".join(f"{name} {value:.3f}" for name, value in own.items()), flush=True)
