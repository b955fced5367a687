"""95% intervals for a mean over seeds and tasks, which allow for the sampling error of both."""

import math
from collections.abc import Sequence
from statistics import fmean, variance
from typing import TypeAlias

from envrig.core.rates import Z95, student_t, wilson

Table: TypeAlias = Sequence[Sequence[float | None]]
"""A row for each seed and a column for each task. None is a cell whose episodes all ended in errors."""


def mean(table: Table) -> float | None:
    cells = _cells(table)
    return fmean(cells) if cells else None


def rate_interval(table: Table) -> tuple[float, float] | None:
    """The interval for cells between 0 and 1: Wilson's, at the effective sample size that their variance implies."""
    if (rate := mean(table)) is None:
        return None
    half, cells = _half_width(table), len(_cells(table))
    # With no variance to go by, the effective sample size is the number of tasks.
    effective = min(cells, rate * (1 - rate) * (Z95 / half) ** 2) if half else len(table[0])
    return wilson(rate * effective, effective)


def mean_interval(table: Table, bound: float) -> tuple[float, float] | None:
    """The interval for cells between `-bound` and `bound`, such as the differences between two arms."""
    if (centre := mean(table)) is None:
        return None
    half = _half_width(table) or bound * wilson(0, len(table[0]))[1]
    return max(centre - half, -bound), min(centre + half, bound)


def _cells(table: Table) -> list[float]:
    return [cell for row in table for cell in row if cell is not None]


def _half_width(table: Table) -> float:
    """Half the interval's width, with seeds and tasks as crossed random effects.

    The variances of the row means and of the column means both include the residual, so it is subtracted once.
    """
    cells = _cells(table)
    rows = [m for row in table if (m := mean([row])) is not None]
    columns = [m for column in zip(*table, strict=True) if (m := mean([column])) is not None]
    margins = [(variance(means) / len(means), len(means) - 1) for means in (rows, columns) if len(means) > 1]
    total = sum(part for part, _ in margins)
    if total < 1e-18:
        return 0.0
    if len(margins) == 2:
        explained = sum(part * freedom for part, freedom in margins) * len(cells)
        residual = (variance(cells) * (len(cells) - 1) - explained) / ((len(rows) - 1) * (len(columns) - 1))
        total = max(total - max(residual, 0) / len(cells), *(part for part, _ in margins))
    freedom = total**2 / sum(part**2 / freedom for part, freedom in margins)  # Satterthwaite's
    freedom = max(freedom, min(freedom for _, freedom in margins))
    return student_t(round(freedom, 1)) * math.sqrt(total)  # rounded, so that the quantile is usually cached
