"""How far episodes that ended in an error could have moved a rate."""

from collections.abc import Iterable
from dataclasses import dataclass

_LINES = 10


@dataclass(frozen=True, slots=True)
class ErrorRange:
    """What a rate would be if its `errors` were all lost (`low`) or all won (`high`).

    `errors` counts every try of the run, so also the episodes that have since been played again.
    """

    of: str
    errors: int
    low: float
    high: float


def error_range(of: str, wins: float, episodes: int, errors: int) -> list[ErrorRange]:
    """The range of a rate over `episodes` with a verdict, or nothing if there were no errors."""
    total = episodes + errors
    return [ErrorRange(of, errors, wins / total, (wins + errors) / total)] if errors else []


def describe_ranges(ranges: Iterable[ErrorRange]) -> list[str]:
    """Lines for the terminal and the report, with the widest ranges first."""
    widest = sorted(ranges, key=lambda each: each.low - each.high)
    if not widest:
        return []
    lines = [
        f"  {each.of}: {each.low:.2f} to {each.high:.2f} ({each.errors:,} {'error' if each.errors == 1 else 'errors'})"
        for each in widest[:_LINES]
    ]
    if len(widest) > _LINES:
        lines.append(f"  and {len(widest) - _LINES:,} narrower ranges")
    return [
        "Errors that depend on what the agent did bias a rate, also when their episodes are played again. With the "
        "errors of every try counted as all lost or all won:",
        *lines,
    ]
