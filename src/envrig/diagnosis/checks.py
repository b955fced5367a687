"""The checks that go with winning, and the episodes that leave them out."""

from collections import Counter
from collections.abc import Iterator, Sequence

from envrig.diagnosis.actions import NormalizedAction, Role
from envrig.diagnosis.lore import Lore
from envrig.diagnosis.traces import Fate, Move, Trace

_END = ""
"""Stands for finishing, as the thing that a check comes before."""
_MOST_KINDS = 8


class Checks:
    """A check is due before a kind of work if a reference has it there, or if episodes with it win more often."""

    def __init__(self, lore: Lore) -> None:
        self._lore = lore
        self._examples: dict[str, NormalizedAction] = {}
        leads = self._leads()
        for steps in lore.references.values():
            for work, checks in self._before(steps).items():
                for check in checks:
                    self._examples.setdefault(check.kind, check)
                    leads.setdefault((work, check.kind), 0)
        self._due: dict[str, list[NormalizedAction]] = {}
        for work, kind in sorted(leads, key=lambda pair: (-leads[pair], self._examples[pair[1]].role is Role.READ)):
            if work == _END or (_END, kind) not in leads:
                self._due.setdefault(work, []).append(self._examples[kind])

    def skipped(self, trace: Trace) -> Iterator[tuple[Move, NormalizedAction]]:
        """The first try at each kind of work that came without a check that is due, and that check."""
        if not self._due:
            return
        seen = {deed.kind for deed in trace.staged}
        tried = {_END}
        for move in trace.moves:
            kind = move.deed.kind
            if kind not in tried and (check := self._missing(kind, seen, trace)):
                yield move, check
            tried.add(kind)
            if move.fate is Fate.WORKED:
                seen.add(kind)

    def skipped_at_the_end(self, trace: Trace) -> NormalizedAction | None:
        """The check that should have followed the last change, if it did not."""
        closing = self._before(trace.deeds).get(_END) if _END in self._due else None
        return None if closing is None else self._missing(_END, {deed.kind for deed in closing}, trace)

    def ends_unchecked(self, trace: Trace) -> bool:
        """Whether the episode changed something, and made no check of any kind after the last change."""
        return self._before(trace.deeds).get(_END) == []

    def _missing(self, work: str, made: set[str], trace: Trace) -> NormalizedAction | None:
        # A win shows that a read was not needed, but a check by name is owed whatever the outcome.
        due = (check for check in self._due.get(work, ()) if check.role is Role.CHECK or trace.lost)
        return next((check for check in due if check.kind not in made), None)

    def _leads(self) -> dict[tuple[str, str], float]:
        """For each (work, check) that goes with winning: how much more often the wins make it than the losses."""
        reached: Counter[tuple[str, bool]] = Counter()
        checked: Counter[tuple[str, str, bool]] = Counter()
        for trace in self._lore.traces:
            if trace.episode.verdict is not None and not trace.ran_out:
                for work, checks in self._before(trace.deeds).items():
                    reached[work, trace.episode.won] += 1
                    for check in checks:
                        checked[work, check.kind, trace.episode.won] += 1
                        self._examples.setdefault(check.kind, check)
        leads = {}
        for work, kind in [(work, kind) for work, kind, won in checked if won]:
            wins, all_wins, all_losses = checked[work, kind, True], reached[work, True], reached[work, False]
            lead = wins / all_wins - checked[work, kind, False] / all_losses if all_losses else 0
            if self._examples[kind].role is Role.CHECK:
                due = wins >= all_wins / 10 and lead >= 0
            else:  # any read may come before a win by chance
                due = wins >= 2 and lead > 0.5
            if due:
                leads[work, kind] = lead
        return leads

    def _before(self, deeds: Sequence[NormalizedAction]) -> dict[str, list[NormalizedAction]]:
        """The checks made before each kind of work first came up, and between the last work and the end."""
        before: dict[str, list[NormalizedAction]] = {}
        so_far: dict[str, NormalizedAction] = {}
        lately: dict[str, NormalizedAction] = {}
        last = None
        searching, finishing = self._lore.searching, self._lore.finishing
        for deed in deeds:
            if deed.role is not Role.WRITE:
                if len(so_far) < _MOST_KINDS:
                    so_far[deed.kind] = deed
                if last and (deed.role is Role.CHECK or not deed.terms or deed.terms & last.terms):
                    lately[deed.kind] = deed
            elif deed.kind not in searching and deed.kind not in finishing:
                before.setdefault(deed.kind, list(so_far.values()))
                last, lately = deed, {}
        if last:
            before[_END] = list(lately.values())
        return before
