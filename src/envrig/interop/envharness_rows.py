"""Reads the checkpoints and corpus rows of Google's EnvHarness."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from envrig.core.errors import InputError
from envrig.core.types import Action
from envrig.interop.logs.values import lowered
from envrig.system.limits import nested_past, read_text
from envrig.system.yaml_text import MAX_DEPTH

MAX_BYTES = 50_000_000
Layer: TypeAlias = str | list[Action]
"""The code of an EnvHarness `Rules`, or the actions of a `Setup`."""
_FOUR_NUMBERS = re.compile(r"[0-9]{1,3}(-[0-9]{1,3}){3}")
_EXPECTED = (
    'a checkpoint has "env" and "harnesses", and a corpus row has "game_file", "rules_code" and "in_env_actions"'
)


@dataclass(frozen=True, slots=True)
class Row:
    """A checkpoint or a corpus row. `state` is what it says of the task, and `layers` go innermost first."""

    env: str
    state: Mapping[str, Any]
    layers: list[Layer]


class _Lenient(BaseModel):
    """Ignores the letter case of keys, and null values."""

    @model_validator(mode="before")
    @classmethod
    def _normalized(cls, data: object) -> object:
        return {k: v for k, v in lowered(data).items() if v is not None} if isinstance(data, dict) else data


class _Action(_Lenient):
    name: str
    kwargs: dict[str, Any] = Field(default_factory=dict)


class _State(_Lenient):
    actions: list[_Action] = Field(default_factory=list)
    rules_code: str = ""


class _Harness(_Lenient):
    type: Annotated[Literal["setup", "rules"], BeforeValidator(lambda kind: str(kind).strip().lower())]
    state: _State


class _Env(_Lenient):
    type: str
    state: dict[str, Any] = Field(default_factory=dict)


class _Checkpoint(_Lenient):
    schema_version: int = Field(default=1, ge=1, le=1)
    env: _Env
    harnesses: list[_Harness]


class _CorpusRow(_Lenient):
    game_file: str = ""
    rules_code: str = ""
    in_env_actions: list[_Action] = Field(default_factory=list)


def rows_in(file: Path) -> Iterator[tuple[int, Row | str]]:
    """Each row with its line number or its index in a list. A bad row is replaced by what is wrong with it."""
    text = read_text(file, MAX_BYTES)
    single = _parsed(text)
    values = list(enumerate(single if isinstance(single, list) else [single], 1))
    if isinstance(single, Exception):
        values = [(number, _parsed(line)) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not any(isinstance(value, dict) and _kind(value) for _, value in values):
        if any(isinstance(value, dict) and "candidate" in value for _, value in values):
            raise InputError(f"{file}: holds traces, not harnesses. Read them with `envrig diagnose`.")
        cause = f"is not JSON ({single})" if isinstance(single, Exception) and values else "holds nothing to import"
        raise InputError(f"{file}: {cause}: {_EXPECTED}.")
    for number, value in values:
        yield number, _row(value)


def task_of(row: Row, env: str) -> str | None:
    """The envrig id of the row's task, or None if the row does not identify one."""
    options = row.state.get("reset_options")
    facts = {**row.state, **(options if isinstance(options, dict) else {})}
    named = facts.get("game_file") or facts.get("task_id") or facts.get("instance_id")
    if env == "toy24":
        numbers = facts.get("numbers") or facts.get("initial_numbers")
        hand = "-".join(map(integer_text, numbers)) if isinstance(numbers, list) else ""
        return hand if _FOUR_NUMBERS.fullmatch(hand) and integer_text(facts.get("target", 24)) == "24" else None
    if env == "alfworld":
        folders = [part for part in PureWindowsPath(str(named or "").strip()).parts if part != "game.tw-pddl"]
        return "/".join(folders[-3:]) if len(folders) >= 3 else None
    return str(named) if named else None


def integer_text(number: object) -> str:
    """A whole number as text, whether it was saved as 3, 3.0 or "3"."""
    return str(number).strip().removesuffix(".0")


def _parsed(text: str) -> object:
    try:
        return json.loads(text.lstrip("\ufeff"), strict=False)
    except (ValueError, RecursionError) as error:
        return error


def _kind(value: Mapping[str, Any]) -> type[_Checkpoint | _CorpusRow] | None:
    keys = lowered(value).keys()
    if keys & {"harnesses", "schema_version"}:
        return _Checkpoint
    return _CorpusRow if keys & _CorpusRow.model_fields.keys() else None


def _row(value: object) -> Row | str:
    if isinstance(value, Exception):
        return f"It is not JSON ({getattr(value, 'msg', value)})."
    if nested_past(value, MAX_DEPTH):
        return f"It is nested more than {MAX_DEPTH} levels deep, which is the limit."
    if not isinstance(value, dict) or (kind := _kind(value)) is None:
        return f"{value!r:.80} is neither kind: {_EXPECTED}."
    try:
        read = kind.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        found = "" if first["type"] == "missing" else f" is {first['input']!r:.60}"
        return f"`{'.'.join(map(str, first['loc']))}`{found}: {first['msg'].partition(' or instance')[0]}."
    if isinstance(read, _CorpusRow):
        return Row("alfworld", {"game_file": read.game_file}, [_actions(read.in_env_actions), read.rules_code])
    layers = [one.state.rules_code if one.type == "rules" else _actions(one.state.actions) for one in read.harnesses]
    return Row(read.env.type.strip().lower(), read.env.state, layers)


def _actions(actions: list[_Action]) -> list[Action]:
    return [Action(action.name, action.kwargs) for action in actions]
