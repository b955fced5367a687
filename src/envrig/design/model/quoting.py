"""Puts outside text into a prompt as bounded JSON on one line, so that it cannot pass for the prompt's own words."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import islice

from envrig.core.episode import Step
from envrig.core.types import Action, as_data

_STEPS_BEFORE, _STEPS_AFTER = 3, 2
_DEPTH = 8
_MOST_ITEMS = 1000
_FEWEST_CHARS = 20
# Unicode's other line breaks, lone surrogates, and the starts of chat templates' tokens such as <|im_start|>.
_UNSAFE = re.compile(r"[\x85\u2028\u2029\ud800-\udfff]|<(?=[|/\w\uff5c])|(?<=\[)[A-Z/](?=[A-Z_]{3,}\])")


@dataclass(frozen=True, slots=True)
class Limits:
    """How much a prompt shows: characters of a `text` and of a whole `value`, and how many `steps`.

    `full_text` is for the steps around a mistake, and is meant to cut only what would fill the context.
    """

    text: int
    value: int
    steps: int
    full_text: int = 0


USUAL = Limits(text=400, value=2400, steps=8, full_text=6000)
REDUCED = Limits(text=100, value=600, steps=4, full_text=400)


def quote(value: object, limits: Limits) -> str:
    """The value as JSON, with its long texts and lists cut until it fits."""
    chars, items = limits.value, _MOST_ITEMS
    while chars > _FEWEST_CHARS or items > 1:
        with suppress(_TooLong):
            if len(text := _dumped(_Cutter(chars, items, limits.value).cut(value, _DEPTH))) <= limits.value + 2:
                return text
        chars, items = max(_FEWEST_CHARS, chars * 2 // 3), max(1, items * 2 // 3)
    return '"…"'


def quote_steps(steps: Sequence[Step], limits: Limits, secrets: Collection[Action] = ()) -> list[str]:
    """A line for each of the first and the last steps: its action, and what was answered."""
    head, tail = limits.steps - limits.steps // 3, limits.steps // 3
    if len(steps) <= limits.steps:
        return [_line(step, limits, secrets) for step in steps]
    first, last = (quote_steps(part, limits, secrets) for part in (steps[:head], steps[-tail:]))
    return [*first, f"({len(steps) - limits.steps} more steps)", *last]


def quote_around(steps: Sequence[Step], number: int, limits: Limits, secrets: Collection[Action] = ()) -> list[str]:
    """Numbered lines, in full, for the step with this number and its neighbours. Steps count from 1."""
    in_full = replace(limits, text=limits.full_text)
    numbers = range(max(number - _STEPS_BEFORE, 1), min(number + _STEPS_AFTER, len(steps)) + 1)
    return [f"{n}. {_line(steps[n - 1], in_full, secrets)}" for n in numbers]


def _line(step: Step, limits: Limits, secrets: Collection[Action]) -> str:
    if step.action in secrets:
        return "(withheld)"
    action, answer = (_dumped(_clip(text, limits.text)) for text in (str(step.action or ""), step.shown.text))
    return f"{action} -> {answer}{'' if step.worked else ' (refused)'}"


class _TooLong(Exception):
    pass


@dataclass(slots=True)
class _Cutter:
    """Cuts a value to size. It raises _TooLong once `left` characters are spent to bound the work."""

    chars: int
    items: int
    left: int

    def cut(self, value: object, depth: int) -> object:
        if isinstance(value, Action):
            value = as_data(value)
        elif is_dataclass(value):
            value = {field.name: getattr(value, field.name) for field in fields(value)}
        elif isinstance(value, set | frozenset):
            value = sorted(value, key=str)
        if not isinstance(value, Mapping | list | tuple):
            text = self._text(value)
            return value if value is None or isinstance(value, int | float) else text
        if not depth:
            return self._text("…")
        more = len(value) > self.items
        if isinstance(value, Mapping):
            kept = {self._text(key): self.cut(item, depth - 1) for key, item in islice(value.items(), self.items)}
            return kept | {"…": "…"} if more else kept
        return [self.cut(item, depth - 1) for item in value[: self.items]] + ["…"] * more

    def _text(self, value: object) -> str:
        text = _clip(str(value), self.chars)
        self.left -= max(len(text), 1)
        if self.left < 0:
            raise _TooLong
        return text


def _clip(text: str, chars: int) -> str:
    """Cut the middle of a text. The end is kept, as that is where a command's error usually stands."""
    tail = chars // 4
    return text if len(text) <= chars else f"{text[: chars - tail - 1]}…{text[-tail:]}"


def _dumped(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
