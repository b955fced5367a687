"""Whether an answer is right, by the rules of Databricks' scorer. Where those are odd, they are followed anyway."""

import re
from collections.abc import Sequence
from typing import NamedTuple

LONGEST = 250

_UNIT_REACH = 20
_UNITS = {
    name: re.compile(rf"\b(?:{name}s?{letter})\b")
    for name, letter in (("trillion", ""), ("billion", "|b"), ("million", "|m"), ("thousand", "|k"))
}
"""If several units are near a number, the first in this list counts."""
_MEASURE = re.compile(r"\b(?:(?:trillion|billion|million|thousand|hundred)s?|percent(?:age)?)\b")
_CURRENCY = "[$£€¥₹¢₩₽]"
_AMOUNT = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?"
_DEBIT = re.compile(rf"\( ?(?P<currency>{_CURRENCY})? ?(?P<amount>{_AMOUNT}) ?\)")
_GROUPED = re.compile(r"(?<![\d.])\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)")
_NUMBER = re.compile(r"(-?\d+\.?\d*)%?")
_LIST = re.compile(r"\[([^\[\]]+)\]")


class _Number(NamedTuple):
    value: float
    unit: str | None = None

    def accepts(self, given: "_Number", tolerance: float) -> bool:
        if self.unit and given.unit and self.unit != given.unit:
            return False
        return abs(given.value - self.value) / abs(self.value) <= tolerance if self.value else not given.value


def is_correct(truth: str, reply: str, tolerance: float = 0.0) -> bool:
    """`tolerance` is relative to the truth. Outside 0 to 1, nothing is correct."""
    answer = _final(reply).strip()
    if not 0 <= tolerance <= 1 or len(answer.splitlines()) != 1 or len(answer) > LONGEST:
        return False
    if "unable to determine" in answer.lower():
        return False
    wanted, given = _numbers(truth), _numbers(answer)
    if not wanted:
        return not given and _phrase(truth) == _phrase(answer)
    if re.search("<[^>]*>", answer):
        return False
    words = _words(truth)
    if not any(_is_year(number.value) for number in wanted) and not (words and len(wanted) == 1):
        given = [number for number in given if not _is_year(number.value)]
    as_many = len(given) == len(wanted)
    if len(wanted) > 1 and (items := _bracketed(truth)) and _lists(items, wanted, 0):
        in_order = as_many and all(w.accepts(g, tolerance) for w, g in zip(wanted, given, strict=True))
        return in_order or _lists(_bracketed(answer) or _tidy(answer), wanted, tolerance)
    said = _words(answer)
    if words and not (said and (words in said or said in words)):
        return False
    return as_many and all(any(number.accepts(other, tolerance) for other in given) for number in wanted)


def spellings(truth: str) -> list[str]:
    """The truth as published, then without signs and units, and so again with thousands commas; if they are correct."""
    bare = _tidy(_MEASURE.sub("", _ungrouped(_signed(truth)).lower()).replace("%", "")).strip("[] ")
    grouped = re.sub(r"(?<![\d.])\d{4,20}(?!\d)", lambda digits: f"{int(digits[0]):,}", bare)
    return [text for text in dict.fromkeys([" ".join(truth.split()), bare, grouped]) if is_correct(truth, text)]


def _final(reply: str) -> str:
    """What the last FINAL_ANSWER tag holds, or else all of it."""
    for closed in reversed(re.split("(?i)</final_answer>", reply)[:-1]):
        if opening := re.search("(?i)<final_answer>", closed):
            return closed[opening.end() :]
    return reply


def _tidy(text: str) -> str:
    return " ".join(text.replace("\N{MINUS SIGN}", "-").split())


def _is_year(value: float) -> bool:
    return value.is_integer() and 1900 <= value <= 2100


def _signed(text: str) -> str:
    """Without currency signs, and with a minus for an accountant's brackets."""

    def negative(debit: re.Match[str]) -> str:
        year = not debit["currency"] and _is_year(float(debit["amount"].replace(",", "")))
        return debit[0] if year else f"-{debit['amount']}"

    return re.sub(_CURRENCY, "", _DEBIT.sub(negative, _tidy(text)))


def _ungrouped(text: str) -> str:
    return _GROUPED.sub(lambda number: number[0].replace(",", ""), text)


def _numbers(text: str) -> list[_Number]:
    text = _ungrouped(_signed(text))
    numbers = []
    for found in _NUMBER.finditer(text):
        near = text[max(0, found.start() - _UNIT_REACH) : found.end() + _UNIT_REACH].lower()
        numbers.append(_Number(float(found[1]), next((name for name in _UNITS if _UNITS[name].search(near)), None)))
    return numbers


def _words(text: str) -> str:
    """What stands beside the numbers and their units, such as a month; a lone letter is nothing."""
    rest = _MEASURE.sub("", _NUMBER.sub("", _tidy(text).lower()).replace(",", ""))
    words = " ".join(re.findall(r"\w+", rest))
    return words if len(words) > 1 else ""


def _phrase(text: str) -> list[str]:
    return re.sub(r"\([^)]*\)", "", text.strip().lower().strip('"').strip("'")).split()


def _bracketed(text: str) -> str | None:
    """The inside of the text's only list, if no digit stands outside it."""
    parts = _LIST.split(_tidy(text))
    return parts[1] if len(parts) == 3 and not re.search(r"\d", parts[0] + parts[2]) else None


def _lists(items: str, wanted: Sequence[_Number], tolerance: float) -> bool:
    """Whether some reading of the commas, each between items or between thousands, gives these numbers in order."""
    pieces = items.split(",")
    reached = {0}
    for number in wanted:
        starts, reached = reached, set()
        for start in starts:
            for end in range(start + 1, len(pieces) + 1):
                item = re.fullmatch(rf"(-?{_AMOUNT})%?", _signed(",".join(pieces[start:end])))
                if item and number.accepts(_Number(float(item[1].replace(",", ""))), tolerance):
                    reached.add(end)
    return len(pieces) in reached
