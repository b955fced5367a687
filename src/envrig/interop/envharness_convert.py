"""Turns a row of EnvHarness's into harnesses. Its code is parsed here, and runs only in the sandbox."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from envrig.core.args import arg
from envrig.core.errors import ContractError
from envrig.core.types import Action
from envrig.envs.registry import BUILT_IN
from envrig.harness.code.envharness import is_rules_class, live_hooks
from envrig.harness.code.futile import dead_hooks, outcome_attempts
from envrig.harness.code.load import needs_of, started
from envrig.harness.lint import lint
from envrig.harness.spec import MAX_CODE, Harness
from envrig.interop.envharness_rows import Row, task_of, whole

_TOOLS = {
    "toy24": ("combine", "reset", "stop"),
    "alfworld": ("do",),
    "swebench": ("bash",),
    "officeqa": ("glob", "read", "grep", "answer"),
    "spreadsheetbench": ("run_python", "submit"),
}
"""EnvHarness's own tools. It answers a call of any other with an error, and its Setup plays on."""


class Remark(NamedTuple):
    kind: str
    message: str


def convert(row: Row, env: str | None, tasks: Sequence[str]) -> tuple[list[Harness], list[Remark]]:
    """One harness for each of `tasks`, or for the row's own; none if the row is broken or does nothing."""
    name = env or (row.env if row.env in BUILT_IN else "py")
    remarks: list[Remark] = []
    components: list[dict[str, Any]] = []
    for layer in row.layers:
        if isinstance(layer, list):
            remarks += _unknown_tools(layer, name)
            if actions := [action for action in layer if action.tool in _TOOLS.get(name, [action.tool])]:
                components.append({"stage": {"actions": actions}})
        elif layer.strip():
            code = layer.lstrip() if layer.lstrip("\r\n")[0].isspace() else layer  # EnvHarness strips it too
            remarks += _faults(code)
            if len(code) <= MAX_CODE and live_hooks(code):
                components.append({"contract": {"code": code}})
    places = [{"task": task} for task in tasks] or _own_place(row, name)
    if not places:
        why = f"No {name} task can be told from {dict(row.state)!r:.200}. Name one with {arg('task')}."
        remarks.append(Remark("broken", why))
    if any(remark.kind == "broken" for remark in remarks):
        return [], remarks
    if not components:
        return [], [*remarks, Remark("empty", "It has no live hook and no usable action, so no file is written.")]
    options = {} if name in BUILT_IN else row.state.get("reset_options") or {}
    try:
        common = {"env": name, "options": options, "components": components}
        return [Harness.model_validate(common | place) for place in places], remarks
    except ValidationError as error:
        first = error.errors()[0]
        return [], [*remarks, Remark("broken", f"`{'.'.join(map(str, first['loc']))}`: {first['msg']}.")]


def _own_place(row: Row, env: str) -> list[dict[str, Any]]:
    task, seed = task_of(row, env), row.state.get("reset_seed")
    if env not in BUILT_IN:  # a user's class, whose tasks are its seeds
        return [{"task": task or "0"} if seed is None else {"task": whole(seed)}]
    return [{"task": task}] if task else []


def _unknown_tools(actions: Sequence[Action], env: str) -> Iterator[Remark]:
    for number, action in enumerate(actions, 1):
        if env in _TOOLS and action.tool not in _TOOLS[env]:
            yield Remark(
                "unknown_tool",
                f"Action {number} names the tool {action.tool!r:.80}, which does not exist ({env} has "
                f"{', '.join(_TOOLS[env])}). It did nothing in EnvHarness, and is left out.",
            )


def _faults(code: str) -> Iterator[Remark]:
    if len(code) <= MAX_CODE:
        if not is_rules_class(code):
            yield Remark("broken", "The code is invalid: it defines no `class _Rules(Rules)` at its top level.")
            return
        yield from (Remark("dead_hook", message) for message in dead_hooks(code))
        yield from (Remark("reward", message) for message in outcome_attempts(code))
    try:
        if len(code) > MAX_CODE or live_hooks(code):
            needs_of(code)
        else:
            started(code, 0, 1.0).close()
    except ContractError as error:
        yield Remark("broken", str(error))
    else:
        yield from (Remark("broken", problem.message) for problem in lint(code) if problem.kind == "crash")
