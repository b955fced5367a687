"""Reads BFCL's multi-turn tasks and their ground truth."""

import ast
import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from envrig.core.errors import InputError
from envrig.core.rates import seed_of
from envrig.core.types import Action, Tool
from envrig.envs._splits import divided
from envrig.envs.bfcl._backend import Backend, tool_class
from envrig.envs.bfcl._package import VERSION, module
from envrig.envs.bfcl._tools import REPLY, accepting, as_tool

CATEGORIES = ("base", "miss_func", "miss_param", "long_context")


@dataclass(frozen=True, slots=True)
class Turn:
    """One message of the user, and what the ground truth does about it."""

    message: str
    tools: tuple[Tool, ...]
    calls: tuple[Action, ...]
    results: tuple[str, ...]
    folders: tuple[tuple[str, ...], ...]
    """The working directory before each call, and after the last."""
    after: Backend
    """Shared by all episodes, and only ever compared."""


@dataclass(frozen=True)
class Task:
    row: Mapping[str, Any]
    ground_truth: list[list[str]]
    tools_by_class: Mapping[str, tuple[Tool, ...]]

    @cached_property
    def start(self) -> bytes:
        """The saved backend that each episode starts from."""
        row = self.row
        return Backend.load(row["involved_classes"], row["initial_config"], "long_context" in row["id"]).to_bytes()

    @cached_property
    def turns(self) -> tuple[Turn, ...]:
        owners = {tool.name: name for name in self.row["involved_classes"] for tool in self.tools_by_class[name]}
        calls = [tuple(_as_action(text, owners) for text in turn) for turn in self.ground_truth]
        every_call = [call for turn in calls for call in turn]
        tools = [accepting(t, every_call) for name in self.row["involved_classes"] for t in self.tools_by_class[name]]
        # A tool cannot be held back from a turn whose ground truth calls it, which happens in one task.
        appears = {
            name: min([int(turn), *(n for n, made in enumerate(calls) if any(call.tool == name for call in made))])
            for turn, names in self.row.get("missed_function", {}).items()
            for name in names
        }
        new_tools = module("constants.default_prompts").DEFAULT_USER_PROMPT_FOR_ADDITIONAL_FUNCTION_FC
        backend, turns = Backend.from_bytes(self.start), []
        for number, (messages, made) in enumerate(zip(self.row["question"], calls, strict=True)):
            folders, results = [backend.folder()], []
            for call in made:
                results.append(backend.call(call).text)
                folders.append(backend.folder())
            message = "\n\n".join(message["content"] for message in messages) or new_tools
            offered = (*(tool for tool in tools if appears.get(tool.name, 0) <= number), REPLY)
            after = Backend.from_bytes(backend.to_bytes())
            turns.append(Turn(message, offered, made, tuple(results), tuple(folders), after))
        return tuple(turns)


@dataclass(frozen=True, slots=True)
class Dataset:
    tasks: Mapping[str, Task]
    splits: Mapping[str, list[str]]
    tools: tuple[Tool, ...]
    """Those of all tasks together."""


@cache
def read_dataset(package: Path) -> Dataset:
    data, tools = package / "data", dict[str, tuple[Tool, ...]]()
    files = module("constants.executable_backend_config").MULTI_TURN_FUNC_DOC_FILE_MAPPING
    tasks: dict[str, Task] = {}
    for category in CATEGORIES:
        name = f"BFCL_v4_multi_turn_{category}.json"
        answers = {answer["id"]: answer["ground_truth"] for answer in _json_lines(data / "possible_answer" / name)}
        for row in _json_lines(data / name):
            if row["id"] not in answers:
                raise InputError(f"{data / 'possible_answer' / name} has no ground truth for {row['id']}.")
            for owner in row["involved_classes"]:
                if owner not in tools:
                    tools[owner] = tuple(map(as_tool, _json_lines(data / "multi_turn_func_doc" / files[owner])))
            tasks[row["id"]] = Task(row, answers[row["id"]], tools)
    return Dataset(tasks, _splits(tasks), (*(tool for owned in tools.values() for tool in owned), REPLY))


def _splits(tasks: Mapping[str, Task]) -> dict[str, list[str]]:
    """The four tasks with one number are variants of one scenario, so they go to the same side."""
    category = {task: task.removeprefix("multi_turn_").rpartition("_")[0] for task in tasks}
    number = {task: task.rpartition("_")[2] for task in tasks}
    # Two scenarios open with the same request, and count as one.
    first_with: dict[str, str] = {}
    scenario: dict[str, str] = {}
    for name, task in tasks.items():
        if number[name] not in scenario:
            scenario[number[name]] = first_with.setdefault(json.dumps(task.row["question"][0]), number[name])
    train = set(divided(list(first_with.values()), 0.5)["train"])
    # BFCL lists its scenarios by domain. Mixed, the first few of a split are a fair sample.
    ordered = sorted(tasks, key=lambda task: (CATEGORIES.index(category[task]), seed_of("order", number[task])))
    return {
        "train": [task for task in ordered if scenario[number[task]] in train],
        "test": [task for task in ordered if scenario[number[task]] not in train],
        "all": ordered,
        **{name: [task for task in ordered if category[task] == name] for name in CATEGORIES},
    }


def _json_lines(path: Path) -> list[Any]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. bfcl is written for bfcl-eval {VERSION}.") from None
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            rows += [json.loads(line)] if line.strip() else []
        except ValueError as error:
            raise InputError(f"{path}, line {number}: not JSON ({error}).") from None
    return rows


def _as_action(text: str, owners: Mapping[str, str]) -> Action:
    """Parses a ground-truth call such as `sort('a.txt')`, without running it."""
    match ast.parse(text.strip(), mode="eval").body:
        case ast.Call(func=ast.Name(id=name), args=positional, keywords=keywords) if name in owners:
            names = list(inspect.signature(getattr(tool_class(owners[name]), name)).parameters)[1:]
            given = [*zip(names, positional, strict=False), *((str(k.arg), k.value) for k in keywords)]
            return Action(name, {key: ast.literal_eval(value) for key, value in given})
    raise InputError(f"BFCL's ground truth holds {text!r:.100}, which is no call of one of its task's tools.")
