"""Helps to validate a YAML file with pydantic, and words the errors with their lines."""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from envrig.core.errors import InputError
from envrig.core.wording import did_you_mean
from envrig.system.yaml_text import Document, Place

Models: TypeAlias = Mapping[str | None, type[BaseModel]]
"""The model of the mapping under each key, and under None that of the whole file."""
_FAULTS_SHOWN = 5


def check_format(document: Document, newest: int) -> None:
    """Refuse a `format` that is too new. One in quotes becomes a number."""
    data = document.data
    if isinstance(version := data.get("format"), str) and re.fullmatch("[0-9]{1,9}", version):
        version = data["format"] = int(version)
    if isinstance(version, int | float) and version > newest:
        problem = f"has format {version}, and this envrig reads up to {newest}. Upgrade it: pip install -U envrig"
        raise document.fault(document.lines["format",], problem)


def without_blanks(data: Any) -> Any:
    """A key with nothing after it counts as left out, except among arguments and options, where null is a value."""
    if isinstance(data, list):
        return [without_blanks(item) for item in data]
    if not isinstance(data, dict):
        return data
    given = {key: value for key, value in data.items() if value is not None}
    return {
        key: value if key in ("args", "options", "params") else without_blanks(value) for key, value in given.items()
    }


def input_error(document: Document, error: ValidationError, models: Models) -> InputError:
    """The first few validation errors, each with its line."""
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
        faults.setdefault(key, str(document.fault(document.lines[place], _explain(fault, place, models))))
        if len(faults) == _FAULTS_SHOWN:
            break
    return InputError("\n".join(faults.values()))


def _is_wrong_member(fault: ErrorDetails) -> bool:
    """Whether the error only says that an `{easy, hard}` mapping is not an integer, the union's other member."""
    return fault["loc"][-1:] == ("constrained-int",) and isinstance(fault["input"], dict)


def _explain(fault: ErrorDetails, place: Place, models: Models) -> str:
    keys = [part for part in place if isinstance(part, str)]
    if fault["type"] == "missing":
        return f"`{fault['loc'][-1]}` is missing."
    if fault["type"] == "extra_forbidden":
        known = models[keys[-2] if len(keys) > 1 else None].model_fields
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
