"""Runs the author's `solve` in an interpreter of its own, where it has nothing but what the tools return."""

import json
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from envrig.core.schema import misfit
from envrig.core.types import Action
from envrig.envs.authored.engines import sandbox
from envrig.envs.authored.faults import ProgramError, program_error
from envrig.envs.authored.program import SUBMIT, Program, after_loading
from envrig.envs.authored.world import MAX_TEXT, Call, clipped
from envrig.sandbox.interpreter import MAX_WORKERS, CodeError

# `solve` holds one worker while its call waits for another, so some must be left for the calls.
_SOLVING = threading.BoundedSemaphore(max(1, MAX_WORKERS // 2))
_NOISE = 1
"""Not the world's, so that the top level cannot draw the same secret in both."""


@dataclass(frozen=True, slots=True)
class Attempt:
    """What `solve` did. `error` is its own; a tool's error is raised."""

    calls: tuple[Call, ...]
    error: ProgramError | None = None
    out_of_steps: bool = False

    @property
    def actions(self) -> list[Action]:
        return [call.action for call in self.calls]


class _Stopped(Exception):
    def __init__(self, error: ProgramError | None = None) -> None:
        self.error = error


def solve(
    program: Program,
    answer: Callable[[Action], Call],
    meter: Callable[[float], None] | None = None,
    function: str = "solve",
) -> Attempt:
    """Let `solve`, or a near miss, make calls until it returns, submits or has used the file's steps."""
    calls: list[Call] = []
    submitted = False

    def call(*request: object) -> str:
        nonlocal submitted
        action = _action(program, request)
        if submitted or (action != SUBMIT and len(calls) == program.max_steps):
            raise _Stopped
        if submitted := action == SUBMIT:
            return '"Submitted."'
        calls.append(answer(action))
        return calls[-1].text if calls[-1].is_json else json.dumps(calls[-1].text, ensure_ascii=False)

    def sql(*_: object) -> None:
        message = "solve calls sql(), which no solver can. It must reach the database through call(TOOL, ...)."
        raise _Stopped(ProgramError(message, "secret"))

    functions = {"_envrig_solver_calls": call, "_envrig_sql": sql}
    start = after_loading(program.engine, program.source, _NOISE)
    interpreter = sandbox(program.engine, program.source, _NOISE, functions, meter, start, side="solver")
    with _SOLVING, closing(interpreter):
        try:
            interpreter.run(f"{function}(_envrig_call)\nNone")
        except CodeError as error:
            return Attempt(tuple(calls), program_error(function, error, program.source))
        except _Stopped as stop:
            return Attempt(tuple(calls), stop.error, out_of_steps=not (stop.error or submitted))
    return Attempt(tuple(calls))


def _action(program: Program, request: tuple[Any, ...]) -> Action:
    """Takes `call(tool, name=value)`, and also values in order or one dict of them."""
    try:
        (text,) = request
        name, ordered, named = json.loads(text[: 2 * MAX_TEXT])
        ordered, named = list(ordered), dict(named)
    except (ValueError, TypeError, LookupError, RecursionError):
        raise _Stopped(ProgramError(f"solve passes arguments of more than {MAX_TEXT:,} characters.")) from None
    tool = next((tool for tool in program.tools if tool.name == name), None)
    if tool is None:
        known = ", ".join(tool.name for tool in program.tools)
        raise _Stopped(ProgramError(f"solve calls {name!r:.80}, which is no tool. The tools are: {known}.", "invalid"))
    names = list(tool.parameters["properties"])
    if len(ordered) == 1 and isinstance(ordered[0], dict) and ordered[0].keys() <= set(names):
        ordered, named = [], ordered[0] | named
    action = Action(name, dict(zip(names, ordered, strict=False)) | named)
    if problem := f"It takes {len(names)} arguments" if len(ordered) > len(names) else misfit(action, program.tools):
        raise _Stopped(ProgramError(f"solve calls {clipped(str(action), 200)}. {problem}."))
    return SUBMIT if name == SUBMIT.tool else action
