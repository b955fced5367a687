"""The checks that go with winning, and the episodes that leave them out."""

from collections import Counter
from collections.abc import Iterator, Sequence

from envrig.rigger.diagnosis.deeds import Deed, Role
from envrig.rigger.diagnosis.lore import Lore
from envrig.rigger.diagnosis.traces import Move, Trace

_END = ""
"""Stands for finishing, as the thing that a check comes before."""
_MOST_KINDS = 8


class Checks:
    """A check is due before a kind of work if a reference has it there, or if episodes with it win more often."""

    def __init__(self, lore: Lore) -> None:
        self._lore = lore
        self._due: dict[str, Deed] = {}
        examples: dict[tuple[str, str], Deed] = {}
        reached: Counter[tuple[str, bool]] = Counter()
        checked: Counter[tuple[tuple[str, str], bool]] = Counter()
        for trace in lore.traces:
            if trace.episode.verdict is not None and not trace.ran_out:
                won = trace.episode.won
                for work, checks in self._before(trace.deeds).items():
                    reached[work, won] += 1
                    for check in checks:
                        checked[(work, check.kind), won] += 1
                        examples.setdefault((work, check.kind), check)
        strength: dict[tuple[str, str], float] = {}
        for pair, check in examples.items():
            wins, losses = checked[pair, True], checked[pair, False]
            all_wins, all_losses = reached[pair[0], True], reached[pair[0], False]
            # Any read may come before a win by chance, so more is asked of it than of a check by name.
            usual = wins >= (0.5 if check.role is Role.READ else 0.1) * all_wins and wins > 0
            lead = wins / all_wins - losses / all_losses if usual and all_losses else 0
            if lead > (0.5 if check.role is Role.READ else 0.1):
                strength[pair] = lead
            elif usual and check.role is Role.CHECK and wins < all_wins:
                strength[pair] = 0.01
        for steps in lore.references.values():
            for work, checks in self._before(steps).items():
                for check in checks:
                    if (
                        checked[(work, check.kind), True] + checked[(work, check.kind), False]
                        < (reached[work, True] + reached[work, False])
                        or not reached[work, True] + reached[work, False]
                    ):
                        examples.setdefault((work, check.kind), check)
                        strength.setdefault((work, check.kind), 0.05 if check.role is Role.CHECK else 0.02)
        closing = {kind for work, kind in strength if work == _END}
        for work, kind in sorted(strength, key=strength.__getitem__):
            if work == _END or kind not in closing:
                self._due[work] = examples[work, kind]

    def skipped(self, trace: Trace) -> Iterator[tuple[Move, Deed]]:
        """The first try at each kind of work that came without its check, and that check."""
        if not self._due:
            return
        seen = {deed.kind for deed in trace.staged}
        worked = {move.step for move in trace.worked}
        tried = set()
        for move in trace.moves:
            kind = move.deed.kind
            if kind and (check := self._due.get(kind)) and check.kind not in seen and kind not in tried:
                tried.add(kind)
                yield move, check
            if move.step in worked:
                seen.add(kind)

    def skipped_at_the_end(self, trace: Trace) -> Deed | None:
        """The check that should have followed the last change, if it did not."""
        check = self._due.get(_END)
        return check if check and not self.ends_checked(trace, check) else None

    def ends_checked(self, trace: Trace, check: Deed | None = None) -> bool:
        """Whether the last change, if there was one, is followed by that check or, with None, by any."""
        closing = self._before(trace.deeds).get(_END)
        return closing is None or any(check is None or deed.kind == check.kind for deed in closing)

    def _before(self, deeds: Sequence[Deed]) -> dict[str, list[Deed]]:
        """The checks made before each kind of work first came up, and between the last work and the end."""
        before: dict[str, list[Deed]] = {}
        so_far: dict[str, Deed] = {}
        lately: dict[str, Deed] = {}
        last = None
        searching, finishing = self._lore.searching, self._lore.finishing
        for deed in deeds:
            if deed.role is not Role.WORK:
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
