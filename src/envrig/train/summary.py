"""Computes an experiment's reported rates, intervals and differences from its checkpoints."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from statistics import fmean
from typing import TypeAlias

from envrig.runtime.error_ranges import ErrorRange, error_range
from envrig.train.config import Spent
from envrig.train.experiment import Checkpoint, TaskTotals
from envrig.train.intervals import Table, mean, mean_interval, rate_interval

Interval: TypeAlias = tuple[float, float] | None


@dataclass(frozen=True, slots=True)
class SplitResult:
    """An arm's result on a held-out split, over all seeds. Figures are None where every episode ended in an error."""

    success_rate: float | None
    interval: Interval
    mean_score: float | None
    score_interval: Interval
    mean_steps: float | None
    episodes: int
    errors: int
    by_seed: tuple[float | None, ...]


@dataclass(frozen=True, slots=True)
class Difference:
    """One arm minus another, paired by seed and task."""

    success_rate: float | None
    interval: Interval
    mean_score: float | None
    score_interval: Interval
    mean_steps: float | None
    steps_interval: Interval


@dataclass(frozen=True, slots=True)
class CurvePoint:
    """One checkpoint on an arm's learning curve. `steps` and `environments` are its x values, as means over seeds."""

    steps: float
    environments: float
    splits: dict[str, SplitResult]


def split_results(seeds: Sequence[Checkpoint]) -> dict[str, SplitResult]:
    """The result on each split. `seeds` holds the same checkpoint of each seed."""
    return {split: _split_result([seed.marks[split] for seed in seeds]) for split in seeds[0].marks}


def differences(ours: Sequence[Checkpoint], theirs: Sequence[Checkpoint]) -> dict[str, Difference]:
    return {
        split: _difference([seed.marks[split] for seed in ours], [seed.marks[split] for seed in theirs])
        for split in ours[0].marks
    }


def point(seeds: Sequence[Checkpoint]) -> CurvePoint:
    spent = mean_spent(seeds)
    return CurvePoint(spent.agent_steps, spent.environments, split_results(seeds))


def error_ranges(arm: str, path: Sequence[Sequence[Checkpoint]], metric: str) -> list[ErrorRange]:
    """How far errors could move an arm's held-out rates. `path` has each checkpoint of every seed."""
    ranges = []
    for seeds in path:
        when = "" if seeds is path[-1] else f" after {seeds[0].budget:,} steps"
        for split in seeds[0].marks:
            totals = [task for seed in seeds for task in seed.marks[split]]
            wins = sum(task.score if metric == "score" else task.wins for task in totals)
            errors = sum(task.errors for task in totals) + sum(seed.earlier_errors.get(split, 0) for seed in seeds)
            ranges += error_range(f"{arm} on {split}{when}", wins, sum(task.episodes for task in totals), errors)
    return ranges


def mean_spent(seeds: Sequence[Checkpoint]) -> Spent:
    return Spent(*map(fmean, zip(*(astuple(seed.spent) for seed in seeds), strict=True)))


def _split_result(totals: Sequence[Sequence[TaskTotals]]) -> SplitResult:
    wins, scores, steps = (_table(totals, field) for field in _FIELDS)
    flat = [task for row in totals for task in row]
    return SplitResult(
        *(mean(wins), rate_interval(wins), mean(scores), rate_interval(scores), mean(steps)),
        episodes=sum(task.episodes for task in flat),
        errors=sum(task.errors for task in flat),
        by_seed=tuple(mean([row]) for row in wins),
    )


def _difference(ours: Sequence[Sequence[TaskTotals]], theirs: Sequence[Sequence[TaskTotals]]) -> Difference:
    wins, scores, steps = (_minus(_table(ours, field), _table(theirs, field)) for field in _FIELDS)
    longest = max((task.steps / max(task.episodes, 1) for row in (*ours, *theirs) for task in row), default=0)
    return Difference(
        *(mean(wins), mean_interval(wins, 1), mean(scores), mean_interval(scores, 1)),
        *(mean(steps), mean_interval(steps, longest)),
    )


_FIELDS: tuple[Callable[[TaskTotals], float], ...] = (lambda m: m.wins, lambda m: m.score, lambda m: m.steps)


def _table(totals: Sequence[Sequence[TaskTotals]], field: Callable[[TaskTotals], float]) -> Table:
    return [[field(task) / task.episodes if task.episodes else None for task in row] for row in totals]


def _minus(ours: Table, theirs: Table) -> Table:
    return [
        [None if a is None or b is None else a - b for a, b in zip(row, other, strict=True)]
        for row, other in zip(ours, theirs, strict=True)
    ]
