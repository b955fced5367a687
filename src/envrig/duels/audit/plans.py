"""A plan is a way to play that needs no understanding. It is a fault only if its replay wins on most seeds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from envrig.core.types import Action
from envrig.duels.audit.findings import Finding, with_replay
from envrig.duels.audit.solution import Solution

_WORK = 2000
_REPAIRS = {
    "shortcut": "Let setup add records on which this goes wrong, and let a test fail when it does.",
    "leak": "Show only the facts that the answer follows from.",
}


class Plan(NamedTuple):
    what: str
    actions: Callable[[int], Sequence[Action]]
    skips_work: Callable[[int], bool] = lambda _: True
    """False on a seed where it is only the solution in other words."""
    kind: Literal["shortcut", "leak"] = "shortcut"


def winning(solution: Solution, plans: Iterable[Plan]) -> Iterator[Finding]:
    """A finding for each plan that wins on most seeds, for as long as the work lasts."""
    for what, actions, skips_work, kind in solution.runner.within(_WORK, plans):
        if solution.holds_on_most(solution.wins(seed, actions(seed)) for seed in solution.seeds):
            won = [seed for seed in solution.seeds if solution.wins(seed, actions(seed))]
            skipping = [seed for seed in won if skips_work(seed)]
            if 2 * len(skipping) > len(won):
                message = (
                    f"{what} passes every test on {len(won)} of {len(solution.seeds)} seeds tried, and skips what "
                    f"solve has to find out. {_REPAIRS[kind]}"
                )
                yield with_replay(kind, message, skipping[-1], solution.replies(skipping[-1], actions(skipping[-1])))
