"""Lenient parsing of what models write."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from envrig.models.chat import Call

_FENCE = re.compile(r"\A```(?:\w*\n|json)?(.*)```\Z", re.DOTALL)


def split_reasoning(content: str) -> tuple[str, str]:
    """Split into (reasoning, text). The opening <think> may be missing, since many chat templates write it."""
    reasoning, closed, text = content.rpartition("</think>")
    if closed and not isinstance(_json_or_none(content), dict):
        return reasoning.strip().removeprefix("<think>").strip(), text.strip()
    text = content.strip()
    return (text.removeprefix("<think>").strip(), "") if text.startswith("<think>") else ("", text)


def unfenced(text: str) -> str:
    """The text without a Markdown code fence around the whole of it."""
    return _FENCE.sub(r"\1", text.strip()).strip()


def read_choice(text: str, choices: Sequence[str]) -> str:
    """The choice that the text names, bare or as JSON. If it names none, the text itself."""
    if text in choices:
        return text
    text = unfenced(text)
    value = _json_or_none(text)
    if isinstance(value, dict) and len(value) == 1:
        (value,) = value.values()
    if isinstance(value, str):
        text = value
    alike = [choice for choice in choices if choice.casefold() == text.strip().casefold()]
    return alike[0] if len(alike) == 1 else text


def read_call(call_id: str, name: str, arguments: object, cut_off: bool = False) -> Call:
    """A call from arguments that are JSON text, that text encoded again, an object, or empty."""
    if cut_off:
        return Call(call_id, name, {}, "The reply met the token limit before the call was complete.", cut_off=True)
    value = arguments
    for _ in range(2):
        if isinstance(value, str):
            try:
                value = read_json(value) if value.strip() else None
            except ValueError as error:
                problem = f"The arguments {value!r:.200} are not valid JSON: {error}."
                return Call(call_id, name, {}, problem, cut_off=str(error).startswith("EOF") and value is arguments)
    if value is None or value == []:
        return Call(call_id, name, {})
    if isinstance(value, dict):
        return Call(call_id, name, value)
    return Call(call_id, name, {}, f"The arguments must be a JSON object, not {json.dumps(value):.200}.")


def read_json(text: str) -> Any:
    """Parse JSON. The ValueError starts with "EOF" if the text is valid but incomplete."""
    # Models often leave line breaks and tabs in strings unescaped, and mean just those.
    text = re.sub(r'"(?:[^"\\]++|\\.)*+"?', lambda found: found[0].translate(_ESCAPES), text, flags=re.DOTALL)
    return from_json(text.encode(errors="replace"), allow_inf_nan=False)


_ESCAPES = str.maketrans({"\n": r"\n", "\r": r"\r", "\t": r"\t"})


def _json_or_none(text: str) -> Any:
    try:
        return read_json(text)
    except ValueError:
        return None
