"""Parses `answer_position`, tolerating the published files' stray quotes, spaces and full-width signs."""

import re
from typing import NamedTuple

_LAST_ROW, _LAST_COLUMN = 1_048_576, 16_384
_PART = re.compile(r"\s*(?:'(?:[^'!]|'')*'!)?[^,]+")
_CORNER = re.compile(r"([A-Z]{0,3})([0-9]{0,7})")


class Area(NamedTuple):
    """A block of cells, counted from 1 with both ends included. No sheet stands for the gold file's first."""

    sheet: str | None
    top: int
    left: int
    bottom: int
    right: int


def parse_areas(position: str) -> tuple[Area, ...]:
    """Raises ValueError unless every part holds a cell, since comparing no cells would pass any workbook."""
    parts = [part.strip() for part in _PART.findall(position.replace("\N{FULLWIDTH COMMA}", ",")) if part.strip()]
    if not parts:
        raise ValueError("it names no cells")
    return tuple(map(_area, parts))


def _area(part: str) -> Area:
    sheet, _, cells = part.rpartition("!")
    ends = re.sub(r"[\s$']", "", cells).upper().replace("\N{FULLWIDTH COLON}", ":").split(":")
    first, last = _CORNER.fullmatch(ends[0]), _CORNER.fullmatch(ends[-1])
    if first and last and len(ends) <= 2:
        shape = [bool(half) for half in first.groups()]
        # Whole columns (A:G) and whole rows (2:4) need two ends of the same shape.
        if shape == [bool(half) for half in last.groups()] and (all(shape) or (any(shape) and len(ends) == 2)):
            top, bottom = int(first[2] or 1), int(last[2] or _LAST_ROW)
            left, right = _column(first[1]) or 1, _column(last[1]) or _LAST_COLUMN
            if 1 <= top <= bottom <= _LAST_ROW and left <= right <= _LAST_COLUMN:
                return Area(sheet.strip("'").replace("''", "'") or None, top, left, bottom, right)
    raise ValueError(f"{part!r:.80} holds no cells")


def _column(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
