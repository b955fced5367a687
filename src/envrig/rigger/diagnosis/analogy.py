"""What the wins of other tasks say about a task that has no reference and was never won."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from envrig.rigger.diagnosis.deeds import Deed, Role
from envrig.rigger.diagnosis.routes import Need, Route
from envrig.rigger.diagnosis.traces import Fate, Move, Trace
from envrig.rigger.diagnosis.words import words_of

_CHANCE = 0.005
_FEWEST = 3
_NEARLY_ALL = 0.85
_MOST_TASKS = 300
_MOST_OF_A_KIND = 4
_TOKEN = re.compile(r"\w+")

_Step = tuple[str, int]
"""A kind of work, and which of that kind it is in a route: ("put", 2)."""


class Analogy:
    def __init__(self, known: Sequence[tuple[Trace, Route]], searching: Collection[str]) -> None:
        """`known` holds a trace, a win where there is one, and the route of each task that has a route."""
        known = known[:: len(known) // _MOST_TASKS + 1]
        self._searching = searching
        self._examples: dict[str, Deed] = {}
        self._places: defaultdict[_Step, float] = defaultdict(float)
        with_word: defaultdict[str, Counter[_Step]] = defaultdict(Counter)
        support: Counter[str] = Counter()
        given: Counter[tuple[str, str]] = Counter()
        used: Counter[tuple[str, str]] = Counter()
        for trace, route in known:
            steps = list(self._learn_steps(route))
            for word in _words(trace):
                with_word[word].update(steps)
                support[word] += 1
            for move, slot, is_given in self._arguments(trace) if trace.episode.won else ():
                used[move.deed.kind, slot] += 1
                given[move.deed.kind, slot] += is_given
        self._seen = with_word[""]
        self._given = {slot for slot, uses in used.items() if given[slot] >= max(_FEWEST, _NEARLY_ALL * uses)}
        self._implied: defaultdict[str, set[_Step]] = defaultdict(set)
        for word, counts in with_word.items():
            for step, count in counts.items():
                by_chance = (self._seen[step] / len(known)) ** count >= _CHANCE
                if count >= max(_FEWEST, _NEARLY_ALL * support[word]) and not (word and by_chance):
                    self._implied[word].add(step)
        for kind in self._examples:
            for verb in words_of(kind)[:1]:
                self._implied[verb].add((kind, 1))

    def route(self, trace: Trace) -> Route:
        """The kinds of work that go with the words of the request."""
        steps = {step for word in _words(trace) for step in self._implied.get(word, ())}
        ordered = sorted(steps, key=lambda step: (step[1], self._places[step] / self._seen[step], step))
        return Route(frozenset(), tuple(Need(self._examples[kind], True) for kind, _ in ordered))

    def stray(self, trace: Trace) -> Move | None:
        """The first work done on something that the agent was not given, where wins keep to what they are given."""
        strays = (m for m, slot, given in self._arguments(trace) if not given and (m.deed.kind, slot) in self._given)
        return next(strays, None) if self._given else None

    def _learn_steps(self, route: Route) -> Iterator[_Step]:
        nth: Counter[str] = Counter()
        for place, need in enumerate(route.needs, 1):
            nth[need.deed.kind] += 1
            if nth[need.deed.kind] <= _MOST_OF_A_KIND:
                step = need.deed.kind, nth[need.deed.kind]
                self._places[step] += place / len(route.needs)
                self._examples.setdefault(need.deed.kind, need.deed)
                yield step

    def _arguments(self, trace: Trace) -> Iterator[tuple[Move, str, bool]]:
        """Each argument of each piece of work, and whether the request or a person or a read had given it."""
        given = set(_TOKEN.findall(trace.request.lower()))
        for move in trace.moves:
            deed = move.deed
            if move.fate is not Fate.WORKED:
                continue
            if deed.role is Role.WORK and deed.kind not in self._searching:
                for slot, value in deed.slots:
                    yield move, slot, given.issuperset(_TOKEN.findall(value.lower()))
            elif not deed.command:
                given.update(_TOKEN.findall(move.answer[:4000].lower()))


def _words(trace: Trace) -> set[str]:
    """The request's words, and the empty word, which every request has."""
    return {"", *words_of(trace.request[:1000])}
