"""Rates, their intervals, and seeds that do not depend on the order of work."""

import hashlib
import math
from collections.abc import Sequence
from functools import cache, lru_cache
from statistics import NormalDist
from typing import Any

Z95 = 1.959964


def wilson(wins: float, episodes: float) -> tuple[float, float]:
    """The 95% Wilson interval. For scores between 0 and 1, pass their sum: the interval is then on the wide side."""
    if episodes <= 0:
        return 0.0, 1.0
    rate, spread = wins / episodes, Z95**2 / episodes
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(spread * max(rate * (1 - rate), 0) + spread**2 / 4) / (1 + spread)
    return (0.0 if wins <= 0 else centre - half), (1.0 if wins >= episodes else centre + half)


def clustered(groups: Sequence[tuple[float, int]], *, student: bool = False) -> tuple[float, float]:
    """The 95% interval of a rate over tasks, from each task's (wins, episodes).

    Episodes of one task resemble each other, so they count for less than as many tasks would: this is Wilson's
    interval at the effective sample size that the spread between tasks implies. `student` lowers that size for the
    error in a spread over few tasks, by Korn and Graubard's rule.
    """
    groups = [(wins, episodes) for wins, episodes in groups if episodes]
    wins, episodes, tasks = sum(w for w, _ in groups), sum(n for _, n in groups), len(groups)
    if tasks < 2:
        return wilson(wins, episodes)
    rate = wins / episodes
    variance = tasks / (tasks - 1) * sum((w - rate * n) ** 2 for w, n in groups) / episodes**2
    if rate in (0, 1):
        effective = float(tasks)
    else:
        variance *= (student_t(tasks - 1) / Z95) ** 2 if student else 1
        effective = max(tasks, min(episodes, rate * (1 - rate) / variance if variance else episodes))
    return wilson(rate * effective, effective)


@lru_cache(4096)
def student_t(freedom: float, alpha: float = 0.05) -> float:
    """The value that Student's t exceeds in size with probability `alpha`."""
    mp = _mpmath()

    def excess(log_t: Any) -> Any:
        square = mp.exp(2 * log_t)
        return mp.log((1 - mp.betainc(0.5, freedom / 2, 0, square / (square + freedom), regularized=True)) / alpha)

    start = math.log(NormalDist().inv_cdf(1 - alpha / 2))
    return math.exp(mp.findroot(excess, (start, start + 0.05), tol=1e-10))


@cache
def _mpmath() -> Any:
    """A context of our own, since an environment may change the precision of mpmath's global one."""
    from mpmath import MPContext

    return MPContext()


def seed_of(*parts: object) -> int:
    """A 31-bit seed, the same in every process, from values whose `repr` is stable."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=4).digest()) >> 1
