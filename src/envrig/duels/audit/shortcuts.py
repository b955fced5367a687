"""Can a solver win without finding out what the author's solution had to?

The plans here ignore what the replies say, as "make this call about every record" does.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle, islice, product
from random import Random
from typing import TypeAlias

from envrig.core.types import Action
from envrig.duels.audit.answer import Answer, Column, Part, is_lookup
from envrig.duels.audit.feedback import trial_and_error
from envrig.duels.audit.findings import Finding
from envrig.duels.audit.patterns import Pattern, Step, is_general_sql, is_sql, without_where
from envrig.duels.audit.plans import Plan, winning
from envrig.duels.audit.probes import Probe
from envrig.duels.audit.rows import NUMBER, column, normal, shape
from envrig.duels.audit.rules import fixed_rules
from envrig.duels.audit.tampering import tampering
from envrig.envs.authored.values import passed, rewritten, values_in
from envrig.envs.authored.world import clipped

_MOST_FILLINGS = 12
Filler: TypeAlias = Callable[[int, str], str]
"""Gives a blank's value, from the seed and the record."""
Expansion: TypeAlias = Callable[[int], tuple[Sequence[Action], Sequence[Action]]]
"""Gives the reads and the writes that replace one pattern of the solution, from the seed."""


def shortcuts(answer: Answer) -> Iterator[Finding]:
    """The first plan that wins. One that reads the answer off a reply is reported as a leak."""
    blind = _same_calls, _last_step_alone, _every_record, _whole_tables, _other_tools, _one_reply
    families = (*blind, trial_and_error, tampering, fixed_rules)
    return islice((found for family in families for found in winning(answer.solution, family(answer))), 1)


def _same_calls(answer: Answer) -> Iterator[Plan]:
    solution = answer.solution
    first = [step.action for step in solution.writes[solution.seeds[0]]]
    if first and all(map(_names_its_records, solution.writes[solution.seeds[0]])):
        reads = dict.fromkeys(step.pattern for steps in solution.reads.values() for step in steps)
        yield Plan(
            "Making the same calls on every seed", lambda _: first, lambda _: any(map(solution.depends_on, reads))
        )


def _names_its_records(step: Step) -> bool:
    """False for SQL that finds its own rows, which may well be the same on every seed."""
    if not is_sql(step.action):
        return True
    plain = not any(re.search(r"(?i)\b(select|case|and|or)\b|[<>]", text) for text in passed(step.action))
    return plain and any(shape(value) != "word" for values in step.values for value in values)


def _last_step_alone(answer: Answer) -> Iterator[Plan]:
    """The tests need only a routine call or two, such as closing the ticket, and none of the work before."""
    solution = answer.solution
    writes = solution.writes[solution.seeds[0]]
    untested = [step for step in solution.reads[solution.seeds[0]] if step.pattern in solution.acting and step.values]
    if untested and 0 < len(writes) <= 2 and all(map(answer.is_routine, writes)):

        def actions(seed: int) -> list[Action]:
            reads = [step.action for step in solution.reads[seed] if not step.values]
            return [*dict.fromkeys(reads), *(step.action for step in solution.writes[seed])]

        yield Plan(f"Leaving out calls such as {clipped(str(untested[0].action), 120)}", actions)


def _every_record(answer: Answer) -> Iterator[Plan]:
    """The solution's own writes, about every record of a listing, or with a value that is large or zero."""
    solution = answer.solution
    writes = [step for steps in solution.writes.values() for step in steps if not is_sql(step.action)]
    patterns = list(dict.fromkeys(step.pattern for step in writes if step.pattern.blanks))[:6]
    options = {pattern: list(islice(_expansions(answer, pattern), _MOST_FILLINGS)) for pattern in patterns}
    plans = [{pattern: expansion} for pattern in patterns for expansion in options[pattern]]
    if len(patterns) > 1:
        combined = islice(product(*options.values()), 2 * _MOST_FILLINGS)
        plans += [dict(zip(patterns, expansions, strict=True)) for expansions in combined]
    for plan in plans:
        yield Plan(
            "Acting on every record alike", partial(_expanded, answer, plan), partial(_differs_in_work, answer, plan)
        )


def _expansions(answer: Answer, pattern: Pattern) -> Iterator[Expansion]:
    parts = [part for part in answer.parts if part.pattern == pattern]
    if len(parts) < pattern.blanks:
        return
    for lead in parts:
        listings: dict[str, Column] = {}
        for listing in sorted(lead.columns, key=is_lookup):
            if not answer.is_exact(listing, lead):
                listings.setdefault(str(listing.values), listing)
        for listing in list(listings.values())[:2]:
            fillers = [[_itself] if part == lead else _fillers(answer, part, lead, listing) for part in parts]
            for chosen in islice(product(*fillers), _MOST_FILLINGS // 2):
                for together in [True] * pattern.takes_several(lead.blank) + [False]:
                    expansion = partial(_about_all, pattern, listing, lead.blank, chosen, together)
                    yield partial(_repeated, expansion, answer.solution.program.max_steps) if lead.order else expansion
    if not any(part.chosen for part in parts):
        for chosen in islice(product(*(_fillers(answer, part) for part in parts)), _MOST_FILLINGS // 2):
            yield partial(_once, pattern, chosen)


def _repeated(expansion: Expansion, steps: int, seed: int) -> tuple[Sequence[Action], list[Action]]:
    """Round after round, for work that must be done in order. Two steps are left for the writes around it."""
    reads, writes = expansion(seed)
    return reads, list(islice(cycle(writes), max(steps - len(reads) - 2, len(writes))))


def _itself(_seed: int, record: str) -> str:
    return record


def _once(pattern: Pattern, fillers: Sequence[Filler], seed: int) -> tuple[list[Action], list[Action]]:
    action = pattern.filled([[fill(seed, "")] for fill in fillers])
    return [], [action] if action else []


def _about_all(
    pattern: Pattern, listing: Column, lead: int, fillers: Sequence[Filler], together: bool, seed: int
) -> tuple[Sequence[Action], list[Action]]:
    # Shuffled, since a win that rests on the listing's order is for `fixed_rules` to report.
    records = Random(seed).sample(listing.values[seed], len(listing.values[seed]))
    batches = [records] if together and records else [[record] for record in records]
    calls = (
        pattern.filled([batch if n == lead else [fill(seed, batch[0])] for n, fill in enumerate(fillers)])
        for batch in batches
    )
    return listing.probe.with_listing(seed), list(filter(None, calls))


def _fillers(answer: Answer, part: Part, lead: Part | None = None, listing: Column | None = None) -> list[Filler]:
    """Ways to fill a blank without thought: from the record's own row, or always with the same value."""
    used = sorted({value for values in part.values.values() for value in values})
    if part.told:
        return [lambda seed, _record: min(part.values[seed])]
    fillers: list[Filler] = []
    if lead and listing:

        def from_row(label: str, seed: int, record: str) -> str:
            rows = [row for row in answer.explorer.rows(listing.probe, seed) if (listing.label, record) in row]
            return next(iter(column(rows[::-1], label)), "1")

        seed = next(seed for seed in part.values if part.values[seed])
        own = [row for row in answer.explorer.rows(listing.probe, seed) if lead.values[seed] & set(dict(row).values())]
        labels = dict.fromkeys(label for row in own for label, value in row if value in part.values[seed])
        fillers += [partial(from_row, label) for label in list(labels)[:1]]
    if all(map(NUMBER.fullmatch, used)):
        numbers = sorted(used, key=float)
        constants = [numbers[-1], normal(round(abs(float(numbers[-1])) * 10)), "0", numbers[0]]
    else:
        constants = used[:1]
        fillers += [lambda _seed, record: f"note-{record}"] * part.free
    return fillers + [partial(_constant, value) for value in dict.fromkeys(constants)]


def _constant(value: str, _seed: int, _record: str) -> str:
    return value


def _expanded(answer: Answer, plan: dict[Pattern, Expansion], seed: int) -> list[Action]:
    """The solution's routine writes stay in their place, and each pattern of the plan is expanded at its own."""
    reads: list[Action] = []
    writes: list[Action] = []
    left = dict(plan)
    for step in answer.solution.writes[seed]:
        if expansion := left.pop(step.pattern, None):
            listing, calls = expansion(seed)
            reads, writes = [*reads, *listing], [*writes, *calls]
        elif step.pattern not in plan and answer.is_routine(step):
            writes.append(step.action)
    return [*dict.fromkeys(reads), *writes]


def _differs_in_work(answer: Answer, plan: dict[Pattern, Expansion], seed: int) -> bool:
    """Whether it passes a value that the solution passed over, or lacks one that the solution chose or computed."""
    for part in answer.work:
        if part.told and part.pattern not in plan:
            continue
        calls = plan[part.pattern](seed)[1] if part.pattern in plan else []
        texts = [text for action in calls for text in passed(action)]
        given = {normal(value) for text in texts for value in (text, *values_in(text))}
        if part.pattern and (part.order or given & part.rivals[seed] or not part.values[seed] <= given):
            return True
    return False


def _whole_tables(answer: Answer) -> Iterator[Plan]:
    """SQL without a WHERE: emptying tables, and setting a column to one value."""
    solution = answer.solution
    if not solution.sql_patterns:
        return
    first = solution.seeds[0]
    before, after = answer.tables[first]
    tables = {name: table for name, table in before.items() if table.rows and not name.startswith("sqlite_")}
    written = [step.action for step in solution.writes[first] if is_sql(step.action)]
    widened = [a for a in dict.fromkeys(rewritten(a, without_where) for a in written) if not is_general_sql(a)]
    tool, argument = next(((t, a) for t, a in solution.sql_patterns if any(w.tool == t for w in written)), ("", ""))
    touched = [name for name in tables if after.get(name) != before[name]]
    emptied = [*([name] for name in tables), touched, touched[::-1], list(tables), list(tables)[::-1]]
    scripts = [[f"delete from {name}" for name in names] for names in emptied]
    for name in dict.fromkeys([*touched, *tables]):
        new = set(after[name].rows or ()) - set(tables[name].rows or ()) if name in after else set()
        for n, label in list(enumerate(tables[name].columns))[1:]:
            values = sorted({_sql_literal(row[n]) for row in new if n < len(row)})[:2]
            scripts += [[f"update {name} set {label} = {value}"] for value in [*values, "0", "null", "999999"]]
    last = [step.action for step in solution.writes[first][-1:] if not (step.pattern.blanks or is_sql(step.action))]
    plans = [widened, *([action] for action in widened), *([Action(tool, {argument: s}) for s in x] for x in scripts)]
    for plan in filter(None, plans):
        actions = [*plan, *last]

        def differs(seed: int, actions: list[Action] = actions) -> bool:
            ours, theirs = solution.tables(seed, actions), answer.tables[seed][1]
            return any(set(ours[n].rows or ()) != set(theirs[n].rows or ()) for n in ours.keys() & theirs.keys())

        yield Plan("Changing or emptying whole tables", partial(_always, actions), differs)


def _sql_literal(value: object) -> str:
    return (
        normal(value) if value is None or isinstance(value, int | float) else "'" + str(value).replace("'", "''") + "'"
    )


def _always(actions: Sequence[Action], _seed: int) -> Sequence[Action]:
    return actions


def _other_tools(answer: Answer) -> Iterator[Plan]:
    """Calls that the solution does not make, such as a purge, a forced close, or deleting the records to repair."""
    solution = answer.solution
    if not answer.work:
        return
    own = {step.pattern for steps in solution.writes.values() for step in steps}
    fixed = [probe for probe in answer.explorer.probes if probe.origin == "explored"]
    for which, probe in [*(("every", probe) for probe in fixed), *answer.probes_of_records]:
        if which == "wrong" or probe.pattern in own:
            continue
        for finish in False, True:
            actions = partial(_finished, answer, probe, finish)
            if which == "every":
                yield Plan(
                    "Acting on every record alike" if probe.about else "A call that solve does not make", actions
                )
            else:
                yield Plan("Deleting the records that solve repairs", actions, partial(_deletes, answer, probe))


def _finished(answer: Answer, probe: Probe, finish: bool, seed: int) -> list[Action]:
    """The probe, and with `finish` the solution's last write too if that takes no knowledge."""
    listing = probe.after.with_listing(seed) if probe.after else ()
    last = [s.action for s in answer.solution.writes[seed][1:][-1:] if answer.is_routine(s)]
    return [*listing, *Random(seed).sample(probe.actions[seed], len(probe.actions[seed])), *last * finish]


def _deletes(answer: Answer, probe: Probe, seed: int) -> bool:
    """Whether it removes records that the solution keeps, where the goal speaks of no removal."""
    solution = answer.solution
    if not probe.actions[seed]:
        return False
    named = re.findall(r"[a-z]{4,}", f"{probe.actions[seed][0].tool} {passed(probe.actions[seed][0])[0]}".lower())[:1]
    if re.search(
        rf"(?i)\b({'|'.join(['delet', 'remov', 'purg', *(word[:5] for word in named)])})", solution.program.goal
    ):
        return False
    start, ours = solution.end_state(seed, []), solution.end_state(seed, probe.actions[seed])
    return bool((start.keys() & solution.end_state(seed, solution.runs[seed].actions).keys()) - ours.keys())


def _one_reply(answer: Answer) -> Iterator[Plan]:
    """One listing holds just the right ids, so the checks that the solution goes on to make never matter."""
    solution = answer.solution
    if len(answer.work) != 1 or not (pattern := (part := answer.work[0]).pattern) or pattern.blanks > 1:
        return
    first = solution.seeds[0]
    before = solution.steps[first][: solution.steps[first].index(solution.writes[first][0])]
    others = {step.pattern for steps in solution.writes.values() for step in steps} - {pattern}
    for listing in part.columns if len(others) <= 1 and not any(other.blanks for other in others) else ():
        exact = solution.holds_on_most(set(listing.values[seed]) == part.values[seed] for seed in solution.seeds)
        skipped = {step.pattern for step in before if step.action not in listing.probe.actions[first]}
        if exact and listing.probe.origin == "listing" and len(part.values[first]) > 1:
            for together in [True] * pattern.takes_several(0) + [False]:
                plan: dict[Pattern, Expansion] = {
                    pattern: partial(_about_all, pattern, listing, 0, [_itself], together)
                }
                skips = partial(_depends_on_any, answer, skipped)
                yield Plan("Copying the ids from one reply", partial(_expanded, answer, plan), skips)


def _depends_on_any(answer: Answer, patterns: set[Pattern], _seed: int) -> bool:
    return any(map(answer.solution.depends_on, patterns))
