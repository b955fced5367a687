"""Reads demonstrations: actions that a person or another agent took on a task."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.core.schema import misfit
from envrig.core.types import Action, Tool, as_action
from envrig.harness.spec import Harness
from envrig.interop.logs import read_logs
from envrig.interop.logs.files import LOG_SUFFIXES, files_in, values_in
from envrig.interop.logs.values import lowered
from envrig.runtime.pool import EnvPool
from envrig.runtime.store import FILE_NAME, run_folder

_TASKS = ("task", "task_id", "instance_id")
_EXPECTED = 'A demonstration is {"task": ID, "actions": [...]}, or a log such as {"task": ID, "messages": [...]}.'


def read_demonstrations(path: Path) -> dict[str, list[list[Action]]]:
    """Action lists by task, from a JSON or JSONL file or a folder of them. None is trusted until it has won."""
    if (run_folder(path) / FILE_NAME).is_file():  # an export leaves out the episodes that play a secret solution
        raise InputError(
            f"{arg('demos', path)} is a run. Write its wins to a file with `envrig export {path} --wins --out "
            "wins.jsonl`, and give that."
        )
    found: defaultdict[str, list[list[Action]]] = defaultdict(list)
    for file in files_in(path, LOG_SUFFIXES):
        for task, actions in list(_action_lists(file)) or _logs(file):
            if actions and actions not in found[task]:
                found[task].append(actions)
    if not found:
        raise InputError(f"{arg('demos', path)} holds no actions that may have won. {_EXPECTED}")
    return dict(found)


def fitted(
    demonstrations: Mapping[str, list[list[Action]]], envs: EnvPool, tasks: Sequence[Harness]
) -> dict[str, list[list[Action]]]:
    """The demonstrations of these tasks, with a log's plain replies sent to the environment's `reply_tool`."""
    found = {}
    with envs.lease() as acquire:
        for bare in (bare for bare in tasks if bare.task in demonstrations):
            env = acquire(bare.env)
            env.reset(bare.task, bare.seed)  # tools may depend on the task
            found[bare.task] = [
                list(addressed(actions, env.tools, env.reply_tool)) for actions in demonstrations[bare.task]
            ]
    if demonstrations and not found:
        raise InputError(
            f"{arg('demos')} has none for these tasks: it has {min(demonstrations)!r}, and they are like "
            f"{tasks[0].task!r}. "
            'Give each demonstration its task\'s id as "task".'
        )
    return found


def addressed(actions: Sequence[Action], tools: Sequence[Tool], reply_tool: str | None) -> Iterator[Action]:
    """The actions, with a log's plain replies sent to `reply_tool`, or left out where there is none."""
    listener = next((tool for tool in tools if tool.name == reply_tool), None)
    for action in actions:
        if action.tool != "reply" or action.args.keys() != {"text"} or misfit(action, tools) is None:
            yield action
        elif listener:
            yield Action(listener.name, {next(iter(listener.parameters["properties"])): action.args["text"]})


def _action_lists(file: Path) -> Iterator[tuple[str, list[Action]]]:
    """The action lists in a file. There are none if it is a log."""
    rows = [
        (f"{file}:{line}" + (f", item {number}" if isinstance(value, list) else ""), row)
        for line, value in values_in(file)
        for number, row in enumerate(value if isinstance(value, list) else [value], 1)
    ]
    plain = [(place, lowered(row) if isinstance(row, Mapping) else {}) for place, row in rows]
    if any("tool" in row and "role" not in row for _, row in plain) or any(isinstance(row, str) for _, row in rows):
        raise InputError(f"{file} holds actions, and does not say for which task. {_EXPECTED}")
    if not any("actions" in row for _, row in plain):
        return
    for place, row in plain:
        task = next((row[key] for key in _TASKS if isinstance(row.get(key), str | int)), None)
        if task is None or not isinstance(row.get("actions"), list):
            raise InputError(f"{place} has no {'task' if task is None else 'list of actions'}. {_EXPECTED}")
        try:
            yield str(task).strip(), [as_action(action) for action in row["actions"]]
        except ValueError as error:
            raise InputError(f"{place}: {error}.") from None


def _logs(file: Path) -> Iterator[tuple[str, list[Action]]]:
    for episode in read_logs(file).episodes.values():
        if not episode.error:
            # A call that failed may have failed in passing, and a replay would then carry it out as well as its retry.
            yield episode.task, [step.action for step in episode.steps if step.action and step.worked]
