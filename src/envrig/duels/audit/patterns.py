"""Splits a call into the part that stands in the solution's code and the values that it had to find."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

from envrig.certify.shown import IS_SQL
from envrig.core.types import Action
from envrig.duels.audit.rows import NUMBER, normal, shape
from envrig.envs.authored.values import VALUE, leaves, passed

# A blank is written with characters from Unicode's private range, which no ordinary argument holds.
TEXT, NUMERIC, TEXTS, NUMERICS, OTHER = (f"\ue000{kind}\ue001" for kind in "snlmo")
_BLANK = re.compile('"\ue000([snlmo])\ue001"|\ue000w([^\ue001]*)\ue001')
_SEPARATOR = re.compile(r"'?[ ,]+'?")
_GENERAL_SQL = re.compile(r"(?is)\b(where|case|join|having|group)\b|.\bselect\b")


def word_blank(separator: str = " ") -> str:
    """A blank inside a command. Several values are joined by the separator."""
    return f"\ue000w{separator}\ue001"


@dataclass(frozen=True, slots=True)
class Pattern:
    """A call with blanks, such as `quarantine _`. `arguments` is their JSON."""

    tool: str
    arguments: str

    @classmethod
    def of(cls, tool: str, arguments: dict[str, Any]) -> Self:
        return cls(tool, json.dumps(arguments, ensure_ascii=False))

    @property
    def blanks(self) -> int:
        return len(_BLANK.findall(self.arguments))

    def takes_several(self, blank: int) -> bool:
        """A call's only text may, since a test might look for the answer inside it."""
        kind = _BLANK.findall(self.arguments)[blank][0]
        return kind in ("", "l", "m") or (kind == "s" and self.blanks == 1)

    def filled(self, values: Sequence[Sequence[str]]) -> Action | None:
        """The call with one or more values in each blank, or None if they do not fit."""
        left = iter(values)

        def fill(blank: re.Match[str]) -> str:
            given = list(next(left))
            if blank[1] is None:
                return json.dumps(blank[2].join(given), ensure_ascii=False)[1:-1]
            if blank[1] in "nm" and not all(NUMBER.fullmatch(value) for value in given):
                raise ValueError
            typed = [json.loads(value) for value in given] if blank[1] in "nm" else given
            single = " ".join(given) if blank[1] == "s" else typed[0]
            return json.dumps(typed if blank[1] in "lm" else single, ensure_ascii=False)

        try:
            return Action(self.tool, json.loads(_BLANK.sub(fill, self.arguments)))
        except (ValueError, LookupError, StopIteration):
            return None


@dataclass(frozen=True, slots=True)
class Step:
    """A call of the solution, with the values in each blank of its pattern."""

    action: Action
    pattern: Pattern
    values: tuple[tuple[str, ...], ...]

    @classmethod
    def of(cls, action: Action, is_fixed: Callable[[str], bool]) -> Self:
        found: list[tuple[str, ...]] = []

        def blank(kind: str, values: Sequence[object]) -> str:
            found.append(tuple(map(normal, values)))
            return kind

        def visit(value: Any) -> Any:
            if value is None or isinstance(value, bool) or value in ([], {}, ""):
                return value
            if isinstance(value, dict):
                named = all(map(is_fixed, value))
                return {key: visit(item) for key, item in value.items()} if named else blank(OTHER, [*leaves(value)])
            if isinstance(value, list):
                if any(isinstance(item, dict | list) for item in value):
                    return blank(OTHER, [leaf for leaf in leaves(value) if not is_fixed(leaf)])
                if is_fixed(str(value[0])):
                    return [visit(item) for item in value]
                return blank(TEXTS if isinstance(value[0], str) else NUMERICS, value)
            words = VALUE.findall(str(value))
            if all(map(is_fixed, words)):
                return value
            if isinstance(value, str) and " " in value and is_fixed(words[0]):
                return _command(value, is_fixed, blank)
            return blank(TEXT if isinstance(value, str) else NUMERIC, [value])

        arguments = {name: visit(value) for name, value in action.args.items()}
        return cls(action, Pattern.of(action.tool, arguments), tuple(found))

    def with_values(self, blank: int, values: Sequence[str]) -> "Step":
        """The step with other values in one blank, or itself if they do not fit."""
        filling = (*self.values[:blank], tuple(values), *self.values[blank + 1 :])
        action = self.pattern.filled(filling)
        return Step(action, self.pattern, filling) if action else self


def is_sql(action: Action) -> bool:
    """`update NAME` is a command of many command lines, so the first word does not decide."""
    keywords = r"(?i)\b(select|from|set|into|table|index|view|trigger|pragma)\b"
    return any(IS_SQL.match(text) and re.search(keywords, text) for text in passed(action))


def is_general_sql(action: Action) -> bool:
    """Whether the statement does its own finding out, so that making it on every seed takes understanding."""
    return is_sql(action) and any(_GENERAL_SQL.search(text.strip()) for text in passed(action))


def without_where(statement: str) -> str:
    """Up to its first WHERE outside all brackets."""
    for found in islice(re.finditer(r"(?is)\swhere\s", statement), 20):
        if (start := statement[: found.start()]).count("(") == start.count(")"):
            return start
    return statement


def _command(text: str, is_fixed: Callable[[str], bool], blank: Callable[[str, list[str]], str]) -> str:
    """Neighbouring values of one kind share a blank, since their number may differ from seed to seed."""
    groups: list[list[re.Match[str]]] = []
    for word in VALUE.finditer(text):
        if is_fixed(word[0]):
            continue
        last = groups[-1][-1] if groups else None
        between = text[last.end() : word.start()] if last else ""
        alike = last and _SEPARATOR.fullmatch(between) and shape(last[0]) == shape(word[0])
        if alike and ("," in between or shape(word[0]) not in ("#", "word")):
            groups[-1].append(word)
        else:
            groups.append([word])
    parts, done = [], 0
    for group in groups:
        separator = text[group[0].end() : group[1].start()] if len(group) > 1 else " "
        parts += [text[done : group[0].start()], blank(word_blank(separator), [word[0] for word in group])]
        done = group[-1].end()
    return "".join(parts) + text[done:]
