"""Do the tests notice when the solution is made wrong?"""

import ast
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from envrig.core.schema import misfit
from envrig.core.types import Action
from envrig.duels.audit.findings import Finding, with_replay
from envrig.duels.audit.literals import literals
from envrig.duels.audit.patterns import is_sql, without_where
from envrig.duels.audit.runner import ProbeRunner, Run, always_changed, changed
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


class _Mutant(NamedTuple):
    what: str
    actions: list[Action]
    family: tuple[str, str]


def weak_tests(runner: ProbeRunner) -> Iterator[Finding]:
    yield from _cannot_fail(runner)
    yield from list(islice(_survivors(runner), _MOST_WARNINGS)) or islice(_untested_state(runner), 1)


def _cannot_fail(runner: ProbeRunner) -> Iterator[Finding]:
    for node in parse(runner.program.source).body:
        if isinstance(node, ast.FunctionDef) and node.name in runner.program.tests:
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


def _survivors(runner: ProbeRunner) -> Iterator[Finding]:
    """Changes to the solution that leave the world otherwise, and pass all the same."""
    reported = set()
    for run in runner.wins[:_SEEDS]:
        states = runner.states(run.seed, run.actions)
        noise = always_changed(states)
        writes = [n for n in range(len(run.calls)) if set(changed(states[n], states[n + 1])) - noise]
        for what, actions, family in runner.within(_WORK // _SEEDS, _mutants(runner, run, writes)):
            fits = len(actions) <= runner.program.max_steps and not any(
                misfit(a, runner.program.tools) for a in actions
            )
            if family in reported or not fits or (played := runner.replay(run.seed, actions)).failed:
                continue
            with runner.playing(run.seed, actions) as play:
                differences = [place for place in changed(states[-1], play.world.contents()) if place not in noise]
            if differences:
                reported.add(family)
                message = f"Every test still passes when {what}, although {differences[0]:.80} ends up different."
                yield with_replay("weak_tests", f"{message} Test that part of the goal.", run.seed, played.calls)


def _untested_state(runner: ProbeRunner) -> Iterator[Finding]:
    """A part of the state that the goal names and no test reads, and a last call that changes it."""
    program = runner.program
    read = {str(node.value) for node in literals(program, *program.tests)}
    for run in [run for run in runner.wins[:_SEEDS] if len(run.calls) < program.max_steps]:
        with runner.playing(run.seed, run.actions) as play:
            solved = play.world.contents()
        keys = {place: key[1] for place in solved if (key := _LAST_KEY.search(place)) and key[1] not in read}
        named = {place for place, key in keys.items() if re.search(rf"(?i)\b{key}", program.goal)}
        known = dict.fromkeys(
            a for other in [run, *runner.random_runs] if other.seed == run.seed for a in other.actions
        )
        for extra in runner.within(_WORK // _SEEDS, known if named else ()):
            with runner.playing(run.seed, [*run.actions, extra]) as play:
                spoilt = [place for place in changed(solved, play.world.contents()) if place in named]
                if spoilt and not play.world.judge():
                    message = (
                        f"GOAL speaks of {spoilt[0]:.80}, but no test reads it: all pass after a last call changes it."
                    )
                    yield with_replay("weak_tests", message, run.seed, play.calls)


def _mutants(runner: ProbeRunner, run: Run, writes: list[int]) -> Iterator[_Mutant]:
    actions, goal = run.actions, runner.program.goal
    writes = [
        n for n in writes if not _READS.match(" ".join(passed(actions[n])) if is_sql(actions[n]) else actions[n].tool)
    ]
    named = {n: f"call {n + 1} of solve, {clipped(str(actions[n]), 120)}," for n in writes}
    for n in writes:
        yield _Mutant(f"{named[n]} is left out", actions[:n] + actions[n + 1 :], ("less", actions[n].tool))
    for n in writes:
        tool, before, after = actions[n].tool, actions[:n], actions[n + 1 :]
        if _ONCE.search(goal):
            yield _Mutant(f"{named[n]} is made twice", [*before, actions[n], actions[n], *after], ("twice", tool))
        if is_sql(actions[n]):
            wide = rewritten(actions[n], without_where)
            if wide != actions[n]:
                yield _Mutant(f"{named[n]} loses its WHERE", [*before, wide, *after], ("more", tool))
            continue
        others = (a for a in look_alikes(actions[n], records(c.text[:4000] for c in run.calls[:n])) if a not in actions)
        for other in islice(others, _LOOK_ALIKES):
            call = clipped(str(other), 120)
            yield _Mutant(f"{named[n]} becomes {call}", [*before, other, *after], ("less", tool))
            if _NO_MORE.search(goal):
                yield _Mutant(f"{call} is made as well", [*before, other, actions[n], *after], ("more", tool))
