"""Lenient access to the JSON values in a log."""

import json
from collections.abc import Mapping
from typing import Any

from envrig.core.rates import seed_of


def lowered(record: Mapping[str, Any]) -> dict[str, Any]:
    """The object with its keys in lower case."""
    return {key.strip().lower(): value for key, value in record.items()}


def object_of(value: object) -> dict[str, Any]:
    """A JSON object with its keys in lower case. Any other value gives an empty one."""
    return lowered(value) if isinstance(value, dict) else {}


def list_of(value: object) -> list[Any]:
    """A JSON array. Any other value gives an empty one."""
    return value if isinstance(value, list) else []


def objects_of(value: object, name: str) -> list[dict[str, Any]]:
    """The objects in the field `name`, which may be null. Raises ValueError if it holds anything else."""
    if value is not None and not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        raise ValueError(f'"{name}" is {value!r:.80}, and must be a list of objects')
    return [lowered(item) for item in list_of(value)]


def at(value: object, *keys: str) -> Any:
    """The value under these nested keys, or None."""
    for key in keys:
        value = object_of(value).get(key)
    return value


def first_of(record: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first of these keys that has one, or None."""
    return next((record[key] for key in keys if record.get(key) is not None), None)


def word_of(value: object) -> str:
    """A role, a type or a status, in lower case."""
    return "" if value is None else str(value).strip().lower()


def decoded(value: object) -> Any:
    """The object or array that a string holds as JSON. Any other value is returned as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        try:
            return decoded(json.loads(value, strict=False))
        except (ValueError, RecursionError):
            pass
    return value


def text_of(content: object) -> str:
    """The text of a message's content: a string, a list of typed parts, or else any JSON."""
    if content is None or isinstance(content, str):
        return (content or "").replace("\r\n", "\n").strip()
    parts = [lowered(part) for part in list_of(content) if isinstance(part, dict)]
    if parts and all("type" in part for part in parts):
        return "\n".join(text_of(part[key]) for part in parts for key in ("text", "refusal") if key in part)
    return json.dumps(content, ensure_ascii=False)


def result_of(content: object) -> str:
    """The text of a tool's result. Unlike a message, it may be a list of records that happen to have a `type`."""
    return text_of(content) or (json.dumps(content, ensure_ascii=False) if _is_data(content) else "")


def _is_data(content: object) -> bool:
    kinds = {word_of(at(part, "type")) for part in list_of(content)}
    return any(not any(word in kind for word in ("text", "image", "audio", "file", "document")) for kind in kinds)


def task_id(facts: Mapping[str, Any]) -> str | None:
    """The task's id as plain text. An id is preferred to a whole task that is given as an object."""
    given = [facts[key] for key in ("task", "task_id", "instance_id") if facts.get(key) not in (None, "")]
    given += [at(task, key) for task in given for key in ("id", "task_id")]
    if (name := next((task for task in given if isinstance(task, str | int | float)), None)) is not None:
        return str(int(name) if isinstance(name, float) and name.is_integer() else name).strip()
    return f"#{seed_of(given[0]):08x}" if given else None
