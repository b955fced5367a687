"""What the built-in detectors share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from envrig.core.errors import InputError
from envrig.diagnosis.actions import NormalizedAction
from envrig.diagnosis.checks import Checks
from envrig.diagnosis.comparison import Comparer
from envrig.diagnosis.detector import Detection, Detector
from envrig.diagnosis.finding import WEAKNESSES, Basis, Finding, Mismatch
from envrig.diagnosis.routes import Route, preparing_kinds, route_of
from envrig.diagnosis.stats import EpisodeStats
from envrig.diagnosis.traces import Status, Trace, TraceStep
from envrig.diagnosis.waste import Waste, waste_of
from envrig.diagnosis.words import TOO_SOON, clip


class Priority(IntEnum):
    """Of the supported causes of a loss, the highest is reported: what went wrong first goes before its symptoms."""

    NEVER = 0
    SYMPTOM = 1
    RAN_OUT = 2
    ANSWER = 3
    UNDONE = 4
    WASTE = 5
    UNCHECKED = 6
    RULE = 7
    WRONG = 8
    SKIPPED = 9
    DROPPED = 10


@dataclass(slots=True)
class Occurrence(Detection):
    """A detection, with what is needed to judge whether it caused a loss."""

    priority: Priority = Priority.NEVER
    basis: Basis | None = None
    """The comparison that shows directly that it cost the win, if one does."""
    patterns: tuple[Hashable, ...] = ()
    """The patterns under which it is tested for going with losing. One found by knowing the outcome has none."""
    action: NormalizedAction | None = None
    first: NormalizedAction | None = None
    by_kind: bool = False
    """Whether `action` and `first` stand for their kinds only."""
    wasted: int = 0
    needs_support: bool = False
    """Whether it is so ordinary that it is reported only if one of its patterns goes with losing."""
    mismatch: Mismatch | None = None
    reference_index: int | None = None


class Description(NamedTuple):
    """Words that complete "the agent ...", and the patterns that kit contracts take."""

    sentence: str
    action: str | None = None
    first: str | None = None


class Context:
    """What the detectors know of one set of episodes. Each part is worked out once, when first needed."""

    def __init__(self, stats: EpisodeStats, answers: Mapping[str, Sequence[str]], finding: Finding | None = None):
        self.stats = stats
        self.answers = answers
        self.finding = finding or Finding("")
        """The finding whose exposure is being counted."""
        self.comparer = Comparer(stats)
        self.compare = self.comparer.compare
        self._waste: dict[Trace, Waste] = {}
        self._routes: dict[str, Route] = {}

    @cached_property
    def checks(self) -> Checks:
        return Checks(self.stats)

    @cached_property
    def differing(self) -> list[Trace]:
        """The traces that fall short of what wins."""
        compared = ((trace, self.compare(trace)) for trace in self.stats.traces)
        return [trace for trace, found in compared if found.differences or found.missing or found.wrong_target]

    def waste(self, trace: Trace) -> Waste:
        if (waste := self._waste.get(trace)) is None:
            waste = self._waste[trace] = waste_of(trace, self.stats)
        return waste

    def fixed_route(self, trace: Trace) -> Route:
        """A route that depends on the reference alone, so that two sets of episodes are measured by one rule."""
        if trace.task not in self._routes:
            actions = self.stats.shortest.get(trace.task, ())
            self._routes[trace.task] = route_of(actions, [], preparing_kinds([actions]), True)
        return self._routes[trace.task]

    def weak_step(self, route: Route, default: int) -> int:
        """Which needed step the finding is about: the one it names, or one of that kind if it is of another task."""
        if pattern := self.finding.action:
            for index, need in enumerate(route.needs):
                if re.search(pattern, need.action.text):
                    return index
            for index, need in enumerate(route.needs):
                if re.match(rf"\^{re.escape(need.action.kind)}\b", pattern):
                    return index
        return default

    def is_guard(self, step: TraceStep) -> bool:
        """Whether a failed step was turned back until something else is done."""
        if step.status is Status.INVALID:
            return False
        blocked = step.status is Status.BLOCKED and not self.stats.is_transient(step)
        return blocked or bool(TOO_SOON.search(step.answer, 0, 400))

    def guards(self, trace: Trace) -> int:
        return len({step.action.key for step in trace.failed if self.is_guard(step)})


class BuiltIn(ABC):
    """A `Detector` that also compares a trace with the other episodes, and words its own findings."""

    name: str
    only_matters_in_losses = False
    """Whether it is no weakness if nothing but wins show it."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.stats = context.stats

    @property
    def meaning(self) -> str:
        return WEAKNESSES.get(self.name) or self.stats.profile.weaknesses[self.name]

    def candidates(self) -> Iterable[Trace]:
        """The traces in which `detect` may find something. Leaving out the others only saves time."""
        return self.stats.traces

    @abstractmethod
    def detect(self, trace: Trace) -> Iterable[Occurrence]:
        """Where the trace shows the weakness."""

    @abstractmethod
    def exposure(self, trace: Trace) -> int:
        """The chances to show it. A step counts by what led up to it, so cutting an episode short adds none."""

    def case(self, found: Occurrence) -> Hashable:
        """Occurrences with equal values can be described by one sentence."""
        return found.note

    def describe(self, found: Sequence[tuple[Trace, Occurrence]]) -> Description:
        """A sentence that is true of all these occurrences, which are of one case. The first is the example."""
        _, lead = found[0]
        return Description(lead.note or self.meaning, lead.action.kind_pattern if lead.action else None)

    def reference_index(self, trace: Trace, found: Occurrence) -> int | None:
        """The index, in the task's given reference, of the step that the agent failed to make."""
        if trace.task not in self.stats.references:
            return None
        if found.reference_index is not None:
            return found.reference_index
        compared, named = self.context.compare(trace), found.first or found.action
        # A missing change is looked up by the comparison, which can tell two equal calls apart.
        missing = [d for d in compared.differences if d.type == "missing"]
        if exact := [d.position for d in missing if named is None or d.action.kind == named.kind]:
            return exact[0]
        index = self.stats.position(trace.task, named) if named else None
        return self.stats.position(trace.task, compared.missing[0]) if index is None and compared.missing else index

    def is_tested_on(self, trace: Trace, found: Occurrence) -> bool:
        """Whether the trace could have shown the pattern of `found`. Only such traces are compared in its test."""
        return True


class UserDetector(BuiltIn):
    """Adapts a user's detector. What it finds is a cause only if it goes with losing."""

    def __init__(self, context: Context, detector: Detector) -> None:
        super().__init__(context)
        self.name = detector.name
        self._detector = detector

    def detect(self, trace: Trace) -> Iterator[Occurrence]:
        try:
            for found in self._detector.detect(trace):
                steps = list(found.steps)
                action = steps[0].action if steps else None
                yield Occurrence(steps, clip(found.note, 300), Priority.RULE, patterns=(self.name,), action=action)
        except Exception as error:
            raise self._failure("detect", trace, error) from error

    def exposure(self, trace: Trace) -> int:
        try:
            return int(self._detector.exposure(trace))
        except Exception as error:
            raise self._failure("exposure", trace, error) from error

    def is_tested_on(self, trace: Trace, found: Occurrence) -> bool:
        return self.exposure(trace) > 0

    def _failure(self, method: str, trace: Trace, error: Exception) -> InputError:
        where = f"an episode of task {trace.episode.task:.80}"
        return InputError(f"The detector {self.name} failed in {method}() on {where}: {error!r:.300}")


def quoted(action: NormalizedAction, by_kind: bool = False) -> str:
    return f'"{clip(action.kind if by_kind else action.text, 80)}"'


def hidden_turns(trace: Trace) -> int:
    """Turns after which the agent was shown fewer choices, or less text, than the environment gave."""
    count = 0
    for own in trace.steps:
        step = trace.episode.steps[own.number - 1]
        if step.effects and not step.shown.done:
            true = step.effects[-1].observation
            count += len(step.shown.choices or ()) < len(true.choices or ()) or len(step.shown.text) < len(true.text)
    return count
