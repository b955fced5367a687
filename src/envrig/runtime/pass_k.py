"""pass^k: the chance that an agent wins a task k times out of k."""

from collections import defaultdict
from collections.abc import Iterable
from math import comb

from envrig.core.rates import clustered


def pass_k(played: Iterable[tuple[str, int, int]], k: int) -> tuple[float, tuple[float, float]] | tuple[None, None]:
    """The unbiased estimate and its 95% interval, from the (task, wins, episodes) of each task or harness.

    Those with fewer than `k` episodes are left out. The harnesses of one task are one cluster.
    """
    enough = [(task, wins, episodes) for task, wins, episodes in played if episodes >= k]
    if not enough:
        return None, None
    by_task: defaultdict[str, list[float]] = defaultdict(list)
    for task, wins, episodes in enough:
        by_task[task].append(comb(wins, k) / comb(episodes, k))
    # An estimate is at least as exact as the mean over this many separate sets of k episodes.
    sets = min(episodes for _, _, episodes in enough) // k
    interval = clustered([(sum(estimates) * sets, len(estimates) * sets) for estimates in by_task.values()])
    return sum(map(sum, by_task.values())) / len(enough), interval
