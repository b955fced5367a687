"""Does a fixed rule give the answer: a place in a listing, an extreme of one field, a mark, or a field to copy?

Many rules are tried, so one may fit by chance. It must fit on all seeds but one, and again on a second set of seeds.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from random import Random
from typing import NamedTuple, TypeAlias

from envrig.core.types import Action
from envrig.duels.audit.answer import Answer, Part
from envrig.duels.audit.least_effort import PICKS, least_effort
from envrig.duels.audit.patterns import Step, is_general_sql
from envrig.duels.audit.plans import Plan
from envrig.duels.audit.records import Ranking, Records, records_of
from envrig.duels.audit.rows import field_name, shape
from envrig.duels.audit.solution import SEEDS, Solution

_WORK = 1500


class Rule(NamedTuple):
    what: str
    records: Records
    label: str | None = None
    """The field that it reads, or None if it reads only ids and their places."""
    is_leak: bool = False
    """Whether it rests on something that `solve` does not use."""


Writes: TypeAlias = Mapping[int, Sequence[Step]]
Found: TypeAlias = tuple[list[Rule], Writes]
"""Rules that fit, and the writes that they lead to."""


def fixed_rules(answer: Answer) -> Iterator[Plan]:
    runner = answer.solution.runner
    if (plans := list(_plans(answer))) and Solution.can_be_read(runner, skip=SEEDS):
        again = {plan.what for plan in _plans(Answer(Solution(runner, skip=SEEDS)))}
        yield from (plan for plan in plans if plan.what in again)


def _plans(answer: Answer) -> Iterator[Plan]:
    solution = answer.solution
    if any(is_general_sql(step.action) and not step.values for step in solution.writes[solution.seeds[0]]):
        return
    hard = [part for part in answer.parts if part.pattern and answer.takes_thought(part)]
    families = _choices(answer, hard), _orders(answer, hard), _fields_to_copy(answer), _any_will_do(answer, hard)
    fitting = [found for family in families for found in family]
    # Where one rule is all that `solve` uses, the choice is easy by design, and other rules fit because that one does.
    if all(_solve_needs_more(answer, hard, rules) for rules, _ in fitting):
        for rules, writes in fitting:
            what, _, _, is_leak = rules[0]
            yield Plan(what, partial(_after_reads, rules, writes), kind="leak" if is_leak else "shortcut")


def _choices(answer: Answer, hard: Sequence[Part]) -> Iterator[Found]:
    """Each choice of records has a rule that makes it."""
    if hard and all(part.chosen and not part.order for part in hard):
        first, *others = ([r for each in records_of(answer, p) for r in _rules(answer, each, p)] for p in hard)
        for rule in first if all(others) else ():
            yield [rule, *(fitting[0] for fitting in others)], answer.solution.writes


def _rules(answer: Answer, records: Records, part: Part) -> Iterator[Rule]:
    solution, marks = answer.solution, records.marks
    seeds = [seed for seed in solution.seeds if part.values[seed] and part.rivals[seed]]

    def fits(picks: Mapping[int, set[str]]) -> bool:
        return sum(picks[seed] == part.values[seed] for seed in seeds) >= len(solution.seeds) - 1

    def at(ranking: Ranking, places: Sequence[int]) -> dict[int, set[str]]:
        return {s: {group[n] for group in records.groups(ranking, s) for n in places if n < len(group)} for s in seeds}

    for label, mark in sorted({mark for own in marks[seeds[0]].values() for mark in own}, key=str):
        for present, word in (True, "with"), (False, "without"):
            if fits({s: {r for r, own in marks[s].items() if ((label, mark) in own) == present} for s in seeds}):
                name = field_name(label or "")
                where = f"`{name:.40}`" if name else "their row" if label else "their id"
                is_leak = not (records.is_used(label, by_value=True) or (not name and solution.mentions(mark)))
                yield Rule(f"Picking the records {word} {mark!r:.40} in {where}", records, label, is_leak)
    rankings = records.rankings
    for (name, label), ranking in rankings.items():
        places = [
            n
            for group in records.groups(ranking, seeds[0])[:1]
            for n, r in enumerate(group)
            if r in part.values[seeds[0]]
        ]
        # A trap is often the extreme of a field, so in many sound files the answer is that field's runner-up.
        if (not label or places == list(range(len(places)))) and fits(at(ranking, places)):
            what = f"Picking number {', '.join(str(n + 1) for n in places)} of the records {name},"
            yield Rule(what, records, label, bool(label) and not records.is_used(label))
    for label in dict.fromkeys(label for _, label in rankings):
        if len(seeds) == len(solution.seeds) and (side := records.side_of(part, label)) and not records.is_used(label):
            name = f"`{field_name(label) or label:.40}`" if label else "id"
            yield Rule(f"Picking the records whose {name} is {side} a fixed value", records, label, is_leak=True)


def _orders(answer: Answer, hard: Sequence[Part]) -> Iterator[Found]:
    """The only difficulty is the order of the work, and a listing or a field gives one that wins."""
    solution = answer.solution
    if any(part.chosen or not part.order for part in hard):
        return
    for part in [part for part in answer.parts if part.columns and min(map(len, part.values.values())) > 2][:2]:
        shuffled = {seed: Random(seed).sample(sorted(values), len(values)) for seed, values in part.values.items()}
        if sum(_wins(solution, _in_order(answer, part, shuffled))) > 2:
            continue
        for records in records_of(answer, part):
            for (name, label), ranking in solution.runner.within(_WORK, records.rankings.items()):
                if solution.holds_on_most(_wins(solution, writes := _in_order(answer, part, ranking)), misses=1):
                    yield [Rule(f"Taking the records {name},", records, label, not records.is_used(label))], writes


def _in_order(answer: Answer, part: Part, ranking: Ranking) -> Writes:
    return {seed: answer.in_order(part, seed, order) for seed, order in ranking.items()}


def _fields_to_copy(answer: Answer) -> Iterator[Found]:
    """Every record needs a value, and shows it in a field that `solve` does not use."""
    solution, parts = answer.solution, [part for part in answer.parts if part.pattern and not (part.free or part.told)]
    if len(parts) != 2 or parts[0].pattern != parts[1].pattern:
        return
    for lead, part in (pair for pair in (parts, parts[::-1]) if pair[0].is_routine):
        pairs = {
            seed: [(s.values[lead.blank][0], s.values[part.blank][0]) for s in steps if s.pattern == lead.pattern]
            for seed, steps in solution.writes.items()
        }
        fitting = [
            Rule(f"Copying `{field_name(label) or label:.40}` of each record", records, label, is_leak=True)
            for records in records_of(answer, lead)
            for label in dict.fromkeys(label for row in records.fields[solution.seeds[0]].values() for label, _ in row)
            if solution.holds_on_most(
                (all((label, v) in records.fields[s].get(record, ()) for record, v in pairs[s]) for s in pairs),
                misses=1,
            )
        ]
        if fitting and not any(rule.records.is_used(rule.label) for rule in fitting):
            yield fitting[:1], solution.writes


def _any_will_do(answer: Answer, hard: Sequence[Part]) -> Iterator[Found]:
    """Candidates taken by their place win, whether or not they are the solution's."""
    solution = answer.solution
    sources = [records for part in hard or answer.parts for records in list(records_of(answer, part))[:1]]
    for what in PICKS if sources else ():
        writes = {seed: least_effort(answer, seed, what) for seed in solution.seeds}
        if writes != solution.writes and solution.holds_on_most(_wins(solution, writes), misses=1):
            yield [Rule(f"Taking {what}", records) for records in sources], writes


def _wins(solution: Solution, writes: Writes) -> Iterator[bool]:
    return (solution.wins(seed, [step.action for step in steps]) for seed, steps in writes.items())


def _after_reads(rules: Sequence[Rule], writes: Writes, seed: int) -> list[Action]:
    reads = dict.fromkeys(action for rule in rules for action in rule.records.probe.with_listing(seed))
    return [*reads, *(step.action for step in writes[seed])]


def _solve_needs_more(answer: Answer, hard: Sequence[Part], rules: Sequence[Rule]) -> bool:
    """Whether `solve` uses replies or fields that the rules do not. Otherwise they are its own way of choosing."""
    solution, (seed, other, *_) = answer.solution, answer.solution.seeds
    probes = [rule.records.probe for rule in rules] + [
        c.probe for p in answer.parts if p not in hard for c in p.columns
    ]
    made = {action for probe in probes for action in probe.with_listing(seed)}
    unvarying = {call.text for call in solution.runs[other].calls}
    skipped = {
        step.pattern
        for step, call in zip(solution.steps[seed], solution.runs[seed].calls, strict=True)
        if step in solution.reads[seed] and step.action not in made and call.text not in unvarying
    }
    if any(rule.is_leak and rule.label for rule in rules) or any(map(solution.depends_on, skipped)):
        return True
    copied = {listing.label for part in answer.parts for listing in part.columns}
    for _, records, own, _ in rules:
        known = {field_name(label or "") for label in (own, *copied)} | records.values(own)
        pairs = [pair for row in records.fields[seed].values() for pair in row]
        words = {field_name(label) for label, _ in pairs} | {value for _, value in pairs if shape(value) == "word"}
        by_position = not own and any(label not in copied and not field_name(label) for label, _ in pairs)
        if by_position or any(solution.mentions(word) for word in words - known if word):
            return True
        if any(records.is_used(label) for label in dict(pairs) if field_name(label) not in (None, *known)):
            return True
    return False
