"""Reads a tool's reply as rows of labelled values, whether it is JSON, a Python literal or lines of text."""

import ast
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias

from envrig.envs.authored.values import values_in
from envrig.sandbox.source import parse

Row: TypeAlias = tuple[tuple[str, str], ...]
"""Pairs of a label and a value. A label is a field's name, or else a position or a shape, and may be repeated."""

NUMBER = re.compile(r"-?\d{1,18}(\.\d{1,18})?")
_LONGEST = 8000
_MOST_ROWS = 200
_MOST_VALUES = 40
_DEPTH = 6
_THOUSANDS = re.compile(r"(?<=[$€£])\d{1,3}(,\d{3})+|(?<= )\d{1,3}(,\d{3})+\.\d\d\b")
_UNIT = re.compile(r"(?<![\w./@:-])(\d+(?:\.\d+)?)(?:[smhdgx]|ms|min|[km][gml]|[KMGT]i?B?)(?![\w/@-])")
_NAMED = re.compile(r"([A-Za-z_]\w{0,40})(?:=|: +)[\"']?(-?[\w./@:-]*\w)")


@lru_cache(maxsize=512)
def rows_of(text: str) -> tuple[Row, ...]:
    text = _THOUSANDS.sub(lambda found: found[0].replace(",", ""), text)
    data = _parsed(text)
    rows = _data_rows(data, (), _DEPTH) if data is not None else _text_rows(text[:_LONGEST])
    return tuple(row for row, _ in zip(filter(None, rows), range(_MOST_ROWS), strict=False))


def column(rows: Iterable[Row], label: str) -> list[str]:
    return list(dict.fromkeys(value for row in rows for name, value in row if name == label))


def field_name(label: str) -> str | None:
    """The name that the reply itself gives a value, if the label is one."""
    named = re.fullmatch(r"(?:in )?(?!word$|sign$|item$|about$)([A-Za-z_]\w*)", label)
    return named[1] if named else None


def shape(value: str) -> str:
    """What ids of one kind share: `ord-530` and `ord-77` are both `ord#`. A number is `#` and a word is `word`."""
    if NUMBER.fullmatch(value):
        return "#"
    start = re.match(r"[A-Za-z]*", value)
    assert start
    return "word" if not re.search(r"\d", value) else f"{start[0] or 'id'}#"


def normal(value: object) -> str:
    """One spelling for a value: 12.50 and 12.5 are the same number."""
    text = json.dumps(value) if value is None or isinstance(value, bool) else str(value)
    return text.rstrip("0").rstrip(".") if "." in text and NUMBER.fullmatch(text) else text


def spellings(value: str) -> set[str]:
    """An amount may be shown in dollars and passed in cents."""
    is_amount = "." in value and NUMBER.fullmatch(value)
    return {value, value.lstrip("-"), *([normal(round(abs(float(value)) * 100, 4))] if is_amount else [])}


def _parsed(text: str) -> object:
    if text[:1] not in ("[", "{", "("):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        try:
            match parse(text).body:
                case [ast.Expr(value=literal)]:
                    return ast.literal_eval(literal)
        except (SyntaxError, ValueError, TypeError, RecursionError):
            pass
    return None


def _data_rows(data: object, inherited: Row, depth: int) -> Iterator[Row]:
    if isinstance(data, dict):
        fields = [(str(name), value) for name, value in data.items()]
    elif isinstance(data, list | tuple | set):
        fields = [(f"@{place}", value) for place, value in enumerate(data)]
    else:
        return
    own = list(inherited)
    for name, value in fields:
        items = value if isinstance(value, list) and isinstance(data, dict) else [value]
        own += [pair for item in items if not _is_nested(item) for pair in _pairs(name, item)]
    yield tuple(own)
    # Values of one type under several names are likely to be a mapping from names, such as balances by account.
    is_mapping = len(fields) > 1 and len({type(value) for _, value in fields}) == 1
    for name, value in fields if depth else ():
        key: Row = ((f"key {depth}", name),) if isinstance(data, dict) else inherited
        if _is_nested(value):
            yield from _data_rows(value, key, depth - 1)
        elif isinstance(value, str) and "\n" in value:
            yield from _text_rows(value)
        elif not isinstance(data, dict) or is_mapping or shape(name) != "word":  # a list of ids, or a mapping from ids
            yield (*key, *_pairs("item", value))


def _is_nested(value: object) -> bool:
    return isinstance(value, dict | list | tuple | set)


def _pairs(name: str, value: object) -> Row:
    words = values_in(value)[:_MOST_VALUES] if isinstance(value, str) and " " in value else []
    words += _UNIT.findall(value)[:_MOST_VALUES] if isinstance(value, str) else []
    return ((name, normal(value)), *((f"in {name}", normal(word)) for word in words))


def _text_rows(text: str) -> Iterator[Row]:
    for line in text.splitlines():
        values = [normal(value) for value in values_in(line)[:_MOST_VALUES]]
        cells = re.split(r"\s*[|\t]\s*| {2,}", line.strip())[:_MOST_VALUES]
        yield (
            *((f"@{place}", value) for place, value in enumerate(values)),
            *((shape(value), value) for value in values),
            *(("#", normal(number)) for number in _UNIT.findall(line)[:_MOST_VALUES]),
            *((name, normal(value)) for name, value in _NAMED.findall(line)),
            *((f"@cell {place}", cell) for place, cell in enumerate(cells) if len(cells) > 1 and cell),
            *(("sign", sign) for sign in re.findall(r"(?<!\S)[*!<>=-]+(?!\S)", line)),
        )
