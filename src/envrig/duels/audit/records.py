"""The candidates for one part of the answer, with the fields, marks and orders that a solver can see in them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

from envrig.duels.audit.answer import Answer, Column, Part, is_lookup
from envrig.duels.audit.probes import ABOUT, Probe, reads_table
from envrig.duels.audit.rows import NUMBER, column, field_name, rows_of

_MOST_LISTINGS = 3
_MOST_FIELDS = 30
Ranking: TypeAlias = Mapping[int, Sequence[str]]
"""The records in some order, by seed."""
Mark: TypeAlias = tuple[str | None, str]
"""A label and a value, or None and a piece of the record's id."""


class Records:
    """The records of a listing, each with the fields that a probe shows of it."""

    def __init__(self, answer: Answer, listing: Column, probe: Probe) -> None:
        self._solution, self._listing, self.probe = answer.solution, listing, probe
        self.fields: dict[int, dict[str, list[tuple[str, str]]]] = {}
        key = ABOUT if probe.about else listing.label
        for seed, records in listing.values.items():
            fields = self.fields[seed] = {record: [] for record in records}
            # A table's columns are left to the check for leaks, which knows those that the solution's SQL names.
            for row in () if reads_table(probe) else answer.explorer.rows(probe, seed):
                if len(owners := [value for value in column([row], key) if value in fields]) == 1:
                    fields[owners[0]] += [pair for pair in row if pair[1] != owners[0]]

    def is_used(self, label: str | None, by_value: bool = False) -> bool:
        """Whether `solve` may use the field. One without a name counts as used, unless its values tell otherwise."""
        solution = self._solution
        if label is None or not any(s.pattern == self.probe.pattern for r in solution.reads.values() for s in r):
            return False
        if name := field_name(label):
            return solution.mentions(name) or solution.depends_on_field(name)
        return not by_value or any(NUMBER.fullmatch(value) or solution.mentions(value) for value in self.values(label))

    def values(self, label: str | None) -> set[str]:
        return {v for fields in self.fields.values() for row in fields.values() for name, v in row if name == label}

    def side_of(self, part: Part, label: str | None) -> str | None:
        """Whether the part's records are "above" or "below" one value of the field, or of the id, on every seed."""
        picked: list[list[tuple[float, str]]] = []
        others: list[list[tuple[float, str]]] = []
        for seed, rows in self.fields.items():
            for record, row in rows.items():
                (picked if record in part.values[seed] else others).append(
                    _natural(dict(row)[label] if label else record)
                )
        if not (picked and others):
            return None
        return "above" if min(picked) > max(others) else "below" if max(picked) < min(others) else None

    def groups(self, ranking: Ranking, seed: int) -> list[Sequence[str]]:
        """The ranking as a whole, or for each reply if every record has candidates of its own."""
        if not is_lookup(self._listing):
            return [ranking[seed]]
        calls = self._solution.replies(seed, self.probe.actions[seed])
        shown = [column(rows_of(call.text), self._listing.label) for call in calls]
        return [[record for record in ranking[seed] if record in own] for own in shown]

    @cached_property
    def marks(self) -> dict[int, dict[str, set[Mark]]]:
        """Each record's values, their forms without digits, and the pieces of its id."""

        def of(record: str, row: Sequence[tuple[str, str]]) -> set[Mark]:
            in_id = [] if self.probe.about else [re.sub(r"\d", "#", record), *re.findall(r"[A-Za-z]+|\W", record)]
            forms = [(label, re.sub(r"\d+", "#", value)) for label, value in row]
            return {*row, *forms, *((None, mark) for mark in in_id)}

        return {seed: {record: of(record, row) for record, row in rows.items()} for seed, rows in self.fields.items()}

    @cached_property
    def rankings(self) -> dict[tuple[str, str | None], Ranking]:
        """By their description and the label of the field that they sort by."""
        found: dict[tuple[str, str | None], Ranking] = {}
        if not self.probe.about:
            found["as listed", None] = listed = self._listing.values
            found["by id", None] = {seed: sorted(records, key=_natural) for seed, records in listed.items()}
        rows = [dict(row) for fields in self.fields.values() for row in fields.values()]
        for label in list(rows[0] if rows else ())[:_MOST_FIELDS]:
            if all(re.search(r"\d", row.get(label, "")) for row in rows):
                found[f"by `{field_name(label) or label:.40}`", label] = {
                    seed: [record for _, record in sorted((_natural(dict(row)[label]), r) for r, row in fields.items())]
                    for seed, fields in self.fields.items()
                }
        return found | {(f"{n}, backwards", label): {s: r[s][::-1] for s in r} for (n, label), r in found.items()}


def records_of(answer: Answer, part: Part) -> Iterator[Records]:
    """The part's candidates as each listing shows them, and as each read about every one of them does."""
    solution = answer.solution
    writes = {step.pattern for steps in solution.writes.values() for step in steps}

    def is_open(listing: Column) -> bool:
        """A lookup takes no knowledge only if the solution makes one for each of its writes."""
        counts = (
            (len(listing.probe.actions[seed]), sum(step.pattern == part.pattern for step in steps))
            for seed, steps in solution.writes.items()
        )
        return not is_lookup(listing) or all(1 < lookups == own for lookups, own in counts)

    for listing in [c for c in part.columns if is_open(c) and not answer.is_exact(c, part)][:_MOST_LISTINGS]:
        yield Records(answer, listing, listing.probe)
        for which, probe in answer.probes_of_records:
            if which == "every" and probe.about == listing.values and probe.pattern not in writes:
                yield Records(answer, listing, probe)


def _natural(value: str) -> list[tuple[float, str]]:
    """A sort key that compares the numbers in a text as numbers."""
    parts = [value] if NUMBER.fullmatch(value) else re.split(r"([0-9]{1,18})", value)
    return [(float(part), "") if NUMBER.fullmatch(part) else (0, part) for part in parts]
