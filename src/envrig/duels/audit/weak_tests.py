"""Do the tests notice when the solution is made wrong?"""

import ast
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from envrig.certify.shown import IS_SQL
from envrig.core.schema import misfit
from envrig.core.types import Action
from envrig.duels.audit.bench import Bench, Run, changed, restless
from envrig.duels.audit.findings import Finding, told
from envrig.duels.audit.literals import literals
from envrig.envs.authored.values import look_alikes, passed, records, rewritten
from envrig.envs.authored.world import clipped
from envrig.sandbox.source import parse

_WORK = 1000
_SEEDS = 3
_LOOK_ALIKES = 3
_MOST_WARNINGS = 3
_READS = re.compile(r"(?i)(get|list|show|read|view|status|search|find|help|check|inspect|describe|cat|ls|select)")
_ONCE = re.compile(r"(?i)\b(once|twice|double)\b")
_NO_MORE = re.compile(r"(?i)\b(only|others?|else|the rest|untouched|alone|unchanged|intact)\b")
_LAST_KEY = re.compile(r"\['([A-Za-z]{4,})'\]$")
_WHERE = re.compile(r"(?is)\swhere\s")


class _Mutant(NamedTuple):
    what: str
    actions: list[Action]
    family: tuple[str, str]


def weak_tests(bench: Bench) -> Iterator[Finding]:
    yield from _toothless(bench)
    yield from list(islice(_survivors(bench), _MOST_WARNINGS)) or islice(_unguarded(bench), 1)


def _toothless(bench: Bench) -> Iterator[Finding]:
    for node in parse(bench.program.source).body:
        if isinstance(node, ast.FunctionDef) and node.name in bench.program.tests:
            inner = list(ast.walk(node))
            checks = [n.test for n in inner if isinstance(n, ast.Assert)]
            checks += [n.value for n in inner if isinstance(n, ast.Return | ast.Expr) and n.value]
            can_fail = any(
                not (isinstance(n, ast.Tuple) or getattr(n, "value", None) is True) for n in checks if not _is_doc(n)
            )
            if not can_fail and not any(isinstance(n, ast.Raise) for n in inner):
                yield Finding("weak_tests", f"{node.name} (line {node.lineno}) asserts nothing that can be false.")


def _is_doc(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _survivors(bench: Bench) -> Iterator[Finding]:
    """Changes to the solution that leave the world otherwise, and pass all the same."""
    reported = set()
    for run in bench.wins[:_SEEDS]:
        pictures = bench.pictures(run.seed, run.actions)
        noise = restless(pictures)
        writes = [n for n in range(len(run.calls)) if set(changed(pictures[n], pictures[n + 1])) - noise]
        for what, actions, family in bench.within(_WORK // _SEEDS, _mutants(bench, run, writes)):
            fits = len(actions) <= bench.program.max_steps and not any(misfit(a, bench.program.tools) for a in actions)
            if family in reported or not fits or (played := bench.replay(run.seed, actions)).failed:
                continue
            with bench.playing(run.seed, actions) as play:
                differences = [place for place in changed(pictures[-1], play.world.picture()) if place not in noise]
            if differences:
                reported.add(family)
                message = f"Every test still passes when {what}, although {differences[0]:.80} ends up different."
                yield told("weak_tests", f"{message} Test that part of the goal.", run.seed, played.calls)


def _unguarded(bench: Bench) -> Iterator[Finding]:
    """A part of the state that the goal names and no test reads, and a last call that changes it."""
    program = bench.program
    read = {str(node.value) for node in literals(program, *program.tests)}
    for run in [run for run in bench.wins[:_SEEDS] if len(run.calls) < program.max_steps]:
        with bench.playing(run.seed, run.actions) as play:
            solved = play.world.picture()
        keys = {place: key[1] for place in solved if (key := _LAST_KEY.search(place)) and key[1] not in read}
        named = {place for place, key in keys.items() if re.search(rf"(?i)\b{key}", program.goal)}
        known = dict.fromkeys(a for other in [run, *bench.guessed] if other.seed == run.seed for a in other.actions)
        for extra in bench.within(_WORK // _SEEDS, known if named else ()):
            with bench.playing(run.seed, [*run.actions, extra]) as play:
                spoilt = [place for place in changed(solved, play.world.picture()) if place in named]
                if spoilt and not play.world.judge():
                    message = (
                        f"GOAL speaks of {spoilt[0]:.80}, but no test reads it: all pass after a last call changes it."
                    )
                    yield told("weak_tests", message, run.seed, play.calls)


def _mutants(bench: Bench, run: Run, writes: list[int]) -> Iterator[_Mutant]:
    actions, goal = run.actions, bench.program.goal
    writes = [
        n for n in writes if not _READS.match(" ".join(passed(actions[n])) if _is_sql(actions[n]) else actions[n].tool)
    ]
    named = {n: f"call {n + 1} of solve, {clipped(str(actions[n]), 120)}," for n in writes}
    for n in writes:
        yield _Mutant(f"{named[n]} is left out", actions[:n] + actions[n + 1 :], ("less", actions[n].tool))
    for n in writes:
        tool, before, after = actions[n].tool, actions[:n], actions[n + 1 :]
        if _ONCE.search(goal):
            yield _Mutant(f"{named[n]} is made twice", [*before, actions[n], actions[n], *after], ("twice", tool))
        if _is_sql(actions[n]):
            wide = rewritten(actions[n], _without_where)
            if wide != actions[n]:
                yield _Mutant(f"{named[n]} loses its WHERE", [*before, wide, *after], ("more", tool))
            continue
        others = (a for a in look_alikes(actions[n], records(c.text[:4000] for c in run.calls[:n])) if a not in actions)
        for other in islice(others, _LOOK_ALIKES):
            call = clipped(str(other), 120)
            yield _Mutant(f"{named[n]} becomes {call}", [*before, other, *after], ("less", tool))
            if _NO_MORE.search(goal):
                yield _Mutant(f"{call} is made as well", [*before, other, actions[n], *after], ("more", tool))


def _is_sql(action: Action) -> bool:
    return any(IS_SQL.match(text) for text in passed(action))


def _without_where(statement: str) -> str:
    """Up to its first WHERE outside all brackets."""
    for found in islice(_WHERE.finditer(statement), 20):
        if (start := statement[: found.start()]).count("(") == start.count(")"):
            return start
    return statement
