"""Reads and writes harness files, and reads lists of actions."""

import os
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from envrig.core.errors import InputError
from envrig.core.types import Action
from envrig.harness import spec
from envrig.harness.dial import has_dial
from envrig.harness.kit import KIT
from envrig.harness.spec import FileAction, Harness
from envrig.system import yaml_text
from envrig.system.files import write_whole
from envrig.system.yaml_models import check_format, input_error, without_blanks
from envrig.system.yaml_text import Document

FORMAT = 2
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
        raise input_error(document, error, _MODELS) from None


def _to_harness(document: Document) -> Harness:
    data = document.data
    if not isinstance(data, dict):
        raise document.fault(document.lines[()], "is not a harness, which has keys such as `env` and `task`.")
    check_format(document, FORMAT)
    try:
        return Harness.model_validate(without_blanks(data))
    except ValidationError as error:
        raise input_error(document, error, _MODELS) from None
