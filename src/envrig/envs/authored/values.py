"""The values in what tools show and in what they are given."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from envrig.core.types import Action

VALUE = re.compile(r"/?\w+(?:[-./@:]\w+)*")
"""A word, a number, or a name made of them, such as an id, a path or an address."""


def values_in(text: str) -> list[str]:
    # JSON and repr write a line break as two characters, the second of which would join the next word.
    return VALUE.findall(re.sub(r"\\[nrt]", " ", text))


def leaves(value: Any) -> Iterator[str]:
    """The strings and numbers in an argument, as text."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def passed(action: Action) -> list[str]:
    return list(leaves(list(action.args.values())))


def rewritten(action: Action, change: Callable[[str], str]) -> Action:
    """The action with the text of each string and number changed. A number that would be none stays as it is."""

    def visit(value: Any) -> Any:
        if isinstance(value, dict):
            return {change(key): visit(item) for key, item in value.items()}
        if isinstance(value, list):
            return [visit(item) for item in value]
        if value is None or isinstance(value, bool):
            return value
        try:
            return type(value)(change(str(value)))
        except ValueError:
            return value

    return Action(action.tool, {name: visit(value) for name, value in action.args.items()})


def replaced(action: Action, swaps: dict[str, str]) -> Action:
    return rewritten(action, lambda text: VALUE.sub(lambda found: swaps.get(found[0], found[0]), text))


def records(texts: Iterable[str]) -> list[list[str]]:
    """The values of each line, row or JSON object, without repeats."""
    parts = (part for text in texts for part in re.split(r"\n|(?<=[)}\]]), (?=[({\[\"'])", text))
    return [list(values) for values in dict.fromkeys(tuple(values_in(part)[:30]) for part in parts) if values]


def look_alikes(action: Action, shown: list[list[str]]) -> Iterator[Action]:
    """The same call about another record: each value that came from one row is taken from its place in another."""
    given = list(dict.fromkeys(value for text in passed(action) for value in values_in(text)))
    for row in sorted(shown, key=lambda row: -len(set(row).intersection(given)))[:2]:
        places = [row.index(value) for value in given if value in row]
        for other in shown:
            if len(other) == len(row) and all(_shape(row[n]) == _shape(other[n]) for n in range(len(row))):
                swapped = replaced(action, {row[place]: other[place] for place in places})
                if swapped != action:
                    yield swapped


def _shape(value: str) -> tuple[bool, bool]:
    return value[0].isdigit(), value.isalpha()
