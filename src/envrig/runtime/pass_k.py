"""pass^k: the chance that an agent wins a task k times out of k."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from math import comb

from envrig.core.rates import clustered
from envrig.runtime.eval_result import EvalResult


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
    interval = clustered([(sum(each) * sets, len(each) * sets) for each in by_task.values()], student=True)
    return sum(map(sum, by_task.values())) / len(enough), interval


def with_pass_k(result: EvalResult, k: int | None) -> EvalResult:
    if k is None:
        return result
    rate, interval = pass_k(((t.task, round((t.success_rate or 0) * t.episodes), t.episodes) for t in result.tasks), k)
    warnings = result.warnings
    if short := sum(task.episodes < k for task in result.tasks):
        warnings += (f"pass^{k} leaves out {short:,} of {len(result.tasks):,} tasks, which have under {k} verdicts.",)
    return replace(result, pass_k=rate, pass_k_interval=interval, warnings=warnings)
