"""Which words and numbers an agent has been shown, and which it could guess. The duel audit uses this too."""

import re
import sqlite3
import string
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import cache
from importlib.resources import files

from envrig.core.types import Action
from envrig.envs.authored.values import rewritten

PIECE = re.compile(r"(?<![\w.])\d+\.\d+(?!\w|\.\w)|[^\W_]+")
IS_SQL = re.compile(r"(?i)\s*(select|insert|update|delete|create|alter|drop|with|replace|pragma|begin|savepoint)\b")
_NUMBER = re.compile(r"\d{1,18}(\.\d{1,18})?")
_RUN = re.compile(r"[0-9]+|[^\W\d_]+")
_ENDING = re.compile(r"(ing|ed|es|s|e|d)$")
_ALPHABETS = (string.ascii_lowercase, string.ascii_uppercase, "123456789")  # JSON has no number that starts with 0
SCRAMBLE = str.maketrans("".join(_ALPHABETS), "".join(signs[3:] + signs[:3] for signs in _ALPHABETS))
_SMALL = 31
_CUSTOMARY = {0.001, 0.005, 0.01, 0.1, 0.25, 0.5, 1.5, 32, 48, 50, 52, 59, 60, 64, 65, 80, 90, 96, 97, 99, 122, 128}
_CUSTOMARY |= {200, 255, 256, 365, 443, 512, 600, 644, 700, 755, 1024, 1440, 3600, 86400}
_CUSTOMARY |= {10**power - less for power in range(2, 13) for less in (0, 1)}
_UNITS = (1, 100, 1000, 0.01, 0.001, 7, 24, 60, 3600, 86400, 1024)
_TENS = {"ten": 10, "twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80}


class ShownValues:
    """The words and numbers in the texts seen so far. `opening` is the goal and the descriptions of the tools."""

    def __init__(self, opening: Iterable[str]) -> None:
        self._words: set[str] = set()
        self._numbers: set[float] = set()
        self.add(opening)
        self._numbers |= {number for word, number in _TENS.items() if word in self._words}
        self._bounds = {number + step for number in self._numbers for step in (-1, 1)}

    def add(self, texts: Iterable[str]) -> None:
        for text in texts:
            text = f"{text} {re.sub(r'(?<=[0-9]),(?=[0-9]{3})', '', text)}" if "," in text else text
            text = re.sub(r"\\[nrt]", " ", text).lower()
            for piece in {*PIECE.findall(text), *_RUN.findall(text), *re.findall(r"\d+\.\d+", text)}:
                self._words |= {piece, _stem(piece)}
                if (number := number_in(piece)) is not None:
                    self._numbers.add(number)

    def has(self, piece: str) -> bool:
        """Whether a word or a number was shown, in this or another ending or unit."""
        if (number := number_in(piece)) is None:
            parts = _RUN.findall(piece)
            joined = len(parts) == 2 and all(part in self._words for part in parts)
            return piece in self._words or (piece.isalpha() and _stem(piece) in self._words) or joined
        percents = (100 * number - 100, 100 - 100 * number, number - 100, 100 - number)
        meant = [*(number / unit for unit in _UNITS), *(percents if number <= 2 else ())]
        return number in self._bounds or any(round(one, 6) in self._numbers for one in meant if one or not number)


def pieces(text: str) -> list[str]:
    """The words and numbers of a text, in lower case."""
    return PIECE.findall(text.lower())


def number_in(piece: str) -> float | None:
    return float(piece) if _NUMBER.fullmatch(piece) else None


def is_guessable(piece: str, in_sql: bool = False) -> bool:
    if (number := number_in(piece)) is not None:
        return (number <= _SMALL and number.is_integer() and len(piece.partition(".")[0]) < 3) or number in _CUSTOMARY
    common, sql = _vocabulary()
    return (piece.isascii() and piece.isalpha() and len(piece) < 3) or piece in common or (in_sql and piece in sql)


def substitutes(piece: str) -> list[str]:
    """Values to try in a piece's place. For a number, a larger and a smaller, since any beyond a bound may do."""
    if (number := number_in(piece)) is None:
        return [piece.translate(SCRAMBLE) if piece.isascii() else "zq"]
    if not piece.isdigit():
        return [str(round(number * 2, 6)), str(round(number / 2, 6))]
    return [str(other).zfill(len(piece)) for other in (int(piece) * 2 + 1, int(piece) // 2)]


def with_substitute(action: Action, piece: str, other: str) -> Action:
    """The action with `other` in place of `piece` in all its arguments."""
    return rewritten(action, lambda text: substituted(text, piece, other))


def substituted(text: str, piece: str, other: str) -> str:
    """The text with `other` in place of `piece`. Each letter keeps the case of the one that it replaces."""

    def swap(word: str) -> str:
        return "".join(new.upper() if word[n : n + 1].isupper() else new for n, new in enumerate(other))

    def is_piece(word: str) -> bool:
        same_decimal = "." in piece and "." in word and number_in(word) == number_in(piece)  # 83.4 and 83.40
        return word.lower() == piece or same_decimal

    return PIECE.sub(lambda found: swap(found[0]) if is_piece(found[0]) else found[0], text)


def _stem(word: str) -> str:
    stem = re.sub(r"([a-z])\1$", r"\1", _ENDING.sub("", word))
    return stem if len(stem) > 2 and word.isalpha() else word


@cache
def _vocabulary() -> tuple[frozenset[str], frozenset[str]]:
    """Words of any command line, and those of SQL."""
    common, _, sql = files("envrig.certify").joinpath("guessable.txt").read_text("utf-8").partition("\n\n")
    with closing(sqlite3.connect(":memory:")) as db, suppress(sqlite3.Error):
        sql += " ".join(name for (name,) in db.execute("select name from pragma_function_list"))
    return frozenset(common.split()), frozenset(pieces(sql))
