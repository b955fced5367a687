"""The audit of one file: each check in turn."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from envrig.duels.audit.blind import idle, odd_calls, random_play, repeated_calls
from envrig.duels.audit.crashes import explained, is_limit, with_advice
from envrig.duels.audit.findings import Audit, Finding
from envrig.duels.audit.hints import hint_leak
from envrig.duels.audit.repeatable import repeatable
from envrig.duels.audit.runner import MAX_SECONDS, Crashed, ProbeRunner, TooSlow
from envrig.duels.audit.secrets import secrets
from envrig.duels.audit.solvable import solvable
from envrig.duels.audit.weak_tests import weak_tests
from envrig.envs.authored import Program, ProgramError

_CHECKS = (solvable, idle, random_play, repeatable, odd_calls, repeated_calls, secrets, hint_leak, weak_tests)
_SPEED_UP = "Shorten its loops and its queries."


def audit_source(text: str, name: str) -> Audit:
    """Whatever the text, the answer is an `Audit`. The same text is audited once in a process."""
    audit = _audited(text)
    return replace(audit, name=name, program=audit.program and replace(audit.program, name=name))


@lru_cache(maxsize=256)
def _audited(text: str) -> Audit:
    try:
        program = Program.of(text, "")
    except ProgramError as error:
        return Audit("", (Finding("invalid", with_advice(error, text)),))
    runner = ProbeRunner(program)
    found = list(findings(runner))
    faults = tuple(finding for finding in found if finding.is_fault)
    warnings = tuple(finding for finding in found if not finding.is_fault)
    return Audit("", faults, warnings, program, len(runner.solved), runner.random_rate)


def findings(runner: ProbeRunner) -> Iterator[Finding]:
    """Faults and warnings as they are found."""
    refused = False
    try:
        for finding in _checked(runner):
            refused |= finding.is_fault
            yield finding
        if runner.short_of_time and not refused:
            yield Finding("partly_audited", f"The file's code is slow, so the checks were cut short. {_SPEED_UP}")
    except TooSlow:
        if not refused:
            yield Finding("crash", f"The file's code is too slow to be audited in {MAX_SECONDS:g} s. {_SPEED_UP}")


def _checked(runner: ProbeRunner) -> Iterator[Finding]:
    """A crash ends its check. The others still run, so that an author learns of all faults in one round."""
    crashed_at: set[int] = set()
    trivial = False
    for check in _CHECKS:
        if trivial and check in (random_play, weak_tests):
            continue
        try:
            for finding in check(runner):
                trivial |= finding.kind == "trivial"
                yield finding
        except Crashed as crash:
            if crash.error.number not in crashed_at:
                yield explained(runner, crash)
            crashed_at.add(crash.error.number)
            if is_limit(crash.error):
                return
