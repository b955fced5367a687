"""Errors of the file's code, each with the shortest replay found and a way to repair it."""

import re
from collections.abc import Sequence
from contextlib import suppress

from envrig.duels.audit.findings import Finding, with_replay
from envrig.duels.audit.runner import Crashed, ProbeRunner, TooSlow
from envrig.duels.audit.unsupported import is_unsupported
from envrig.envs.authored.engines import Engine
from envrig.envs.authored.faults import ProgramError
from envrig.envs.authored.world import Call
from envrig.harness.code.advice import advice
from envrig.sandbox.source import line_of

_SHORTENING = 500
_ADVICE = (
    (r"No module named '(sqlite3|sql)'", "Remove the import: sql(query, params) is predefined."),
    (r"No module named 'zoneinfo'", "Use datetime.timezone with fixed offsets."),
    (r"No module named '(uuid|secrets)'", "Draw ids from rng in setup."),
    (r"name 'state' is not defined", "Only tools and tests get `state`; solve has nothing but what call() returns."),
    (r"name 'rng' is not defined", "Only setup gets `rng`: draw there, and keep the values in the state."),
    (r"name 'call' is not defined", "Only solve gets `call`."),
    (r"cannot suspend", "call() and sql() cannot run inside key=, map() or filter(). Get the values in a loop."),
    (r"one statement at a time", "Give each statement its own sql() call."),
    (r"'list' object has no attribute 'fetch", "sql() returns the rows, as a list of tuples."),
    (r"tuple indices must be", "A row of sql() is a tuple: index it by position."),
    (r"'NoneType' object.*\n.*\bstate\b", "See that setup returns the state."),
)
_ON_MONTY = "This is a gap in Monty. Where bubblewrap is installed, files run in CPython."
_FOR_CONTRACTS = re.compile(r"\b(ctx|obs|Block|Action)\b")


def finding_of(
    error: ProgramError,
    source: str,
    engine: Engine,
    seed: int | None = None,
    calls: Sequence[Call] = (),
    lead: str = "",
) -> Finding:
    """The error as a finding, which is `unsupported` if it comes from what Monty lacks."""
    message = lead + with_advice(error, source, engine)
    if engine == "monty" and is_unsupported(error, source):
        return Finding("unsupported", f"{message} {_ON_MONTY}", seed)
    return Finding(error.kind, message) if seed is None else with_replay(error.kind, message, seed, calls)


def with_advice(error: ProgramError, source: str, engine: Engine) -> str:
    line = line_of(source, error.number)
    words = next((words for pattern, words in _ADVICE if re.search(pattern, f"{error.raised}\n{line:.300}")), None)
    if words is None and (engine == "monty" or error.raised.startswith(("TimeoutError", "RecursionError"))):
        words = advice(error.raised, line).replace("A contract", "The file")
        words = "" if _FOR_CONTRACTS.search(words) else words
    return f"{error} {words or ''}".strip()


def is_limit(error: ProgramError) -> bool:
    """Whether meeting the error again would be costly."""
    return error.raised.startswith(("TimeoutError", "MemoryError", "RuntimeError: more than"))


def explained(runner: ProbeRunner, crash: Crashed) -> Finding:
    source, engine = runner.program.source, runner.program.engine
    plain = finding_of(crash.error, source, engine, crash.seed, crash.calls, f"On seed {crash.seed}, ")
    if crash.action is None or plain.kind == "unsupported":
        return plain
    message = with_advice(crash.error, source, engine)
    if not is_limit(crash.error):
        with suppress(TooSlow):
            crash = _shortened(runner, crash)
        message += " A tool must not raise: return an error message." * bool(crash.error.raised)
    assert crash.action
    return with_replay("crash", message, crash.seed, [*crash.calls, Call(crash.action, "(crashed)")])


def _shortened(runner: ProbeRunner, crash: Crashed) -> Crashed:
    """Leave out every earlier call that the same error comes without."""
    cuts = [slice(None), *(slice(n, n + 1) for n in reversed(range(len(crash.calls))))]
    for cut in runner.within(_SHORTENING, cuts):
        if not crash.calls or crash.action is None:
            break
        actions = [call.action for call in crash.calls]
        del actions[cut]
        try:
            with runner.playing(crash.seed, [*actions, crash.action]):
                continue
        except Crashed as again:
            crash = again if str(again.error) == str(crash.error) else crash
    return crash
