"""Runs the checks that do not depend on each other: in turn, or side by side under a cap on resets.

Under a cap, each check gets its own share of the resets and its own copy of the cache before any of them starts. What
it finds therefore does not depend on how many run at once, or on which finishes first.
"""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from queue import SimpleQueue

from envrig.certify.cache import AnswerCache, ProbeEnvs, copy_of
from envrig.certify.faults import Fault
from envrig.certify.resets import OutOfResets, ResetBudget
from envrig.certify.runner import ProbeRunner
from envrig.core.env import Acquire
from envrig.runtime.pool import EnvPool


@dataclass(slots=True)
class Report:
    """What a check has found so far. It fills this in as it goes, since the cap may stop it at any probe."""

    testing: str
    """What the certificate lists as skipped if the check is stopped now."""
    faults: list[Fault] = field(default_factory=list)
    blind_rate: float = 0.0
    finished: bool = False


@dataclass(frozen=True, slots=True)
class Job:
    """One check. `weight` is how many probes' worth of resets it gets each time the shares are handed round."""

    name: str
    run: Callable[[ProbeRunner, Report], None]
    weight: int = 1


def run_jobs(jobs: Sequence[Job], runner: ProbeRunner, pool: EnvPool, instances: int) -> list[Report]:
    """One report for each job. Earlier jobs get resets first, and an earlier job's exception is the one raised."""
    if not runner.capped:
        return [_run(job, runner) for job in jobs]
    budget, cache = runner.envs.budget, runner.envs.cache
    caches = [None if cache is None else copy_of(cache) for _ in jobs]
    reports = [Report(job.name) for job in jobs]
    waiting = list(range(len(jobs)))
    while waiting:
        shares = _shares([jobs[n].weight * len(runner.legs) for n in waiting], int(budget.left))
        budgets = [ResetBudget(share) for share in shares]
        work = [(jobs[n], own, caches[n]) for n, own in zip(waiting, budgets, strict=True)]
        try:
            for n, report in zip(waiting, _side_by_side(work, runner, pool, instances), strict=True):
                reports[n] = report
        finally:
            budget.used += sum(own.used for own in budgets)
        # A job that was stopped starts again with what the others left over: its cache repeats its probes for free.
        may_go_on = cache is not None and budget.left > 0 and not any(report.faults for report in reports)
        waiting = [n for n in waiting if may_go_on and not reports[n].finished]
    return reports


def _shares(weights: Sequence[int], total: int) -> list[int]:
    turns = itertools.cycle([n for n, weight in enumerate(weights) for _ in range(weight)])
    dealt = list(itertools.islice(turns, total))
    return [dealt.count(n) for n in range(len(weights))]


def _side_by_side(
    work: Sequence[tuple[Job, ResetBudget, AnswerCache | None]], runner: ProbeRunner, pool: EnvPool, instances: int
) -> list[Report]:
    free: SimpleQueue[Acquire] = SimpleQueue()

    def run(job: Job, budget: ResetBudget, cache: AnswerCache | None) -> Report:
        acquire = free.get()
        try:
            return _run(job, runner.variant(runner.harness, ProbeEnvs(acquire, budget, cache)))
        finally:
            free.put(acquire)

    free.put(runner.envs.acquire)
    threads = min(instances, sum(budget.left > 0 for _, budget, _ in work))
    if threads < 2:
        return [run(*one) for one in work]
    with ExitStack() as leases, ThreadPoolExecutor(threads, "envrig-certify") as executor:
        for _ in range(threads - 1):
            free.put(leases.enter_context(pool.lease()))
        return [future.result() for future in [executor.submit(run, *one) for one in work]]


def _run(job: Job, runner: ProbeRunner) -> Report:
    report = Report(job.name)
    try:
        job.run(runner, report)
    except OutOfResets:
        return report
    report.finished = True
    return report
