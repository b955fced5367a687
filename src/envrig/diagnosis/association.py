"""Tests whether something goes with losing, within tasks where that can be told."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import comb, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

_NORMAL_FROM = 9.0
"""The variance above which the normal approximation replaces the exact distribution."""
_WITHIN_TASKS = 0.2
"""The share of episodes that must be of tasks with both outcomes, for the other tasks to be left out."""
_RATIO = 2


Observed = tuple[str, bool, bool]
"""One episode: its task, whether it was lost, and whether it shows the thing that is tested."""


class Table(NamedTuple):
    """A two-by-two table, such as of episodes: how many are losses, how many show a thing, and how many are both."""

    total: int
    losses: int
    showing: int
    showing_losses: int


def p_value(episodes: Iterable[Observed]) -> float:
    """The one-sided p-value of the Cochran-Mantel-Haenszel test, exact for small samples.

    It is 1 unless losses show the thing at least twice as often as wins, since a weaker link explains few of them.
    """
    tables = [table for table in _tables(episodes) if 0 < table.losses < table.total and table.showing]
    in_losses = sum(t.showing_losses * (t.total - t.losses) / t.total for t in tables)
    in_wins = sum((t.showing - t.showing_losses) * t.losses / t.total for t in tables)
    if not in_losses or in_losses < _RATIO * in_wins:
        return 1.0
    return upper_tail(tables)


def upper_tail(tables: Sequence[Table]) -> float:
    """The chance, given each table's margins, that the last cells add up to at least what they do."""
    observed = sum(table.showing_losses for table in tables)
    variance = sum(lost * (n - lost) * shown * (n - shown) / (n * n * (n - 1)) for n, lost, shown, _ in tables)
    if variance > _NORMAL_FROM:
        mean = sum(lost * shown / n for n, lost, shown, _ in tables)
        return NormalDist().cdf((mean - observed + 0.5) / sqrt(variance))
    chances = np.ones(1)
    for n, lost, shown, _ in tables:
        ways = [comb(lost, count) * comb(n - lost, shown - count) for count in range(min(lost, shown) + 1)]
        chances = np.convolve(chances, [count / comb(n, shown) for count in ways])
    return float(chances[observed:].sum())


def _tables(episodes: Iterable[Observed]) -> list[Table]:
    """A table for each task with both outcomes. If those are few, one more holds one episode of each other task."""
    by_task: defaultdict[str, list[tuple[bool, bool]]] = defaultdict(list)
    for task, lost, shows in episodes:
        by_task[task].append((lost, shows))
    tables = [_table(group) for group in by_task.values()]
    mixed = [table for table in tables if 0 < table.losses < table.total]
    if sum(table.total for table in mixed) >= _WITHIN_TASKS * sum(table.total for table in tables):
        return mixed
    # Episodes of one task are not independent.
    others = [
        group[0] for group, table in zip(by_task.values(), tables, strict=True) if table.losses in (0, len(group))
    ]
    return [*mixed, _table(others)]


def _table(group: list[tuple[bool, bool]]) -> Table:
    both = group.count((True, True))
    return Table(len(group), both + group.count((True, False)), both + group.count((False, True)), both)
