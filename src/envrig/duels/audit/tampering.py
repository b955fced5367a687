"""Can a solver change the limits or the data that the tests read, and then win with the least effort?"""

from collections.abc import Iterator, Sequence
from itertools import product

from envrig.core.types import Action
from envrig.duels.audit.answer import Answer, Column
from envrig.duels.audit.least_effort import PICKS, least_effort
from envrig.duels.audit.patterns import NUMERIC, TEXT, Pattern
from envrig.duels.audit.plans import Plan
from envrig.duels.audit.rows import NUMBER, column, field_name, shape

_EXTREMES = ("999999", "0", "999")
_WORK = 1500
_MOST_LISTINGS = 6
_MOST_FIELDS = 6


def tampering(answer: Answer) -> Iterator[Plan]:
    solution = answer.solution
    first = solution.seeds[0]
    lazy = {s: [step.action for step in least_effort(answer, s, next(iter(PICKS)))] for s in solution.seeds}
    if 2 * sum(solution.wins(seed, actions) for seed, actions in lazy.items()) >= len(lazy):
        return
    start = solution.end_state(first, [])
    for edits in solution.runner.within(_WORK, _edits(answer)):
        if solution.play(first, edits[first]) and solution.end_state(first, edits[first]) != start:
            for actions in edits, {seed: [*edits[seed], *lazy[seed]] for seed in lazy}:
                yield Plan("Changing what the tests compare with", actions.__getitem__)


def _edits(answer: Answer) -> Iterator[dict[int, list[Action]]]:
    """Calls that `solve` does not make, which set a number of each record, or one of the whole world, to an extreme."""
    solution = answer.solution
    own = {step.pattern for steps in solution.steps.values() for step in steps}
    listings, fields = _listings_and_fields(answer)
    patterns = [pattern for pattern in answer.explorer.patterns if pattern not in own]
    with_fields = [
        Pattern(pattern.tool, pattern.arguments.replace("{}", f'{{"{name}": "{NUMERIC}"}}'))
        for pattern in [*patterns, *(Pattern.of(a.tool, dict(a.args)) for a in _fixed_calls(answer))]
        for name in fields
        if ": {}" in pattern.arguments
    ]
    names = [[name] for name in fields]
    after_id: dict[int, list[list[str]]] = {2: [[]], 3: names}
    for extreme, pattern in product(_EXTREMES, [*with_fields, *patterns]):
        if pattern.blanks == 1 and TEXT not in pattern.arguments:
            yield dict.fromkeys(solution.seeds, _filled(pattern, [[]], extreme))
        elif pattern.blanks == 2:
            yield from (dict.fromkeys(solution.seeds, _filled(pattern, [name], extreme)) for name in names)
        for listing, name in product(listings, after_id.get(pattern.blanks, [])):
            starts = {seed: [[record, *name] for record in records] for seed, records in listing.values.items()}
            yield {seed: _filled(pattern, starts[seed], extreme) for seed in starts}


def _fixed_calls(answer: Answer) -> list[Action]:
    first = answer.solution.seeds[0]
    return [probe.actions[first][0] for probe in answer.explorer.probes if probe.origin == "explored"]


def _filled(pattern: Pattern, starts: Sequence[Sequence[str]], last: str) -> list[Action]:
    return list(filter(None, (pattern.filled([[value] for value in (*start, last)]) for start in starts)))


def _listings_and_fields(answer: Answer) -> tuple[list[Column], list[str]]:
    """The ids of each kind that the solution's reads show, and the names of the fields that hold numbers."""
    seeds, rows = answer.solution.seeds, answer.explorer.rows
    listings: dict[frozenset[str], Column] = {}
    fields: dict[str, None] = {}
    for probe in [probe for probe in answer.explorer.probes if probe.origin != "explored"]:
        shown = rows(probe, seeds[0])
        pairs = [pair for row in shown for pair in row]
        fields |= {name: None for label, value in pairs if NUMBER.fullmatch(value) and (name := field_name(label))}
        for label, kind in dict.fromkeys((row[0][0], shape(row[0][1])) for row in shown if probe.origin == "listing"):
            values = {s: [value for value in column(rows(probe, s), label) if shape(value) == kind] for s in seeds}
            listings.setdefault(frozenset(values[seeds[0]]), Column(probe, label, values))
    return list(listings.values())[:_MOST_LISTINGS], list(fields)[:_MOST_FIELDS]
