"""Reads whether a logged episode was won, from the usual fields or from the one that the user names."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from envrig.core.types import Verdict
from envrig.interop.logs.values import decoded, first_of, lowered, object_of, text_of, word_of

SUCCESS_KEYS = ("success", "won", "resolved", "passed")
SCORE_KEYS = ("score", "reward")
LIKELY_KEYS = ("is_correct", "correct", "is_success", "is_resolved", "solved", "outcome")
"""Logs also use these names for other things, so they count only where they hold a win or a loss."""
_WORDS = dict.fromkeys(("true", "yes", "pass", "passed", "correct", "success", "resolved", "won", "win"), 1.0)
_WORDS |= dict.fromkeys(("false", "no", "fail", "failed", "incorrect", "failure", "unresolved", "lost", "loss"), 0.0)
_UNKNOWN = ("", "none", "null", "nan", "n/a", "unknown")
_DEEPEST, _LISTED, _SAMPLED = 4, 20, 50


def verdict_of(facts: Mapping[str, Any]) -> Verdict | None:
    """The verdict in the usual fields, or None where there is none. Raises ValueError."""
    success, score = _first_number(facts, SUCCESS_KEYS), _first_number(facts, SCORE_KEYS)
    if success not in (None, 0, 1):
        raise ValueError(f'"success" is {success:g}. Write true or false, and give a partial result as "score"')
    if success is None and score is None:
        likely = (_number(facts[key]) for key in LIKELY_KEYS if key in facts)
        success = next((number for number in likely if number in (0, 1)), None)
    if score is None:
        return None if success is None else Verdict(bool(success), success)
    if success is None and score > 1:
        raise ValueError(f'the score is {score:g}, which may be a win or not. Scale it to 0..1, or add "success"')
    won = score >= 1 - 1e-6 if success is None else bool(success)
    return Verdict(won, score if 0 <= score <= 1 else float(won))


def verdict_at(fields: Mapping[str, Any], path: str) -> Verdict | None:
    """The verdict in the field with this dotted path, or None where it is missing or null. Raises ValueError."""
    value = _field(fields, path.strip().lower())
    if isinstance(value, dict | list):
        raise ValueError(f'"{path}" is a list or an object, and an outcome is one value')
    return verdict_of({"score": _first_number({path: value}, (path,))})


def error_of(facts: Mapping[str, Any]) -> str | None:
    """The error that ended the episode. A program that prints a missing one writes "None" or the like."""
    error = facts.get("error")
    if isinstance(error, dict):
        error = first_of(object_of(error), "message", "error")
    return text_of(error) if isinstance(error, str) and word_of(error) not in (*_UNKNOWN, "false", "no", "0") else None


def fields_found(entries: Iterable[Mapping[str, Any]], varying: bool = False) -> str:
    """A sentence that lists the fields which `--outcome` could name, those with values from 0 to 1 first.

    With `varying`, only those whose value differs between entries are listed, and the sentence may be empty.
    """
    numbers: dict[str, list[float]] = {}
    for entry in islice(entries, _SAMPLED):
        for path, value in _leaves(entry, "", _DEEPEST):
            if (number := _number(value)) is not None:
                numbers.setdefault(path, []).append(number)
    paths = sorted(numbers, key=lambda p: (not all(0 <= n <= 1 for n in numbers[p]), len(set(numbers[p])) < 2))
    paths = [path for path in paths if not varying or (len(set(numbers[path])) > 1 and max(numbers[path]) <= 1)]
    if not paths:
        return "" if varying else "It has no field that holds true, false or a number."
    more = f", and {len(paths) - _LISTED} more" if len(paths) > _LISTED else ""
    return f"Fields that could hold it: {', '.join(paths[:_LISTED])}{more}."


def _field(value: object, path: str) -> object:
    """A key may have dots of its own, as OpenTelemetry's do. A list's items are numbered from 0."""
    value = decoded(value)
    if not path:
        return value
    children = lowered(value) if isinstance(value, Mapping) else {}
    if isinstance(value, list):
        children = {str(number): item for number, item in enumerate(value)}
    found = (_field(child, path[len(key) + 1 :]) for key, child in children.items() if f"{path}.".startswith(f"{key}."))
    return next((value for value in found if value is not None), None)


def _leaves(value: object, path: str, depth: int) -> Iterator[tuple[str, object]]:
    if depth and isinstance(value := decoded(value), Mapping):
        for key, child in value.items():
            yield from _leaves(child, f"{path}.{key}" if path else key, depth - 1)
    elif depth and path and isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        yield from ((f"{path}.{number}", item) for number, item in enumerate(value[:2]))
    else:
        yield path, value


def _first_number(facts: Mapping[str, Any], keys: tuple[str, ...]) -> float | None:
    for key in keys:
        if facts.get(key) is not None and word_of(facts[key]) not in _UNKNOWN:
            if (number := _number(facts[key])) is None:
                raise ValueError(f'"{key}" is {facts[key]!r:.60}. Write true, false, a number such as 0.5, or null')
            return number
    return None


def _number(value: object) -> float | None:
    if isinstance(value, dict | list):
        return None
    text = word_of(value)
    try:
        number = _WORDS[text] if text in _WORDS else float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
