"""What the solution had to find out: which records it chose, and which values it worked out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from envrig.core.types import Action
from envrig.duels.audit.patterns import Pattern
from envrig.duels.audit.probes import UNKNOWN, Explorer, Probe, filled_alike
from envrig.duels.audit.rows import column, normal, shape
from envrig.duels.audit.solution import Solution
from envrig.envs.authored.world import Table

_MOST_PARTS = 16
_MOST_COLUMNS = 3
_WORK = 1200


class Column(NamedTuple):
    """The values that a probe's replies hold under one label, by seed."""

    probe: Probe
    label: str
    values: Mapping[int, list[str]]


@dataclass(frozen=True, eq=False)
class Part:
    """One part of the answer: the values in one blank of the solution's writes, or in one table that it changes."""

    values: Mapping[int, set[str]]
    rivals: Mapping[int, set[str]]
    """Values of the same kind that it passed over."""
    computed: bool = False
    """Whether the values stand in none of the replies that it read."""
    pattern: Pattern | None = None
    blank: int = 0
    columns: Sequence[Column] = ()
    """Those that hold all of the values, the largest first."""

    @property
    def chosen(self) -> bool:
        return 2 * sum(bool(self.values[seed] and self.rivals[seed]) for seed in self.values) > len(self.values)

    @property
    def is_work(self) -> bool:
        """Whether it differs between seeds, and was chosen or computed."""
        return (self.chosen or self.computed) and len({frozenset(v) for v in self.values.values() if v}) > 1


class Answer:
    def __init__(self, solution: Solution) -> None:
        self.solution, self.explorer = solution, Explorer(solution)
        patterns = dict.fromkeys(step.pattern for steps in solution.writes.values() for step in steps)
        blanks = [(pattern, blank) for pattern in patterns for blank in range(pattern.blanks)]
        self.parts = [self._of_blank(*blank) for blank in blanks[:_MOST_PARTS]]
        self.parts += self._of_tables() if solution.sql_patterns else []
        self.work = [part for part in self.parts if part.is_work]

    @cached_property
    def probes_of_records(self) -> list[tuple[str, Probe]]:
        """Each pattern about `every` record, about the `chosen` ones, and about one that is `wrong`."""
        solution, found = self.solution, []
        listings = self._id_columns()
        for pattern in solution.runner.within(_WORK, self.explorer.patterns):
            for listing in listings:
                if not self.explorer.understands(pattern, listing.values[solution.seeds[0]]):
                    continue
                choices = {"every": listing.values}
                for part in [part for part in self.work if listing in part.columns][:1]:
                    choices["chosen"] = {seed: sorted(values) for seed, values in part.values.items()}
                    choices["wrong"] = {seed: sorted(rivals)[:1] for seed, rivals in part.rivals.items()}
                for which, about in choices.items():
                    actions = {s: [a for v in vs if (a := filled_alike(pattern, v))] for s, vs in about.items()}
                    probe = Probe(actions, "explored", pattern, about if which == "every" else {}, listing.probe)
                    found.append((which, probe))
        for part in [part for part in self.work if part.pattern]:
            wrong = {
                seed: self._with_values(part, seed, sorted(part.rivals[seed])[:1] or ["1"]) for seed in part.values
            }
            for most in 1, None:
                found.append(
                    ("wrong", Probe({s: calls[:most] for s, calls in wrong.items()}, "explored", part.pattern))
                )
        return found

    def _with_values(self, part: Part, seed: int, values: Sequence[str]) -> list[Action]:
        """The solution's writes that hold this part, with other values for it."""
        steps = [step for step in self.solution.writes[seed] if step.pattern == part.pattern]
        calls = (s.pattern.filled([*s.values[: part.blank], values, *s.values[part.blank + 1 :]]) for s in steps)
        return list(filter(None, calls))

    def _id_columns(self) -> list[Column]:
        """The listings that the solution chose from, and then others that look like ids."""
        first = self.solution.seeds[0]
        found = [c for part in self.parts for c in [c for c in part.columns if c.probe.origin != "lookup"][:1]]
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
            for label in [label for label in labels if label not in ("#", "word")]:
                if all(values[seed] <= set(column(explorer.rows(probe, seed), label)) for seed in seeds):
                    columns.append(self._column(probe, label, shapes if len(shapes) < 3 else None))
        columns.sort(key=lambda found: -sum(map(len, found.values.values())))
        rivals = {seed: {v for found in columns for v in found.values[seed]} - values[seed] for seed in values}
        part = Part(values, rivals, False, pattern, blank, columns)
        if not self._matters(part, seeds[0]):
            return replace(part, rivals={seed: set() for seed in values}, columns=())
        if 2 * sum(not {v.lstrip("-") for v in values[seed]} <= self._read(seed) for seed in seeds) > len(seeds):
            # A column that only an explored call shows is a leak, and no listing to choose from.
            return replace(part, rivals={seed: set() for seed in values}, computed=True, columns=())
        return part

    def _read(self, seed: int) -> set[str]:
        """The values in the solution's replies, less those that only echo what it passed."""
        seen: set[str] = set()
        given: set[str] = set()
        for call, step in zip(self.solution.runs[seed].calls, self.solution.steps[seed], strict=True):
            given.update(value for values in step.values for value in values)
            seen |= {value for row in Probe({}, "lookup").rows(seed, [call]) for _, value in row} - given
        return {value.lstrip("-") for value in seen}

    def _matters(self, part: Part, seed: int) -> bool:
        """False for free text, such as a reason or an idempotency key."""
        actions = []
        for step in self.solution.writes[seed]:
            values = [
                [f"{UNKNOWN}{v}" for v in given] if n == part.blank else given for n, given in enumerate(step.values)
            ]
            actions.append((step.pattern.filled(values) if step.pattern == part.pattern else None) or step.action)
        return actions == [step.action for step in self.solution.writes[seed]] or not self.solution.wins(seed, actions)

    @cached_property
    def tables(self) -> dict[int, tuple[dict[str, Table], dict[str, Table]]]:
        """Before and after the solution, by seed."""
        solution = self.solution
        return {
            seed: (solution.tables(seed), solution.tables(seed, run.actions)) for seed, run in solution.runs.items()
        }

    def _of_tables(self) -> Iterator[Part]:
        """For each table: the keys of the rows that the solution changes, and each column's new numbers."""
        nothing = {seed: set[str]() for seed in self.tables}
        for name, table in self.tables[self.solution.seeds[0]][1].items():
            chosen, rivals, new = {}, {}, {}
            for seed, (before, after) in self.tables.items():
                old, now = (set(side[name].rows or ()) if name in side else set() for side in (before, after))
                chosen[seed] = {normal(row[0]) for row in old - now}
                rivals[seed] = {normal(row[0]) for row in old} - chosen[seed]
                given = self._named_cells(before)
                new[seed] = [_numbers(now, n) - _numbers(old, n) - given for n in range(len(table.columns))]
            yield Part(chosen, rivals)
            yield from (Part({seed: new[seed][n] for seed in new}, nothing, True) for n in range(len(table.columns)))

    def _named_cells(self, tables: Mapping[str, Table]) -> set[str]:
        """The values in the columns that the solution names."""
        return {
            normal(row[n])
            for name, table in tables.items()
            for n, label in enumerate(table.columns)
            if self.solution.mentions(name) and (n == 0 or self.solution.mentions(label))
            for row in table.rows or ()
        }


def _numbers(rows: set[tuple[object, ...]], place: int) -> set[str]:
    """The cells of one column that hold a digit, such as amounts, dates and ids."""
    cells = (normal(row[place]) for row in rows if place < len(row))
    return {cell for cell in cells if shape(cell) != "word"}
