"""The solution's writes with the thought taken out: each value that it chose is taken from a place in its listing."""

from collections.abc import Callable

from envrig.duels.audit.answer import Answer, is_lookup
from envrig.duels.audit.patterns import Step, is_sql

PICKS: dict[str, Callable[[int], int]] = {
    "the first candidate every time": lambda _: 0,
    "the last candidate every time": lambda _: -1,
    "the candidates as they are listed": lambda turn: turn,
}
"""The place of the candidate to take, from the number of earlier writes of the same pattern."""


def least_effort(answer: Answer, seed: int, pick: str) -> list[Step]:
    """A value without a listing becomes 1. A write that no solver could make in this way is left out."""
    steps: list[Step] = []
    for step in answer.solution.writes[seed]:
        place = PICKS[pick](sum(earlier.pattern == step.pattern for earlier in steps))
        for part in answer.to_find(step.pattern):
            listings = (c.values[seed] for c in part.columns if not (is_lookup(c) or answer.is_exact(c, part)))
            listed = next(listings, None) or ["1"]
            step = step.with_values(part.blank, [listed[place % len(listed)]])
        if answer.is_routine(step) or not is_sql(step.action):
            steps.append(step)
    return steps if steps == answer.solution.writes[seed] else list(dict.fromkeys(steps))
