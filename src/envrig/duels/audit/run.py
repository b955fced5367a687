"""The audit of one file: each check in turn."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TypeAlias

from envrig.core.errors import EpisodeError
from envrig.duels.audit.answer import Answer
from envrig.duels.audit.blind import idle, odd_calls, random_play, repeated_calls
from envrig.duels.audit.crashes import explained, finding_of, is_limit
from envrig.duels.audit.findings import Audit, Finding
from envrig.duels.audit.hints import hint_leak
from envrig.duels.audit.leaks import leaks
from envrig.duels.audit.near_misses import near_misses
from envrig.duels.audit.repeatable import repeatable
from envrig.duels.audit.runner import MAX_SECONDS, Crashed, ProbeRunner, TooSlow
from envrig.duels.audit.secrets import secrets
from envrig.duels.audit.shortcuts import shortcuts
from envrig.duels.audit.solution import Solution
from envrig.duels.audit.solvable import solvable
from envrig.duels.audit.weak_tests import weak_tests
from envrig.envs.authored import Program, ProgramError
from envrig.envs.authored.engines import Engine, default_engine

Check: TypeAlias = Callable[[ProbeRunner], Iterator[Finding]]
_SPEED_UP = "Shorten its loops and its queries."


def shortcuts_and_leaks(runner: ProbeRunner) -> Iterator[Finding]:
    if Solution.can_be_read(runner):
        answer = Answer(Solution(runner))
        found = [*leaks(answer), *shortcuts(answer)]
        yield from {finding.kind: finding for finding in reversed(found)}.values()


PLAYABLE: tuple[Check, ...] = (solvable, idle, random_play, repeatable, odd_calls, repeated_calls, secrets)
"""The checks that a file must pass to be served as an environment."""
EVERY_CHECK = (*PLAYABLE, near_misses, shortcuts_and_leaks, hint_leak, weak_tests)
_POINTLESS_AFTER = {"trivial": (random_play, weak_tests), "nondeterministic": (near_misses, shortcuts_and_leaks)}


class _Incomplete(Exception):
    """Carries an audit past the cache, since another try may do better."""

    def __init__(self, audit: Audit) -> None:
        self.audit = audit


def audit_source(text: str, name: str, engine: Engine | None = None, checks: tuple[Check, ...] = EVERY_CHECK) -> Audit:
    """Whatever the text, the answer is an `Audit`. The same text is audited once in a process."""
    try:
        audit = _audited(text, engine or default_engine(), checks)
    except _Incomplete as incomplete:
        audit = incomplete.audit
    return replace(audit, name=name, program=audit.program and replace(audit.program, name=name))


@lru_cache(maxsize=256)
def _audited(text: str, engine: Engine, checks: tuple[Check, ...]) -> Audit:
    try:
        runner = ProbeRunner(Program.of(text, "", engine))
    except ProgramError as error:
        return Audit("", (finding_of(error, text, engine),))
    except Exception as error:
        raise _Incomplete(Audit("", (_own_failure("Loading the file", error),))) from None
    found = list(findings(runner, checks))
    faults = tuple(finding for finding in found if finding.is_fault)
    warnings = tuple(finding for finding in found if not finding.is_fault)
    audit = Audit("", faults, warnings, runner.program, len(runner.solved), runner.random_rate)
    if any(fault.kind == "audit_failed" for fault in faults):
        raise _Incomplete(audit)
    return audit


def findings(runner: ProbeRunner, checks: tuple[Check, ...] = EVERY_CHECK) -> Iterator[Finding]:
    """Faults and warnings as they are found. What Monty lacks ends the audit, since it would cause further faults."""
    refused = False
    try:
        for finding in _checked(runner, checks):
            refused |= finding.is_fault
            yield finding
            if finding.kind == "unsupported":
                return
        if runner.short_of_time and not refused:
            yield Finding("partly_audited", f"The file's code is slow, so the checks were cut short. {_SPEED_UP}")
    except TooSlow:
        if not refused:
            yield Finding("crash", f"The file's code is too slow to be audited in {MAX_SECONDS:g} s. {_SPEED_UP}")


def _checked(runner: ProbeRunner, checks: tuple[Check, ...]) -> Iterator[Finding]:
    """A crash ends its check. The others still run, so that an author learns of all faults in one round."""
    crashed_at: set[int] = set()
    kinds: set[str] = set()
    for check in checks:
        if any(check in _POINTLESS_AFTER.get(kind, ()) for kind in kinds):
            continue
        try:
            try:
                for finding in check(runner):
                    kinds.add(finding.kind)
                    yield finding
            except Crashed as crash:
                if crash.error.number not in crashed_at:
                    yield explained(runner, crash)
                crashed_at.add(crash.error.number)
                if is_limit(crash.error):
                    return
        except TooSlow:
            raise
        except Exception as error:
            failure = _own_failure(f"The check `{check.__name__}`", error)
            # A bug in a later check would recur on every try, and so would keep a sound file out for good.
            decisive = check == solvable or isinstance(error, EpisodeError | OSError)
            yield failure if decisive else replace(failure, kind="partly_audited")


def _own_failure(what: str, error: Exception) -> Finding:
    message = f"{what} failed inside envrig, which is no fault of the file: {type(error).__name__}: {error!s:.300}"
    return Finding("audit_failed", message)
