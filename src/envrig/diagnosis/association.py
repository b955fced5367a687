"""Tests whether something goes with losing, within tasks where that can be told."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import comb, sqrt
from statistics import NormalDist
from typing import NamedTuple

_NORMAL_FROM = 9.0
"""The variance above which the normal approximation replaces the exact distribution."""
_WITHIN_TASKS = 0.2
"""The share of episodes that must be of tasks with both outcomes, for the other tasks to be left out."""
_RATIO = 2


class Observed(NamedTuple):
    """One episode: its task, its outcome, and whether it shows the thing that is tested."""

    task: str
    lost: bool
    shows: bool


class _Table(NamedTuple):
    episodes: int
    losses: int
    showing: int
    showing_losses: int


def p_value(episodes: Iterable[Observed]) -> float:
    """The one-sided p-value of the Cochran-Mantel-Haenszel test, exact for small samples.

    It is 1 unless losses show the thing at least twice as often as wins, since a weaker link explains few of them.
    """
    tables = [table for table in _tables(episodes) if 0 < table.losses < table.episodes and table.showing]
    in_losses = sum(t.showing_losses * (t.episodes - t.losses) / t.episodes for t in tables)
    in_wins = sum((t.showing - t.showing_losses) * t.losses / t.episodes for t in tables)
    if not in_losses or in_losses < _RATIO * in_wins:
        return 1.0
    observed = sum(table.showing_losses for table in tables)
    variance = sum(lost * (n - lost) * shown * (n - shown) / (n * n * (n - 1)) for n, lost, shown, _ in tables)
    if variance > _NORMAL_FROM:
        mean = sum(lost * shown / n for n, lost, shown, _ in tables)
        return NormalDist().cdf((mean - observed + 0.5) / sqrt(variance))
    chances = {0: 1.0}
    for n, lost, shown, _ in tables:
        counts = range(max(0, lost + shown - n), min(lost, shown) + 1)
        table = {count: comb(lost, count) * comb(n - lost, shown - count) / comb(n, shown) for count in counts}
        summed: defaultdict[int, float] = defaultdict(float)
        for so_far, chance in chances.items():
            for count, its_chance in table.items():
                summed[so_far + count] += chance * its_chance
        chances = summed
    return sum(chance for total, chance in chances.items() if total >= observed)


def _tables(episodes: Iterable[Observed]) -> list[_Table]:
    """A table for each task with both outcomes. If those are few, one more holds one episode of each other task."""
    by_task: defaultdict[str, list[Observed]] = defaultdict(list)
    for episode in episodes:
        by_task[episode.task].append(episode)
    mixed, others = [], []
    for group in by_task.values():
        if any(episode.lost != group[0].lost for episode in group):
            mixed.append(group)
        else:
            others.append(group[0])  # episodes of one task are not independent
    enough = sum(map(len, mixed)) >= _WITHIN_TASKS * sum(map(len, by_task.values()))
    return [_table(group) for group in (mixed if enough else [*mixed, others])]


def _table(group: list[Observed]) -> _Table:
    counts = Counter([(episode.lost, episode.shows) for episode in group])
    both = counts[True, True]
    return _Table(len(group), both + counts[True, False], both + counts[False, True], both)
