"""Statistics for two agents that played the same tasks: their difference, and which tasks changed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import ceil, comb, hypot, sqrt
from statistics import NormalDist, fmean
from typing import Literal, NamedTuple, Self, TypeAlias

from envrig.core.rates import student_t, wilson

Direction: TypeAlias = Literal["better", "worse", "unclear"]
ALPHA = 0.05
_Z80 = NormalDist().inv_cdf(0.8)
_MOST_GROWTH = 1000


class Tally(NamedTuple):
    """How many of some episodes were won, or show whatever else is counted."""

    wins: int
    episodes: int

    @property
    def rate(self) -> float:
        return self.wins / self.episodes

    @property
    def variance(self) -> float:
        """The unbiased estimate of the rate's variance, or 0 for one episode."""
        return self.rate * (1 - self.rate) / max(self.episodes - 1, 1)


class Pair(NamedTuple):
    """One task under one harness, in both runs."""

    task: str
    a: Tally
    b: Tally


@dataclass(frozen=True, slots=True)
class Difference:
    """The mean over pairs of B's rate minus A's. The pairs of one task are one cluster, as they are not independent."""

    value: float
    tasks: float
    """The effective number of tasks, which is lower than their count if some have more harnesses than others."""
    variance: float
    """Of `value`, from the spread between tasks. That spread includes the luck of the rollouts."""
    rollout_variance: float
    """The part of `variance` that more rollouts would remove."""
    dispersion: float
    """The variance of a task's rate over that of one episode: 1 if each task is all won or all lost."""
    rollout_dispersion: float
    """The part of `dispersion` that more rollouts would remove."""
    reach: float
    """How far the mean rate is from the further of 0 and 1."""

    @classmethod
    def of(cls, pairs: Sequence[Pair]) -> Self:
        by_task: defaultdict[str, list[Pair]] = defaultdict(list)
        for pair in pairs:
            by_task[pair.task].append(pair)
        a, b = fmean(p.a.rate for p in pairs), fmean(p.b.rate for p in pairs)
        value, reach = round(b - a, 12), max(a + b, 2 - a - b) / 2
        if len(by_task) == 1:
            variance = sum(_smoothed_variance(p.a) + _smoothed_variance(p.b) for p in pairs) / len(pairs) ** 2
            return cls(value, 1, variance, variance, 0, 0, reach)
        squares = variance = noise = spread = task_noise = least = 0.0
        for group in by_task.values():
            size, weight = len(group), len(group) / len(pairs)
            from_a, from_b = sum(p.a.rate for p in group) / size - a, sum(p.b.rate for p in group) / size - b
            own_noise = sum(p.a.variance + p.b.variance for p in group) / size**2
            squares += weight**2
            variance += weight**2 * (from_b - from_a) ** 2 / (1 - weight)
            noise += weight**2 * own_noise
            spread += weight * (from_a**2 + from_b**2) / (1 - weight)
            task_noise += weight * own_noise
            least += weight / min(sum(p.a.episodes for p in group), sum(p.b.episodes for p in group))
        total = a * (1 - a) + b * (1 - b)
        dispersion = min(max(spread / total, least), 1) if total else 1
        if all(min(p.a.episodes, p.b.episodes) == 1 for p in pairs):  # luck and tasks cannot be told apart
            return cls(value, 1 / squares, variance, variance, dispersion, dispersion, reach)
        removable = dispersion * min(task_noise / spread, 1) if spread > 1e-18 else dispersion * bool(task_noise)
        return cls(value, 1 / squares, variance, min(noise, variance), dispersion, removable, reach)

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        half = self._half_width(alpha)
        low, high = self.value - half, self.value + half
        if self.tasks > 1:
            # A share of tasks that changed completely may be missing from a small sample. Each end allows for that,
            # unless it is the end that excludes 0: else no number of rollouts could show a small, steady change.
            missed = (1 - alpha ** (1 / self.tasks)) * self.reach
            low = low if low > 0 else min(low, self.value - missed)
            high = high if high < 0 else max(high, self.value + missed)
        return max(low, -1), min(high, 1)

    def verdict(self, alpha: float = ALPHA) -> Direction:
        low, high = self.interval(alpha)
        return "better" if low > 0 else "worse" if high < 0 else "unclear"

    def rollouts_needed(self, rollouts: int) -> int | None:
        """Rollouts of each pair for a verdict 4 times in 5, if `value` is the truth. None if no number would do."""
        for needed in _larger_counts(rollouts):
            kept = rollouts / needed
            larger = replace(
                self,
                variance=self.variance - self.rollout_variance * (1 - kept),
                dispersion=self.dispersion - self.rollout_dispersion * (1 - kept),
            )
            if larger._half_width(ALPHA) + _Z80 * sqrt(self.rollout_variance * kept) < abs(self.value):
                return needed
        return None

    def tasks_needed(self, tasks: int) -> int | None:
        """As `rollouts_needed`, for the number of tasks at the present number of rollouts."""
        for needed in _larger_counts(tasks) if tasks > 1 and self.value else ():
            larger = replace(self, tasks=self.tasks * needed / tasks, variance=self.variance * tasks / needed)
            if larger._half_width(ALPHA) + _Z80 * sqrt(larger.variance) < abs(self.value):
                return needed
        return None

    def _half_width(self, alpha: float) -> float:
        z = NormalDist().inv_cdf(1 - alpha / 2)
        if self.tasks == 1:
            return z * sqrt(self.variance)
        # Student's interval is too narrow where few tasks differ, and has no width where none does. So it is at least
        # as wide as one better and one worse task would make it. A share of that width is always added, and more of
        # it where tasks are all won or all lost, since differences of -1, 0 and 1 are far from normal.
        least = z * sqrt(2 * self.dispersion) / self.tasks
        student = student_t(max(round(self.tasks) - 1, 1), alpha) * sqrt(self.variance)
        return max(least, hypot(student, least * max(self.dispersion, 0.5)))


def changed_pairs(pairs: Sequence[Pair]) -> list[Direction]:
    """Fisher's exact test of each pair, with Holm's correction for their number."""
    p_values = [_fisher(pair.a, pair.b) for pair in pairs]
    verdicts: list[Direction] = ["unclear"] * len(pairs)
    for rank, index in enumerate(sorted(range(len(pairs)), key=p_values.__getitem__)):
        if p_values[index] > ALPHA / (len(pairs) - rank):
            break
        verdicts[index] = "better" if pairs[index].b.rate > pairs[index].a.rate else "worse"
    return verdicts


def pair_interval(pair: Pair) -> tuple[float, float]:
    """Newcombe's 95% interval for the difference on one pair, taken alone."""
    (low_a, high_a), (low_b, high_b), a, b = wilson(*pair.a), wilson(*pair.b), pair.a.rate, pair.b.rate
    return b - a - hypot(b - low_b, high_a - a), b - a + hypot(high_b - b, a - low_a)


@cache
def _fisher(a: Tally, b: Tally) -> float:
    """The two-sided p-value."""
    wins = a.wins + b.wins
    possible = range(max(0, wins - b.episodes), min(wins, a.episodes) + 1)
    ways = {won: comb(a.episodes, won) * comb(b.episodes, wins - won) for won in possible}
    return sum(count for count in ways.values() if count <= ways[a.wins]) / sum(ways.values())


def _smoothed_variance(tally: Tally) -> float:
    """A rate's variance after adding a win and a loss, so that it is never 0."""
    rate = (tally.wins + 1) / (tally.episodes + 2)
    return rate * (1 - rate) / tally.episodes


def _larger_counts(count: int) -> list[int]:
    """Counts above this one, each about 15% more than the last."""
    counts = [count + 1]
    while counts[-1] < count * _MOST_GROWTH:
        counts.append(ceil(counts[-1] * 1.15))
    return counts
