"""Compares texts by the words that they share, which needs no model."""

import math
import re
from collections.abc import Mapping

from envrig.rigger.diagnosis.words import words_of

_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s)$")


def terms_of(text: str) -> list[str]:
    """Words without their endings, so that "heating" finds "heat"."""
    return [_ENDING.sub("", word) for word in words_of(text)]


def unit(weights: Mapping[str, float]) -> dict[str, float]:
    length = math.hypot(*weights.values())
    return {term: weight / length for term, weight in weights.items()} if length else {}


def cosine(a: Mapping[str, float], b: Mapping[str, float]) -> float:
    """Of two vectors that `unit` gave."""
    return math.fsum(a[term] * b[term] for term in a.keys() & b.keys())
