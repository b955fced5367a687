"""Reads and writes harness files, and reads lists of actions."""

import os
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from envrig.core.errors import InputError
from envrig.core.types import Action
from envrig.harness import spec, yaml_text
from envrig.harness.dial import has_dial
from envrig.harness.kit import KIT
from envrig.harness.spec import FileAction, Harness
from envrig.harness.wording import did_you_mean
from envrig.harness.yaml_text import Document, Place
from envrig.system.files import write_whole

FORMAT = 2
_FAULTS_SHOWN = 5
_MODELS: dict[str | None, type[BaseModel]] = {
    None: Harness,
    "components": spec.Component,
    "stage": spec.StageSpec,
    "contract": spec.ContractSpec,
    "chain": spec.ChainSpec,
    "then": spec.Leg,
    "interrupt": spec.Interrupt,
    "length": spec.Tied,
    "legs": spec.Tied,
    "certificate": spec.Certificate,
    "weakness": spec.Target,
    "measured": spec.Measured,
    "before": spec.Rate,
    "after": spec.Rate,
}
_TEXT_KEYS = {
    "actions",
    "witness",
    "tool",
    "keep",
    "calls",
    "action",
    "pattern",
    "when",
    "before",
    "until",
    "unless_after",
} | {
    name
    for model in (*_MODELS.values(), *KIT.values())
    for name, field in model.model_fields.items()
    if field.annotation in (str, str | None)
}
_ACTIONS = TypeAdapter(list[FileAction])


def load_harness(path: str | os.PathLike[str]) -> Harness:
    """Read a harness file. This runs no code and opens no environment."""
    return _to_harness(yaml_text.read(Path(path), _TEXT_KEYS))


def save_harness(harness: Harness, path: str | os.PathLike[str]) -> None:
    """Write a harness file atomically."""
    path = Path(path)
    content = harness_text(harness).encode()
    # Reading it back also checks the size limits.
    if _to_harness(yaml_text.parse(content, path, _TEXT_KEYS)).components != harness.components:
        raise InputError(
            f"{path}: a kit parameter that is text, such as `pattern`, has another type. Make it a string."
        )
    write_whole(path, content)


def harness_text(harness: Harness) -> str:
    data = harness.model_dump(exclude_defaults=True) | {"format": harness.format}
    if has_dial(harness):
        data["dial"] = harness.dial
    return yaml_text.dump({key: data[key] for key in Harness.model_fields if key in data})


def load_actions(path: str | os.PathLike[str]) -> list[Action]:
    """Read a JSON list of actions."""
    document = yaml_text.read(Path(path), {"tool"})
    if not isinstance(document.data, list):
        example = '["look", {"tool": "close", "args": {"id": "T1"}}]'
        raise document.fault(document.lines[()], f"is not a list of actions. Write a JSON list such as {example}.")
    try:
        return _ACTIONS.validate_python(document.data)
    except ValidationError as error:
        raise _input_error(document, error) from None


def _to_harness(document: Document) -> Harness:
    data = document.data
    if not isinstance(data, dict):
        raise document.fault(document.lines[()], "is not a harness, which has keys such as `env` and `task`.")
    if isinstance(version := data.get("format"), str) and re.fullmatch("[0-9]{1,9}", version):
        version = data["format"] = int(version)
    if isinstance(version, int | float) and version > FORMAT:
        problem = f"has format {version}, and this envrig reads up to {FORMAT}. Upgrade it: pip install -U envrig"
        raise document.fault(document.lines["format",], problem)
    try:
        return Harness.model_validate(_without_blanks(data))
    except ValidationError as error:
        raise _input_error(document, error) from None


def _without_blanks(data: Any) -> Any:
    """A key with nothing after it counts as left out, except among arguments and options, where null is a value."""
    if isinstance(data, list):
        return [_without_blanks(item) for item in data]
    if not isinstance(data, dict):
        return data
    given = {key: value for key, value in data.items() if value is not None}
    return {
        key: value if key in ("args", "options", "params") else _without_blanks(value) for key, value in given.items()
    }


def _input_error(document: Document, error: ValidationError) -> InputError:
    faults: dict[Place, str] = {}
    for fault in error.errors():
        # Pydantic also names the member of a union that it tried, which is not a key in the file.
        place: Place = ()
        for part in fault["loc"]:
            if (*place, part) in document.lines:
                place = (*place, part)
        if _is_wrong_member(fault):
            continue
        key = (*place, fault["loc"][-1]) if fault["type"] == "missing" else place
        faults.setdefault(key, str(document.fault(document.lines[place], _explain(fault, place))))
        if len(faults) == _FAULTS_SHOWN:
            break
    return InputError("\n".join(faults.values()))


def _is_wrong_member(fault: ErrorDetails) -> bool:
    """Whether the error only says that an `{easy, hard}` mapping is not an integer, the union's other member."""
    return fault["loc"][-1:] == ("constrained-int",) and isinstance(fault["input"], dict)


def _explain(fault: ErrorDetails, place: Place) -> str:
    keys = [part for part in place if isinstance(part, str)]
    if fault["type"] == "missing":
        return f"`{fault['loc'][-1]}` is missing."
    if fault["type"] == "extra_forbidden":
        known = _MODELS[keys[-2] if len(keys) > 1 else None].model_fields
        return f"`{keys[-1]:.80}` is not a key here.{did_you_mean(keys[-1], known)} The keys: {', '.join(known)}."
    name = f"`{keys[-1]}`" if keys else "the list"
    if place and isinstance(place[-1], int):
        name = f"item {place[-1] + 1} of {name}"
    if fault["type"] == "value_error" and not place:
        return f"{fault['msg'].removeprefix('Value error, ')}."
    if fault["type"] == "value_error":
        is_call = isinstance(fault["input"], dict) and "tool" in fault["input"]
        advice = " If it is a command, put it in quotes." if "an action is" in fault["msg"] and not is_call else ""
        return f"{name}: {fault['msg'].removeprefix('Value error, ')}.{advice}"
    expected = {"tuple_type": "it should be a list", "model_type": "it should be a mapping of keys to values"}
    message = expected.get(fault["type"], fault["msg"].replace("Input", "it").replace("Tuple", "the list"))
    return f"{name} is {fault['input']!r:.80}, but {message[0].lower()}{message[1:]}."
