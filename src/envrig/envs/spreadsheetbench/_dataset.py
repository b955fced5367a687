"""Reads dataset.json and finds each task's workbooks, in the layouts of the 912 tasks and of Verified-400."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from envrig.core.errors import EpisodeError, InputError
from envrig.system.limits import read_bytes

GET_DATA = "Unpack an archive from the data folder of https://github.com/RUCKBReasoning/SpreadsheetBench"

_MAX_BYTES = 50_000_000
_WORKBOOK = re.compile(r"(?![.~])(?:(\d+)_)?.*?(?:(input|init|initial)|answer|golden)\s*\.xls[xm]", re.IGNORECASE)


class Task(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    id: str = Field(min_length=1)
    instruction: str = Field(min_length=1)
    answer_position: str
    spreadsheet_path: str | None = None


@dataclass(frozen=True, slots=True)
class Case:
    input: Path
    gold: Path


def find_index(where: Path) -> Path:
    """`where` is dataset.json, its folder, or the folder into which one archive was unpacked."""
    found = [path for path in (where, where / "dataset.json") if path.is_file()] or sorted(where.glob("*/dataset.json"))
    if not found:
        raise InputError(f"{where} holds no dataset.json. {GET_DATA} there.")
    if len(found) > 1:
        raise InputError(f"{where} holds several sets of tasks. Name one folder, such as {found[0].parent}.")
    return found[0]


def read_tasks(index: Path) -> dict[str, Task]:
    try:
        rows = json.loads(read_bytes(index, _MAX_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{index} cannot be read as JSON: {error}.") from None
    if not isinstance(rows, list) or not rows:
        raise InputError(f"{index} is not a list of tasks. {GET_DATA}.")
    tasks: dict[str, Task] = {}
    for number, row in enumerate(rows, 1):
        try:
            task = Task.model_validate(row)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"{index}, task {number}: {' '.join(map(str, fault['loc']))}: {fault['msg']}.") from None
        if task.id in tasks:
            raise InputError(f"{index}, task {number}: an earlier task has the id {task.id!r:.80} too.")
        tasks[task.id] = task
    return tasks


def find_cases(root: Path, task: Task) -> tuple[Case, ...]:
    """Files pair up by their leading number alone, since the rest of a few published names is misspelt."""
    folder = root / (task.spreadsheet_path or f"spreadsheet/{task.id}").replace("\\", "/")
    inputs: dict[int, Path] = {}
    golds: dict[int, Path] = {}
    for path in sorted(folder.glob("*")):
        if name := _WORKBOOK.fullmatch(path.name):
            side, number = inputs if name[2] else golds, int(name[1] or 1)
            if side.setdefault(number, path) != path:
                raise EpisodeError(f"{folder}: {side[number].name} and {path.name} are the same case. Keep one.")
    if not inputs or inputs.keys() != golds.keys():
        lacking = f"a workbook of case {min(odd)}" if (odd := inputs.keys() ^ golds.keys()) else "the task's workbooks"
        raise EpisodeError(f"{folder} lacks {lacking}. {GET_DATA} again.")
    return tuple(Case(inputs[number], golds[number]) for number in sorted(inputs))
