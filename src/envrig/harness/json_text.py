"""Edits to an observation's text that keep a JSON object or array valid JSON."""

import json
from collections.abc import Callable
from typing import Any, TypeAlias

Container: TypeAlias = dict[str, Any] | list[Any]
CUT = "…"
NOTE = "note"


def parse(text: str) -> Container | None:
    """The object or array that the whole text is, if it is one."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        data: Container = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return data


def with_note(text: str, note: str) -> str:
    """The text with a further line, or JSON with a further key, so that code which reads it finds all as it was."""
    if (data := parse(text)) is None:
        return f"{text}\n{note}"
    if isinstance(data, list) and not (data and isinstance(data[-1], dict)):
        data = {"result": data}
    target, key = data if isinstance(data, dict) else data[-1], NOTE
    while key in target:
        key = f"_{key}"
    target[key] = note
    return dump(data)


def as_error(message: str) -> str:
    return message if parse(message) is not None else dump({"error": message})


def shortened(text: str, chars: int) -> str:
    """The first `chars` characters and an ellipsis. JSON keeps about as many, and its brackets are closed."""
    if len(text) <= chars:
        return text
    data = parse(text)
    return text[:chars] + CUT if data is None else dump(_within(data, chars))


def replaced(text: str, edit: Callable[[str], str], replacement: str) -> str:
    """`edit(text)`, unless that breaks JSON. Then each value is edited, or replaced if it matches with its key."""
    edited = edit(text)
    if edited == text or parse(edited) is not None or (data := parse(text)) is None:
        return edited

    def visit(value: Any, member: str = "") -> Any:
        if isinstance(value, dict):
            inside: Any = {key: visit(item, dump({key: item})[1:-1]) for key, item in value.items()}
        elif isinstance(value, list):
            inside = [visit(item, dump(item)) for item in value]
        else:
            written = value if isinstance(value, str) else dump(value)
            inside = value if (changed := edit(written)) == written else changed
        return replacement if inside == value and edit(member) != member else inside

    # A match that spans several values is in none of them, and must still be hidden.
    result = visit(data)
    return dump({"result": edited} if result == data else result)


def _within(value: Any, room: int) -> Any:
    """The start of a value. A number is never cut, since it would read as another number."""
    if len(dump(value)) <= room:
        return value
    if isinstance(value, str):
        return value[: max(room - 1, 0)] + CUT
    if not isinstance(value, dict | list):
        return CUT
    kept: list[tuple[Any, Any]] = []
    room -= 1
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if (room := room - (len(dump(key)) + 2 if isinstance(value, dict) else 0)) <= 0:
            kept.append((CUT, CUT))
            break
        kept.append((key, _within(item, room)))
        if (room := room - len(dump(item))) < 0:
            break
        room -= 2
    return dict(kept) if isinstance(value, dict) else [item for _, item in kept]


def dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
