"""The checks and reads that come before a change or before the end, and the traces that leave them out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from envrig.diagnosis.actions import NormalizedAction, Role
from envrig.diagnosis.stats import EpisodeStats
from envrig.diagnosis.traces import WORKED, Trace, TraceStep

_END = ""
"""Stands for finishing, as the thing that a check comes before."""
_MOST_KINDS = 8

_Before = dict[str, list[NormalizedAction]]


class DueCheck(NamedTuple):
    """A check or read that is expected before one kind of change, or before the end."""

    action: NormalizedAction
    before: str
    in_every_win: bool
    """Whether no win leaves it out."""


class Checks:
    """A check is due before a kind of change if a reference has it there, or if wins make it more often than losses."""

    def __init__(self, stats: EpisodeStats) -> None:
        self._stats = stats
        self._examples: dict[str, NormalizedAction] = {}
        self._before = {trace: self._checks_before(trace.done) for trace in stats.traces}
        self._reached: Counter[tuple[str, bool]] = Counter()
        self._checked: Counter[tuple[str, str, bool]] = Counter()
        for trace, before in self._before.items():
            if trace.episode.verdict is not None and not trace.ran_out:
                self._count(before, trace.episode.won)
        pairs = dict.fromkeys((change, kind) for change, kind, _ in self._checked)
        leads = {pair: lead for pair in pairs if (lead := self._lead(*pair)) is not None}
        for actions in stats.references.values():
            for change, checks in self._checks_before(actions).items():
                for check in checks:
                    self._examples.setdefault(check.kind, check)
                    leads.setdefault((change, check.kind), 0)
        skipped_in_wins = {
            (change == _END, kind)
            for change, kind in pairs | leads
            if self._checked[change, kind, True] < self._reached[change, True]
        }
        self.passed_over = len(pairs.keys() - leads.keys())
        """How many pairs were looked at and found not due. They count among the patterns tried."""
        self._due: dict[str, list[DueCheck]] = {}
        for change, kind in sorted(leads, key=lambda pair: (-leads[pair], self._examples[pair[1]].role is Role.READ)):
            if change == _END or (_END, kind) not in leads:
                always = (change == _END, kind) not in skipped_in_wins
                self._due.setdefault(change, []).append(DueCheck(self._examples[kind], change, always))

    def skipped(self, trace: Trace) -> Iterator[tuple[TraceStep, DueCheck]]:
        """The first try at each kind of change that came without a check that is due, with each such check."""
        if not self._due:
            return
        seen = {action.kind for action in trace.staged}
        tried = {_END}
        for step in trace.steps:
            kind = step.action.kind
            if kind not in tried:
                tried.add(kind)
                for due in self._due.get(kind, ()):
                    if due.action.kind not in seen:
                        yield step, due
            if step.status is WORKED:
                seen.add(kind)

    def skipped_at_the_end(self, trace: Trace) -> list[DueCheck]:
        """The checks that should have followed the last change, and did not."""
        if _END not in self._due or (closing := self._before[trace].get(_END)) is None:
            return []
        return [due for due in self._due[_END] if all(action.kind != due.action.kind for action in closing)]

    def made_a_change(self, trace: Trace) -> bool:
        return _END in self._before[trace]

    def ends_unchecked(self, trace: Trace) -> bool:
        """Whether the trace changed something, and made no check of any kind after the last change."""
        return self._before[trace].get(_END) == []

    def _count(self, before: _Before, won: bool) -> None:
        for change, checks in before.items():
            self._reached[change, won] += 1
            for check in checks:
                self._checked[change, check.kind, won] += 1
                self._examples.setdefault(check.kind, check)

    def _lead(self, change: str, kind: str) -> float | None:
        """How much more often the wins make this check before this change than the losses, or None if it is not due."""
        wins, all_wins, all_losses = (
            self._checked[change, kind, True],
            *(self._reached[change, w] for w in (True, False)),
        )
        if not wins:
            return None
        lead = wins / all_wins - self._checked[change, kind, False] / all_losses if all_losses else 0
        if self._examples[kind].role is Role.CHECK:
            return lead if wins >= all_wins / 10 and lead >= 0 else None
        return lead if wins >= 2 and lead > 0.5 else None  # any read may come before a win by chance

    def _checks_before(self, actions: Sequence[NormalizedAction]) -> _Before:
        """The checks made before each kind of change first came up, and between the last change and the end."""
        before: _Before = {}
        so_far: dict[str, NormalizedAction] = {}
        lately: dict[str, NormalizedAction] = {}
        last = None
        searching, finishing = self._stats.searching, self._stats.finishing
        for action in actions:
            if not action.changes:
                if len(so_far) < _MOST_KINDS:
                    so_far[action.kind] = action
                if last and (action.role is Role.CHECK or not action.terms or action.terms & last.terms):
                    lately[action.kind] = action
            elif action.kind not in searching and action.kind not in finishing:
                before.setdefault(action.kind, list(so_far.values()))
                last, lately = action, {}
        if last:
            before[_END] = list(lately.values())
        return before
