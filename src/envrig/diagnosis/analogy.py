"""Infers the steps that a task needs from other tasks' wins, for a task with no reference and no win."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from statistics import fmean

from envrig.diagnosis.actions import NormalizedAction
from envrig.diagnosis.routes import NeededStep, Route
from envrig.diagnosis.traces import WORKED, Trace, TraceStep
from envrig.diagnosis.words import words_of

_CHANCE = 0.005
_FEWEST = 3
_NEARLY_ALL = 0.85
_MOST_TASKS = 300
_MOST_OF_A_KIND = 4
_TOKEN = re.compile(r"\w+")

_Step = tuple[str, int]
"""A kind of work, and which of that kind it is in a route: ("put", 2)."""


class Analogy:
    """Which words of a request call for which kinds of step, and which arguments must come from the request."""

    def __init__(self, known: Sequence[tuple[Trace, Route]], searching: Collection[str]) -> None:
        """`known` holds a trace, a win where there is one, and the route of each task that has a route."""
        known = known[:: len(known) // _MOST_TASKS + 1]
        self._searching = searching
        self._examples: dict[str, NormalizedAction] = {}
        self._places: defaultdict[_Step, list[float]] = defaultdict(list)
        with_word: defaultdict[str, set[int]] = defaultdict(set)
        with_step: defaultdict[_Step, set[int]] = defaultdict(set)
        given: defaultdict[tuple[str, str], list[bool]] = defaultdict(list)
        for task, (trace, route) in enumerate(known):
            for step in self._learn_steps(route):
                with_step[step].add(task)
            for word in _words(trace):
                with_word[word].add(task)
            for made, slot, is_given in self._arguments(trace) if trace.episode.won else ():
                given[made.action.kind, slot].append(is_given)
        self._given = {slot for slot, uses in given.items() if sum(uses) >= max(_FEWEST, _NEARLY_ALL * len(uses))}
        self._implied: defaultdict[str, set[_Step]] = defaultdict(set)
        common = [(word, tasks) for word, tasks in sorted(with_word.items()) if len(tasks) >= _FEWEST]
        common.sort(key=lambda item: -len(item[1]))
        for step, tasks in with_step.items():
            for word in _words_for(step, tasks, common, len(known)):
                self._implied[word].add(step)

    def route(self, trace: Trace) -> Route:
        """The kinds of work that go with the words of the request."""
        steps = {step for word in _words(trace) for step in self._implied.get(word, ())}
        ordered = sorted(steps, key=lambda step: (step[1], fmean(self._places[step]), step))
        return Route(frozenset(), tuple(NeededStep(self._examples[kind], True) for kind, _ in ordered))

    def wrong_target(self, trace: Trace) -> TraceStep | None:
        """The first change to something that the agent was never told of, where wins change only such things."""
        strays = (m for m, slot, given in self._arguments(trace) if not given and (m.action.kind, slot) in self._given)
        return next(strays, None) if self._given else None

    def _learn_steps(self, route: Route) -> Iterator[_Step]:
        nth: Counter[str] = Counter()
        for place, need in enumerate(route.needs, 1):
            nth[need.action.kind] += 1
            if nth[need.action.kind] <= _MOST_OF_A_KIND:
                step = need.action.kind, nth[need.action.kind]
                self._places[step].append(place / len(route.needs))
                self._examples.setdefault(need.action.kind, need.action)
                yield step

    def _arguments(self, trace: Trace) -> Iterator[tuple[TraceStep, str, bool]]:
        """Each argument of each piece of work, and whether the request or a person or a read had given it."""
        given = trace.request.lower()
        for step in trace.steps:
            action = step.action
            if step.status is not WORKED:
                continue
            if action.changes and action.kind not in self._searching:
                for slot, value in action.slots:
                    yield step, slot, all(_has_word(given, word) for word in _TOKEN.findall(value.lower()))
            elif not action.is_command:
                given += " " + step.answer[:4000].lower()


def _words_for(step: _Step, tasks: set[int], words: Sequence[tuple[str, set[int]]], total: int) -> Iterator[str]:
    """The words that call for a step, which these of `total` tasks have. `words` come commonest first."""
    if step[1] == 1:
        yield from words_of(step[0])[:1]
    unexplained = set(tasks)
    for word, asked in words if len(tasks) >= _FEWEST else ():
        # A word that only occurs with a better one explains no further task.
        own = len(asked & unexplained)
        beyond_chance = own >= _FEWEST and (not word or (len(tasks) / total) ** own < _CHANCE)
        if beyond_chance and len(asked & tasks) >= _NEARLY_ALL * len(asked):
            unexplained -= asked
            yield word


def _has_word(text: str, word: str) -> bool:
    start = text.find(word)
    while start >= 0 and (
        text[start - 1 : start].isalnum() or text[start + len(word) : start + len(word) + 1].isalnum()
    ):
        start = text.find(word, start + 1)
    return start >= 0


def _words(trace: Trace) -> set[str]:
    """The request's words, and the empty word, which every request has."""
    return {"", *words_of(trace.request[:1000])}
