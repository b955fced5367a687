"""Compares texts by the words that they share, which needs no model."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

from envrig.diagnosis.words import words_of

_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s)$")
_STOP_WORDS = re.compile(
    "a|an|the|some|any|this|that|these|those|it|its|they|them|their|you|your|i|my|we|is|are|was|were|be|been|has|have"
    "|and|or|if|when|as|at|by|for|from|in|into|of|on|onto|to|with|must|should|can|will|please|use|task|goal"
)


class WordEmbedder:
    """Embeds a text as counts of words and bigrams. TF-IDF would match tasks by their objects, not by their type."""

    async def embed(self, texts: Sequence[str]) -> list[dict[str, float]]:
        return list(map(vector_of, texts))

    def similarity(self, a: Mapping[str, float], b: Mapping[str, float]) -> float:
        return cosine(a, b)


def terms_of(text: str) -> list[str]:
    """The stemmed words of a text, without stop words, so that "heating" finds "heat"."""
    return [_ENDING.sub("", word) for word in words_of(text) if not _STOP_WORDS.fullmatch(word)]


def vector_of(text: str) -> dict[str, float]:
    terms = terms_of(text)
    weights = {term: 1 + math.log(n) for term, n in Counter([*terms, *map(" ".join, pairwise(terms))]).items()}
    length = math.hypot(*weights.values())
    return {term: weight / length for term, weight in weights.items()}


def cosine(a: Mapping[str, float], b: Mapping[str, float]) -> float:
    # An exact sum does not depend on the order of a set, which differs between processes.
    return math.fsum(a[term] * b[term] for term in a.keys() & b.keys())
