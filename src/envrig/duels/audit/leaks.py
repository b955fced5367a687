"""Does a reply give away the answer?

What `solve` reads and uses is shown by design. A leak is any other reply, field or table that on most seeds singles
out just the records that `solve` chose, or holds the values that it computed.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from envrig.duels.audit.answer import Answer, Part
from envrig.duels.audit.findings import Finding, with_replay
from envrig.duels.audit.literals import literals
from envrig.duels.audit.probes import ABOUT, Probe, reads_table
from envrig.duels.audit.rows import NUMBER, Row, column, field_name, normal, shape, spellings
from envrig.duels.audit.runner import Crashed, changed
from envrig.envs.authored.values import passed, values_in
from envrig.envs.authored.world import Call, clipped

_WORK = 3000
_MOST_KEYS = 12
_ANSWER_NAME = re.compile(r"(?i)want|expect|answer|solution|correct|truth|culprit|should|golden")
_ADVICE_NAME = re.compile(rf"{_ANSWER_NAME.pattern}|recommend|suggest|debug|hint|needs_|must_")
_FLAGS = {"0", "1", "true", "false", "True", "False", "yes", "no"}


class Signal(NamedTuple):
    """A way to read values off replies: all of them, one label's, or those of the rows with or without a mark."""

    label: str | None = None
    mark: str | None = None
    present: bool = True

    @property
    def words(self) -> list[str]:
        """What a solution that relied on it would have in its code."""
        named = field_name(self.label or "")
        return [named] if named else [self.mark] if self.mark and not NUMBER.fullmatch(self.mark) else []

    def read(self, rows: Sequence[Row]) -> set[str]:
        if self.mark is None:
            return {value for row in rows for label, value in row if label != ABOUT and self.label in (None, label)}
        marked = {value for row in rows if (self.label, self.mark) in row for _, value in row}
        return marked if self.present else {value for row in rows for _, value in row} - marked


def leaks(answer: Answer) -> Iterator[Finding]:
    search, solution = _LeakSearch(answer), answer.solution
    writes = {step.pattern for steps in solution.writes.values() for step in steps}
    probes = [*(("every", probe) for probe in answer.explorer.probes), *answer.probes_of_records]
    for which, probe in solution.runner.within(_WORK, probes):
        if which == "every" and probe.pattern in writes:  # trying each in turn is a shortcut
            continue
        if not (what := search.given_away(probe, knows_records=which == "chosen")):
            continue
        plans = {s: [*probe.with_listing(s), *(step.action for step in solution.writes[s])] for s in solution.seeds}
        if solution.holds_on_most(solution.wins(seed, plan) for seed, plan in plans.items()):
            seed = next(seed for seed, plan in plans.items() if probe.actions[seed] and solution.wins(seed, plan))
            message = (
                f"{clipped(str(probe.actions[seed][0]), 120)} gives the answer away on most seeds: {what}. "
                "Show only the facts that it follows from."
            )
            yield with_replay("leak", message, seed, solution.replies(seed, plans[seed]))
            return


class _LeakSearch:
    def __init__(self, answer: Answer) -> None:
        self._answer, self._solution = answer, answer.solution
        self._signals: dict[tuple[Probe, Part], list[Signal]] = {}

    def given_away(self, probe: Probe, knows_records: bool) -> str | None:
        """What the probe's replies give away, in words. Asking about the right records cannot give those away."""
        if not knows_records and any(self._prints_order(probe, part) for part in self._answer.work):
            return "it lists the records in the order that solve works out"
        parts = [part for part in self._hard_parts if part.computed or not knows_records]
        for part in sorted(parts, key=lambda part: not part.computed):
            for signal in self._signals_of(probe, part):
                if self._is_unintended(probe, part, signal):
                    shown = "holds the values that solve computes" if part.computed else "shows just what solve picks"
                    return f"{f'`{signal.words[0]:.40}`' if signal.words else 'its reply'} {shown}"
        if key := next((key for key in self._answer_keys if self._prints_key(probe, key)), None):
            return f"it prints the state's {key!r}, which the tests compare with and solve does not use"
        return None

    def _is_unintended(self, probe: Probe, part: Part, signal: Signal) -> bool:
        """A field may match the answer by accident, so a match alone counts only for a call that `solve` omits."""
        solution, words = self._solution, signal.words
        if any(map(solution.mentions, words)) and (probe.origin != "explored" or signal.mark):
            return False
        if table := reads_table(probe):
            name = table[0] if table[1] == "*" else table[1]
            if solution.mentions(name):
                return False
            if part.computed or _ADVICE_NAME.search(name):
                return True
            # With one record to pick, some column or table is too likely to match by accident.
            several = sum(len(values) > 1 for values in part.values.values()) >= solution.most
            return several and (not signal.mark if table[1] == "*" else self._is_flag(probe, signal))
        if self._is_named_as_answer(probe, part, signal) or self._comes_from_key(probe, signal):
            return True
        if part.computed and (probe.origin == "listing" or (probe.origin == "lookup" and part.pattern and words)):
            return True
        if probe.origin != "explored" or signal.mark or probe.pattern in self._own_lookups or self._is_open(part):
            return False
        rest = [other for other in self._hard_parts if other.computed or not part.computed]
        return all(self._signals_of(probe, other) for other in rest if bool(other.pattern) == bool(part.pattern))

    def _is_flag(self, probe: Probe, signal: Signal) -> bool:
        values = column(self._rows(probe, self._solution.seeds[0]), signal.label or "")
        return signal.mark in _FLAGS and len(values) <= 2

    def _is_named_as_answer(self, probe: Probe, part: Part, signal: Signal) -> bool:
        """Such as a field `expected`, unless `solve` may be reading the same thing there without naming it."""
        relied_on = any(s.mark and any(map(self._solution.mentions, s.words)) for s in self._signals_of(probe, part))
        copied = probe.origin == "lookup" and not (signal.mark or part.computed)
        return any(map(_ADVICE_NAME.search, signal.words)) and not (relied_on or copied)

    @cached_property
    def _hard_parts(self) -> list[Part]:
        """Showing a part that solvers are told anyway gives nothing away, while there is other work to do."""
        parts = [part for part in self._answer.work if part.chosen or part.computed]
        parts = [part for part in parts if not self._answer.follows_another(part, self._answer.work)]
        return [part for part in parts if part.computed or not self._is_open(part)] or parts

    def _prints_order(self, probe: Probe, part: Part) -> bool:
        def in_order(seed: int) -> bool:
            shown = (v for call in self._solution.replies(seed, probe.actions[seed]) for v in values_in(call.text))
            return [value for value in dict.fromkeys(shown) if value in part.values[seed]] == part.order[seed]

        explored = probe.origin == "explored" and probe.pattern not in self._own_lookups
        return bool(part.order) and explored and self._solution.holds_on_most(map(in_order, self._solution.seeds))

    @cached_property
    def _own_lookups(self) -> set[object]:
        return {step.pattern for steps in self._solution.reads.values() for step in steps}

    def _is_open(self, part: Part) -> bool:
        """Whether a listing that `solve` reads tells this part outright, as a ticket may name its customer."""
        return any(
            (not signal.mark or any(map(self._solution.mentions, signal.words)))
            and not self._comes_from_key(probe, signal)
            for probe in self._answer.explorer.probes
            if probe.origin == "listing"
            for signal in self._signals_of(probe, part)
        )

    def _signals_of(self, probe: Probe, part: Part) -> list[Signal]:
        """The ways of reading the probe's replies that give this part on most seeds."""
        if (probe, part) not in self._signals:
            self._signals[probe, part] = self._find_signals(probe, part)
        return self._signals[probe, part]

    def _find_signals(self, probe: Probe, part: Part) -> list[Signal]:
        solution, seeds = self._solution, [seed for seed in self._solution.seeds if part.values[seed]]
        if len(seeds) < solution.most:
            return []
        rows = self._rows(probe, seeds[0])
        misses = Counter(dict.fromkeys(_possible_signals(rows, part, seeds[0]), 0))
        for seed in seeds:
            rows = self._rows(probe, seed)
            misses.update(signal for signal in list(misses) if not _gives(signal, rows, part, seed))
            misses = Counter({signal: n for signal, n in misses.items() if len(seeds) - n >= solution.most})
            if not misses:
                return []
        # A reply with many small numbers holds the answer of any seed.
        pairs = list(zip(seeds, [*seeds[1:], seeds[0]], strict=True))
        by_chance = {s: sum(_gives(s, self._rows(probe, other), part, seed) for seed, other in pairs) for s in misses}
        return [signal for signal in misses if 2 * by_chance[signal] < len(seeds)]

    def _rows(self, probe: Probe, seed: int, calls: Sequence[Call] | None = None) -> list[Row]:
        """Without the values that the replies only echo."""
        calls = self._solution.replies(seed, probe.actions[seed]) if calls is None else calls
        rows = probe.rows(seed, calls)
        if not (probe.pattern and probe.pattern.blanks) or probe.origin == "listing":
            return rows
        given = {normal(v) for action in probe.actions[seed] for text in passed(action) for v in values_in(text)}
        return [tuple((label, value) for label, value in row if label == ABOUT or value not in given) for row in rows]

    @cached_property
    def _answer_keys(self) -> list[str]:
        """Keys of the state that the tests read, and that `solve` neither changes nor depends on."""
        solution = self._solution
        start, end = solution.states[0], solution.states[-1]
        names = dict.fromkeys(n.value for n in literals(solution.program, *solution.program.tests))
        keys = [key for key in names if isinstance(key, str) and any(f"[{key!r}]" in place for place in start)]
        keys = [key for key in keys if not any(f"[{key!r}]" in place for place in changed(start, end))]
        keys.sort(key=lambda key: not _ANSWER_NAME.search(key))
        return [key for key in keys[:_MOST_KEYS] if all(self._solves_without(key, seed) for seed in solution.seeds[:3])]

    def _solves_without(self, key: str, seed: int) -> bool:
        """Whether `solve` makes the same calls when the key's values are changed."""
        runner = self._solution.runner
        with suppress(Crashed), runner.playing(seed) as play:
            play.world.scramble(key)
            return runner.solve_against(play.call).actions == self._solution.runs[seed].actions
        return False

    def _scrambled(self, probe: Probe, seed: int, key: str) -> Sequence[Call]:
        with suppress(Crashed), self._solution.runner.playing(seed) as play:
            play.world.scramble(key)
            return [play.call(action) for action in probe.actions[seed]]
        return ()

    def _comes_from_key(self, probe: Probe, signal: Signal) -> bool:
        seed = next(seed for seed in self._solution.seeds if probe.actions[seed])
        ids = {value for part in self._answer.work for value in part.values[seed] | part.rivals[seed]}
        shown = signal.read(self._rows(probe, seed)) & ids
        return any(
            signal.read(self._rows(probe, seed, self._scrambled(probe, seed, key))) & ids != shown
            for key in self._answer_keys
        )

    def _prints_key(self, probe: Probe, key: str) -> bool:
        """For answers that the solution's calls do not show, such as an order or a rounded amount."""
        solution = self._solution

        def prints(seed: int) -> bool:
            if not (calls := solution.replies(seed, probe.actions[seed])):
                return False
            lost = _values(c.text for c in calls) - _values(c.text for c in self._scrambled(probe, seed, key))
            if not lost:
                return False
            with solution.runner.playing(seed) as play:
                before = _values(play.world.contents().values())
                play.world.scramble(key)
                held = before - _values(play.world.contents().values())
            return len(lost & held) >= max(2, len(held) / 2)

        return bool(_ANSWER_NAME.search(key)) and solution.holds_on_most(map(prints, solution.seeds))


def _possible_signals(rows: Sequence[Row], part: Part, seed: int) -> Iterator[Signal]:
    yield Signal()
    holding = [row for row in rows if any(spellings(value) & part.values[seed] for _, value in row)]
    yield from (Signal(label) for row in holding for label, value in row if spellings(value) & part.values[seed])
    rivals = [row for row in rows if any(value in part.rivals[seed] for _, value in row)]
    for present, among in ((True, holding), (False, rivals)) if not part.computed else ():
        pairs = dict.fromkeys(pair for row in among[:20] for pair in row if pair[0] != ABOUT and " " not in pair[1])
        yield from (Signal(label, value, present) for label, value in pairs if shape(value) in ("word", "#"))


def _gives(signal: Signal, rows: Sequence[Row], part: Part, seed: int) -> bool:
    read = signal.read(rows)
    if part.computed:
        spelt = {spelling for value in read for spelling in spellings(value)}
        return all(value.lstrip("-") in spelt for value in part.values[seed])
    return part.values[seed] <= read and read.isdisjoint(part.rivals[seed])


def _values(texts: Iterable[str]) -> Counter[str]:
    return Counter(normal(value) for text in texts for value in values_in(text))
