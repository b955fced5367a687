"""Converts a row from EnvHarness into harnesses. Its code is parsed here, and runs only in the sandbox."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from envrig.core.args import arg
from envrig.core.errors import ContractError
from envrig.core.types import Action
from envrig.envs.registry import BUILT_IN
from envrig.harness.code.envharness import is_rules_class, live_hooks
from envrig.harness.code.load import needs_of, started
from envrig.harness.code.no_effect import dead_hooks, outcome_attempts
from envrig.harness.lint import lint
from envrig.harness.spec import MAX_CODE, Harness
from envrig.interop.envharness_rows import Row, integer_text, task_of

_TOOLS = {
    "toy24": ("combine", "reset", "stop"),
    "alfworld": ("do",),
    "swebench": ("bash",),
    "officeqa": ("glob", "read", "grep", "answer"),
    "spreadsheetbench": ("run_python", "submit"),
}
"""EnvHarness's own tools. It answers a call of any other with an error, and its Setup continues."""


class Problem(NamedTuple):
    kind: str
    message: str


def convert(row: Row, env: str | None, tasks: Sequence[str]) -> tuple[list[Harness], list[Problem]]:
    """One harness for each of `tasks`, or for the row's own; none if the row is broken or does nothing."""
    name = env or (row.env if row.env in BUILT_IN else "py")
    problems: list[Problem] = []
    components: list[dict[str, Any]] = []
    for layer in row.layers:
        if isinstance(layer, list):
            problems += _unknown_tools(layer, name)
            if actions := [action for action in layer if action.tool in _TOOLS.get(name, [action.tool])]:
                components.append({"stage": {"actions": actions}})
        elif layer.strip():
            code = layer.lstrip() if layer.lstrip("\r\n")[0].isspace() else layer  # EnvHarness strips it too
            problems += _code_problems(code)
            if len(code) <= MAX_CODE and live_hooks(code):
                components.append({"contract": {"code": code}})
    targets = [{"task": task} for task in tasks] or _own_task(row, name)
    if not targets:
        why = f"{dict(row.state)!r:.200} identifies no {name} task. Name one with {arg('task')}."
        problems.append(Problem("broken", why))
    if any(problem.kind == "broken" for problem in problems):
        return [], problems
    if not components:
        return [], [
            *problems,
            Problem("empty", "It has no hook that runs and no usable action, so no file is written."),
        ]
    options = {} if name in BUILT_IN else row.state.get("reset_options") or {}
    try:
        common = {"env": name, "options": options, "components": components}
        return [Harness.model_validate(common | target) for target in targets], problems
    except ValidationError as error:
        first = error.errors()[0]
        return [], [*problems, Problem("broken", f"`{'.'.join(map(str, first['loc']))}`: {first['msg']}.")]


def _own_task(row: Row, env: str) -> list[dict[str, Any]]:
    """The task that the row names, as harness fields; empty if it names none."""
    task, seed = task_of(row, env), row.state.get("reset_seed")
    if env not in BUILT_IN:  # a user's class, whose tasks are its seeds
        return [{"task": task or "0"} if seed is None else {"task": integer_text(seed)}]
    return [{"task": task}] if task else []


def _unknown_tools(actions: Sequence[Action], env: str) -> Iterator[Problem]:
    for number, action in enumerate(actions, 1):
        if env in _TOOLS and action.tool not in _TOOLS[env]:
            yield Problem(
                "unknown_tool",
                f"Action {number} names the tool {action.tool!r:.80}, which does not exist ({env} has "
                f"{', '.join(_TOOLS[env])}). It did nothing in EnvHarness, and is left out.",
            )


def _code_problems(code: str) -> Iterator[Problem]:
    if len(code) <= MAX_CODE:
        if not is_rules_class(code):
            yield Problem("broken", "The code is invalid: it defines no `class _Rules(Rules)` at its top level.")
            return
        yield from (Problem("dead_hook", message) for message in dead_hooks(code))
        yield from (Problem("reward", message) for message in outcome_attempts(code))
    try:
        if len(code) > MAX_CODE or live_hooks(code):
            needs_of(code)
        else:
            started(code, 0, 1.0).close()
    except ContractError as error:
        yield Problem("broken", str(error))
    else:
        yield from (Problem("broken", found.message) for found in lint(code) if found.kind == "crash")
