"""Puts outside text into a prompt as bounded JSON on one line, so that it cannot pass for the prompt's own words."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from itertools import islice

from envrig.core.episode import Step
from envrig.core.nouns import Action, as_data

_DEPTH = 8
# Unicode's other line breaks, lone surrogates, and the starts of chat templates' tokens such as <|im_start|>.
_UNSAFE = re.compile(r"[\x85\u2028\u2029\ud800-\udfff]|<(?=[|/\w\uff5c])|(?<=\[)[A-Z/](?=[A-Z_]{3,}\])")


@dataclass(frozen=True, slots=True)
class Room:
    """How much a prompt shows: characters of a `text` and of a whole `value`, and how many `steps`."""

    text: int
    value: int
    steps: int


ROOMY = Room(text=400, value=2400, steps=8)
TIGHT = Room(text=100, value=600, steps=4)


def quote(value: object, room: Room) -> str:
    """The value as JSON, with its longest parts cut until it fits."""
    chars, items = room.value, 1000
    while len(text := _dumped(_cut(value, chars, items, _DEPTH))) > room.value + 2 and (chars > 20 or items > 1):
        chars, items = max(20, chars * 2 // 3), max(1, min(items - 1, len(text) // 8, items * 2 // 3))
    return text if len(text) <= room.value + 2 else _dumped(_clip(text, room.value // 2))


def quote_steps(steps: Sequence[Step], room: Room, secrets: Collection[Action] = ()) -> list[str]:
    """A line for each of the first and the last steps: its action, and what was answered."""
    head, tail = room.steps - room.steps // 3, room.steps // 3
    if len(steps) <= room.steps:
        return [_line(step, room, secrets) for step in steps]
    first, last = (quote_steps(part, room, secrets) for part in (steps[:head], steps[-tail:]))
    return [*first, f"({len(steps) - room.steps} more steps)", *last]


def _line(step: Step, room: Room, secrets: Collection[Action]) -> str:
    if step.action in secrets:
        return "(withheld)"
    action, answer = (_dumped(_clip(text, room.text)) for text in (str(step.action or ""), step.shown.text))
    return f"{action} -> {answer}{'' if step.worked else ' (refused)'}"


def _cut(value: object, chars: int, items: int, depth: int) -> object:
    if isinstance(value, Action):
        value = as_data(value)
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    elif isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if value is None or isinstance(value, int | float):
        return value
    if not isinstance(value, Mapping | list | tuple):
        return _clip(str(value), chars)
    if not depth:
        return "…"
    more = len(value) > items
    if isinstance(value, Mapping):
        kept = {_clip(str(k), chars): _cut(v, chars, items, depth - 1) for k, v in islice(value.items(), items)}
        return kept | {"…": "…"} if more else kept
    return [_cut(item, chars, items, depth - 1) for item in value[:items]] + ["…"] * more


def _clip(text: str, chars: int) -> str:
    """Keeps the end too, where a command's error usually stands."""
    tail = chars // 4
    return text if len(text) <= chars else f"{text[: chars - tail - 1]}…{text[-tail:]}"


def _dumped(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
