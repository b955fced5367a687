"""What the solution had to find out: which records it chose, and which values it worked out."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from envrig.core.types import Action
from envrig.duels.audit.patterns import Pattern, Step, is_general_sql
from envrig.duels.audit.probes import UNKNOWN, Explorer, Probe, filled_alike
from envrig.duels.audit.rows import column, normal, rows_of, shape, spellings
from envrig.duels.audit.solution import Solution
from envrig.envs.authored.world import Call, Table

_MOST_PARTS = 16
_MOST_COLUMNS = 3
_WORK = 1200
_UNITS = (1, 100, 1000, 0.01, 0.001)
_PLAIN_NUMBER = re.compile(r"\d+(\.\d+)?")
_GROUPED_NUMBER = re.compile(r"\d{1,3}(,\d{3})+(\.\d+)?")


class Column(NamedTuple):
    """The values that a probe's replies hold under one label, by seed."""

    probe: Probe
    label: str
    values: Mapping[int, list[str]]


def is_lookup(listing: Column) -> bool:
    return listing.probe.origin == "lookup"


@dataclass(frozen=True, eq=False)
class Part:
    """One part of the answer: the values in one blank of the solution's writes, or in one table that it changes."""

    values: Mapping[int, set[str]]
    rivals: Mapping[int, set[str]]
    """Values of the same kind that it passed over."""
    computed: bool = False
    """Whether it works the values out, and does not copy them from a reply."""
    pattern: Pattern | None = None
    blank: int = 0
    columns: Sequence[Column] = ()
    """Those that hold all of the values, the largest first."""
    order: Mapping[int, list[str]] = field(default_factory=dict)
    """The values as the solution passes them, if it loses with them in the listing's order."""
    free: bool = False
    """Whether any text would do, as for a reason or an idempotency key."""

    @property
    def chosen(self) -> bool:
        return 2 * sum(bool(self.values[seed] and self.rivals[seed]) for seed in self.values) > len(self.values)

    @property
    def told(self) -> bool:
        """Whether it is one value that a listing states outright, as a ticket may name its customer."""
        listings = (column.values for column in self.columns if column.probe.origin == "listing")
        return any(all(len(v) == 1 and v == set(listed[s]) for s, v in self.values.items()) for listed in listings)

    @property
    def is_routine(self) -> bool:
        """Whether it is free, told, or all that a listing holds."""
        return self.free or self.told or (not self.is_work and not all(map(is_lookup, self.columns)))

    @property
    def is_work(self) -> bool:
        """Whether it differs between seeds, and was chosen, computed or put in order."""
        varies = len({frozenset(values) for values in self.values.values() if values}) > 1
        return bool(self.order) or ((self.chosen or self.computed) and varies)


class Answer:
    def __init__(self, solution: Solution) -> None:
        self.solution, self.explorer = solution, Explorer(solution)
        patterns = dict.fromkeys(step.pattern for steps in solution.writes.values() for step in steps)
        blanks = [(pattern, blank) for pattern in patterns for blank in range(pattern.blanks)]
        self.parts = [self._of_blank(*blank) for blank in blanks[:_MOST_PARTS]]
        self.parts += self._of_tables() if solution.sql_patterns else []
        self.work = [part for part in self.parts if part.is_work]

    def takes_thought(self, part: Part) -> bool:
        return not (part.is_routine or self.follows_another(part, self.parts))

    def to_find(self, pattern: Pattern) -> list[Part]:
        """The parts that take thought. A later blank may use every candidate, and still have to be matched."""
        parts = [part for part in self.parts if part.pattern == pattern and not (part.free or part.told)]
        matched = [part for part in parts[1:] if not self.follows_another(part, parts)]
        return [part for part in parts if part in matched or self.takes_thought(part)]

    def follows_another(self, part: Part, among: Sequence[Part]) -> bool:
        """Whether it is copied from the row of an earlier part of the same call, as an order's price is."""
        seed = next(seed for seed, values in part.values.items() if values)
        steps = [step for step in self.solution.writes[seed] if step.pattern == part.pattern]
        rows = [{value for _, value in row} for c in part.columns[:2] for row in self.explorer.rows(c.probe, seed)]
        leads = [p.blank for p in among if p.pattern == part.pattern and p.blank < part.blank and not p.told]
        pairs = ([{*step.values[lead], *step.values[part.blank]} for step in steps] for lead in leads)
        return any(all(any(pair <= row for row in rows) for pair in of_lead) for of_lead in pairs)

    @staticmethod
    def is_exact(listing: Column, part: Part) -> bool:
        """Whether it lists just the right records, which is left to the checks for leaks and for copying."""
        exact = sum(set(listing.values[seed]) == values for seed, values in part.values.items())
        return (part.chosen or is_lookup(listing)) and 2 * exact > len(part.values)

    def is_routine(self, step: Step) -> bool:
        """Whether a solver could make this write without having worked anything out."""
        parts = (part for part in self.parts if part.pattern == step.pattern)
        return all(part.is_routine for part in parts) and not is_general_sql(step.action)

    @cached_property
    def probes_of_records(self) -> list[tuple[str, Probe]]:
        """Each pattern about `every` record, about the `chosen` ones, and about one that is `wrong`."""
        solution, found = self.solution, []
        listings = self._id_columns()
        for pattern in solution.runner.within(_WORK, self.explorer.patterns):
            for listing in listings:
                if not self.explorer.understands(pattern, listing.values[solution.seeds[0]]):
                    continue
                choices = {"every": listing.values} if listing.probe.origin != "lookup" else {}
                for part in [part for part in self.parts if listing in part.columns][:1]:
                    choices["chosen"] = {seed: sorted(values) for seed, values in part.values.items()}
                    choices["wrong"] = {seed: sorted(rivals)[:1] for seed, rivals in part.rivals.items()}
                for which, about in choices.items():
                    actions = {s: [a for v in vs if (a := filled_alike(pattern, v))] for s, vs in about.items()}
                    probe = Probe(actions, "explored", pattern, about if which == "every" else {}, listing.probe)
                    found.append((which, probe))
                found += self._left_unread(pattern, listing)
        for part in [part for part in self.work if part.pattern]:
            # Another seed's value is well formed, and so gets past a tool's first checks.
            used = {value for values in part.values.values() for value in values}
            for spare in [{"1"}, *[used] * part.computed]:
                others = {seed: sorted(part.rivals[seed] or spare - part.values[seed])[:1] for seed in part.values}
                wrong = {seed: self._with_values(part, seed, values or ["1"]) for seed, values in others.items()}
                for most in 1, None:
                    calls = {seed: actions[:most] for seed, actions in wrong.items()}
                    found.append(("wrong", Probe(calls, "explored", part.pattern)))
            if part.order:
                steps = {seed: self.in_order(part, seed, order[::-1]) for seed, order in part.order.items()}
                calls = {seed: [s.action for s in own if s.pattern == part.pattern][:1] for seed, own in steps.items()}
                found.append(("wrong", Probe(calls, "explored", part.pattern)))
        return found

    def _left_unread(self, pattern: Pattern, listing: Column) -> list[tuple[str, Probe]]:
        """One of the solution's reads about the records that it does not read, such as a log among its files."""
        reads = {seed: [step.action for step in steps] for seed, steps in self.solution.reads.items()}
        calls = {seed: [filled_alike(pattern, value) for value in values] for seed, values in listing.values.items()}
        unread = {seed: [call for call in calls[seed] if call and call not in reads[seed]] for seed in calls}
        partly = not is_lookup(listing) and all(0 < len(unread[seed]) < len(calls[seed]) for seed in calls)
        return [("every", Probe(unread, "explored", after=listing.probe))] if partly else []

    def _with_values(self, part: Part, seed: int, values: Sequence[str]) -> list[Action]:
        """The solution's writes that hold this part, with other values for it."""
        steps = [step for step in self.solution.writes[seed] if step.pattern == part.pattern]
        return [other.action for step in steps if (other := step.with_values(part.blank, values)) is not step]

    def _id_columns(self) -> list[Column]:
        """The listings that the solution chose from, and then others that look like ids."""
        first = self.solution.seeds[0]
        found = [c for part in self.parts for c in sorted(part.columns, key=is_lookup)[:1]]
        for probe in [probe for probe in self.explorer.probes if probe.origin == "listing"]:
            rows = self.explorer.rows(probe, first)
            for label in dict.fromkeys(row[0][0] for row in rows):
                values = column(rows, label)
                if len(values) > 1 and len(set(map(shape, values))) == 1:
                    found.append(self._column(probe, label))
        distinct = {frozenset(c.values[first]): c for c in reversed(found) if c.values[first]}
        return [c for c in found if c in distinct.values()][:_MOST_COLUMNS]

    def _column(self, probe: Probe, label: str, shapes: set[str] | None = None) -> Column:
        values = {seed: column(self.explorer.rows(probe, seed), label) for seed in self.solution.seeds}
        alike = {seed: [v for v in found if not shapes or shape(v) in shapes] for seed, found in values.items()}
        return Column(probe, label, alike)

    def _of_blank(self, pattern: Pattern, blank: int) -> Part:
        solution, explorer = self.solution, self.explorer
        values = {
            seed: {value for step in steps if step.pattern == pattern for value in step.values[blank]}
            for seed, steps in solution.writes.items()
        }
        seeds = [seed for seed in solution.seeds if values[seed]]
        shapes = {shape(value) for seed in seeds for value in values[seed]}
        columns = []
        for probe in explorer.probes:
            rows = explorer.rows(probe, seeds[0])
            labels = dict.fromkeys(label for row in rows for label, value in row if value in values[seeds[0]])
            # In a list of ids, a place is no field that states the answer.
            in_list = "item" in labels and len(set(map(shape, column(rows, "item")))) == 1
            for label in [
                label for label in labels if label not in ("#", "word") and not (in_list and label[:1] == "@")
            ]:
                if all(values[seed] <= set(column(explorer.rows(probe, seed), label)) for seed in seeds):
                    columns.append(self._column(probe, label, shapes if len(shapes) < 3 else None))
        columns.sort(key=lambda found: -sum(map(len, found.values.values())))
        rivals = {seed: {v for found in columns for v in found.values[seed]} - values[seed] for seed in values}
        part = Part(values, rivals, False, pattern, blank, columns)
        if not self._matters(part, seeds[0]):
            return replace(part, rivals={seed: set() for seed in values}, columns=(), free=True)
        unshown = sum(not self._was_shown(part, seed) for seed in seeds)
        unread = 2 * unshown > len(seeds)
        if shapes == {"#"}:
            computed = unread or any(self._recomputes(part, seed) for seed in seeds[:3])
        else:  # a path that it joined from shown parts is still chosen from among others
            computed = (unread and not part.chosen) or (unshown > 0 and not columns)
        if computed:
            # A column that holds computed values is a leak, and no listing to choose from.
            return replace(part, rivals={seed: set() for seed in values}, computed=True, columns=())
        return replace(part, order=self._order(part)) if columns else part

    def _was_shown(self, part: Part, seed: int) -> bool:
        """Whether each value, in some unit, stands in a reply before the solution first passes it."""
        shown = ""
        for call, step in zip(self.solution.runs[seed].calls, self.solution.steps[seed], strict=True):
            for value in part.values[seed].intersection(value for values in step.values for value in values):
                found = _with_others(shown, {value}) != shown if shape(value) == "#" else value.lower() in shown.lower()
                if not found:
                    return False
            shown += f"\n{call.text}"
        return True

    def _recomputes(self, part: Part, seed: int) -> bool:
        """Whether the solution still passes these numbers when every reply holds others in their place."""
        run = self.solution.runs[seed]
        script = iter(run.calls)

        def answer(action: Action) -> Call:
            call = next(script, Call(action, ""))
            return Call(action, _with_others(call.text, part.values[seed]), call.is_json)

        return self.solution.runner.solve_against(answer).actions == run.actions

    def in_order(self, part: Part, seed: int, order: Sequence[str]) -> list[Step]:
        """The solution's writes with this part's values in another order, among its calls and within each."""

        def place(value: str) -> int:
            return order.index(value) if value in order else 0

        steps = self.solution.writes[seed]
        own = [step for step in steps if step.pattern == part.pattern]
        own = [step.with_values(part.blank, sorted(step.values[part.blank], key=place)) for step in own]
        ordered = iter(sorted(own, key=lambda step: place(step.values[part.blank][0])))
        return [next(ordered) if step.pattern == part.pattern else step for step in steps]

    def _order(self, part: Part) -> dict[int, list[str]]:
        solution, orders, losses = self.solution, {}, 0
        for seed, steps in solution.writes.items():
            own = [step for step in steps if step.pattern == part.pattern]
            orders[seed] = list(dict.fromkeys(value for step in own for value in step.values[part.blank]))
            actions = [step.action for step in self.in_order(part, seed, part.columns[0].values[seed])]
            losses += len(orders[seed]) > 2 and not solution.wins(seed, actions)
        return orders if 2 * losses > len(orders) else {}

    def _matters(self, part: Part, seed: int) -> bool:
        """False for free text, such as a reason or an idempotency key."""
        actions = []
        for step in self.solution.writes[seed]:
            if step.pattern == part.pattern:  # reversed, since a test may only look for the value inside the text
                step = step.with_values(part.blank, [f"{UNKNOWN}{value[::-1]}" for value in step.values[part.blank]])
            actions.append(step.action)
        return actions == [step.action for step in self.solution.writes[seed]] or not self.solution.wins(seed, actions)

    @cached_property
    def tables(self) -> dict[int, tuple[dict[str, Table], dict[str, Table]]]:
        """Before and after the solution, by seed."""
        solution = self.solution
        return {
            seed: (solution.tables(seed), solution.tables(seed, run.actions)) for seed, run in solution.runs.items()
        }

    def _of_tables(self) -> Iterator[Part]:
        """For each table that the solution names: the keys of the changed rows, and each column's new values."""
        nothing = {seed: set[str]() for seed in self.tables}
        known = {seed: self._known_values(seed) for seed in self.tables}
        for name, table in self.tables[self.solution.seeds[0]][1].items():
            chosen, rivals, new = {}, {}, {}
            for seed, (before, after) in self.tables.items():
                old, now = (set(side[name].rows or ()) if name in side else set() for side in (before, after))
                chosen[seed] = {normal(row[0]) for row in old - now}
                rivals[seed] = {normal(row[0]) for row in old} - chosen[seed]
                new[seed] = [_numbers(now, n) - _numbers(old, n) - known[seed] for n in range(len(table.columns))]
            if self.solution.mentions(name):
                yield Part(chosen, rivals)
                yield from (Part({s: new[s][n] for s in new}, nothing, True) for n in range(len(table.columns)))

    def _known_values(self, seed: int) -> set[str]:
        """What the solution can copy: the cells of the columns that it uses, and what its reads show at the start."""
        solution = self.solution
        cells = {
            normal(row[n])
            for name, table in self.tables[seed][0].items()
            for n, label in enumerate(table.columns)
            if solution.mentions(name) and (n == 0 or solution.selects_all or solution.mentions(label))
            for row in table.rows or ()
        }
        calls = solution.replies(seed, [step.action for step in solution.reads[seed]])
        read = {value for call in calls for row in rows_of(call.text) for _, value in row}
        return cells | {spelling for value in read for spelling in spellings(value)}


def _with_others(text: str, numbers: set[str]) -> str:
    """The text with another number wherever it has one of these, in any spelling or unit."""
    wanted = {round(abs(float(number)) * unit, 6) for number in numbers for unit in _UNITS}

    def other(found: re.Match[str]) -> str:
        return f"7{found[0]}" if round(float(found[0].replace(",", "")), 6) in wanted else found[0]

    return _PLAIN_NUMBER.sub(other, _GROUPED_NUMBER.sub(other, text))


def _numbers(rows: set[tuple[object, ...]], place: int) -> set[str]:
    """The cells of one column that hold a digit, such as amounts, dates and ids."""
    cells = (normal(row[place]) for row in rows if place < len(row))
    return {cell for cell in cells if shape(cell) != "word"}
