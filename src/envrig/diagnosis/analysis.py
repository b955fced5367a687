"""Runs the detectors over episodes, and gathers what they find into causes and findings."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType

from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.core.types import Action
from envrig.diagnosis.causes import Found, significant_patterns, supported_causes
from envrig.diagnosis.detectors import detectors_for
from envrig.diagnosis.detectors.base import BuiltIn, Context
from envrig.diagnosis.finding import Cause, Evidence, Finding
from envrig.diagnosis.profile import EnvProfile
from envrig.diagnosis.stats import EpisodeStats
from envrig.diagnosis.traces import traces_of

References = Mapping[str, Sequence[Action]]
NO_REFERENCES: References = MappingProxyType({})
NO_PROFILE = EnvProfile()
_MOST_EVIDENCE = 6


class Analysis:
    """The diagnosis of some episodes, which are keyed by id.

    `references` maps a task to actions that win it from its start. A task without one is compared with its wins, and
    one without a win with the wins of other tasks. `answers` maps a task to what the user should be told. `legs` gives
    the keys, in `references`, of a Chain's later legs. Episodes in `seen` are left out of the tests of association.
    """

    def __init__(
        self,
        episodes: Mapping[str, Episode],
        references: References = NO_REFERENCES,
        profile: EnvProfile = NO_PROFILE,
        *,
        answers: Mapping[str, Sequence[str]] | None = None,
        legs: Sequence[str] = (),
        seen: Collection[str] = (),
    ) -> None:
        context = _context(episodes.items(), references, profile, legs, answers)
        self._given = episodes
        self._episodes = {trace.id: trace.episode for trace in context.stats.traces}
        found = [
            Found(detector, trace, occurrence)
            for detector in detectors_for(context)
            for trace in detector.candidates()
            for occurrence in detector.detect(trace)
        ]
        significant = significant_patterns(context, found, seen)
        self._found = [
            f for f in found if not (f.occurrence.needs_support and significant.isdisjoint(f.occurrence.patterns))
        ]
        self.associated = {f.detector.name for f in found if not significant.isdisjoint(f.occurrence.patterns)}
        """The weaknesses that go with losing beyond chance."""
        self._causes = supported_causes(context, self._found, significant)

    @cached_property
    def causes(self) -> list[Cause]:
        """One for each lost episode, in the episodes' order."""
        read = {name: e for name, e in self._given.items() if name in self._episodes or e.stop.declined}
        lost = {name: episode for name, episode in read.items() if episode.verdict is not None and not episode.won}
        return [self._cause(name) if name in self._causes else _unexplained(name, e) for name, e in lost.items()]

    @cached_property
    def findings(self) -> list[Finding]:
        """The causes of the most losses first. Habits follow: those seen in unexplained losses, then by their waste."""
        by_detector: dict[BuiltIn, list[Found]] = {}
        likeliest: dict[str, Found] = {}
        for item in self._found:
            by_detector.setdefault(item.detector, []).append(item)
            if item.trace.lost and item.trace.id not in self._causes and item.occurrence.priority:
                best = likeliest.setdefault(item.trace.id, item)
                if item.occurrence.priority > best.occurrence.priority:
                    likeliest[item.trace.id] = item
        suspected = Counter(item.detector.name for item in likeliest.values())
        won = sum(episode.won for episode in self._episodes.values())
        lost = sum(episode.verdict is not None for episode in self._episodes.values()) - won

        def rank(finding: Finding) -> tuple[int, int, bool, int, bool]:
            name, commoner_in_losses = finding.weakness, finding.in_losses * won >= 2 * finding.in_wins * lost
            suspicion = suspected[name] if commoner_in_losses else 0
            return -finding.losses, -suspicion, name == "out_of_steps", -finding.wasted_steps, name == "parting_point"

        findings = [
            self._finding(detector, found)
            for detector, found in by_detector.items()
            if not (detector.only_matters_in_losses and all(item.trace.episode.won for item in found))
        ]
        return sorted(findings, key=rank)

    def _is_cause(self, item: Found) -> bool:
        return item.trace.id in self._causes and self._causes[item.trace.id][0] is item

    def _cause(self, name: str) -> Cause:
        (detector, trace, found), basis = self._causes[name]
        sentence, action, first = detector.describe([(trace, found)])
        return Cause(
            name,
            trace.episode.task,
            detector.name,
            found.steps[0].number if found.steps else None,
            f"The agent {sentence}.",
            basis,
            action,
            first,
            found.mismatch,
            trace.leg,
            detector.reference_index(trace, found),
        )

    def _finding(self, detector: BuiltIn, found: list[Found]) -> Finding:
        causes = [item for item in found if self._is_cause(item)]
        others = sorted((item for item in found if not self._is_cause(item)), key=lambda item: -item.occurrence.wasted)
        commonest = Counter([detector.case(item.occurrence) for item in causes or others]).most_common(1)[0][0]
        alike = [item for item in (*causes, *others) if detector.case(item.occurrence) == commonest]
        sentence, action, first = detector.describe([(item.trace, item.occurrence) for item in alike])
        episodes = {item.trace.id: item.trace.episode for item in found}
        total, of_case = len(self._episodes), len({item.trace.id for item in alike})
        summary = f"In {len(episodes):,} of {total:,} episode{'s' * (total != 1)} the agent "
        summary += (
            f"{sentence}." if of_case == len(episodes) else f"{detector.meaning}. In {of_case:,} of them it {sentence}."
        )
        in_wins = sum(episode.won for episode in episodes.values())
        bases = Counter([self._causes[item.trace.id][1] for item in causes])
        return Finding(
            detector.name,
            summary,
            len(episodes),
            len({(item.trace.id, step.number) for item in found for step in item.occurrence.steps}),
            _evidence([*alike[:_MOST_EVIDENCE], *causes[:_MOST_EVIDENCE], *others[:_MOST_EVIDENCE]]),
            action,
            first,
            len(causes),
            sum(item.occurrence.wasted for item in found),
            in_losses=sum(episode.verdict is not None for episode in episodes.values()) - in_wins,
            in_wins=in_wins,
            basis=bases.most_common(1)[0][0] if bases else None,
            mismatch=alike[0].occurrence.mismatch,
        )


def _unexplained(name: str, episode: Episode) -> Cause:
    summary = f"The episode stopped as {episode.stop}, which is no weakness." if episode.stop.declined else ""
    return Cause(name, episode.task, summary=summary)


def diagnose(
    episodes: Mapping[str, Episode], references: References = NO_REFERENCES, profile: EnvProfile = NO_PROFILE
) -> list[Finding]:
    """The findings of an `Analysis`."""
    return Analysis(episodes, references, profile).findings


def exposure(
    finding: Finding,
    episodes: Sequence[Episode],
    references: References = NO_REFERENCES,
    profile: EnvProfile = NO_PROFILE,
    *,
    legs: Sequence[str] = (),
) -> float:
    """The mean number of chances that an episode gave the agent to show the weakness, whether it then did or not.

    To compare two sets of episodes, give both calls the same `references`.
    """
    context = _context((("", episode) for episode in episodes), references, profile, legs, None, finding)
    detectors = {detector.name: detector for detector in detectors_for(context)}
    if finding.weakness not in detectors:
        raise InputError(f"There is no weakness {finding.weakness!r}. The weaknesses are: {', '.join(detectors)}.")
    traces = context.stats.traces
    return sum(map(detectors[finding.weakness].exposure, traces)) / max(1, sum(trace.last for trace in traces))


def _context(
    episodes: Iterable[tuple[str, Episode]],
    references: References,
    profile: EnvProfile,
    legs: Sequence[str],
    answers: Mapping[str, Sequence[str]] | None,
    finding: Finding | None = None,
) -> Context:
    traces = traces_of(episodes, profile.normalizer, legs)
    return Context(EpisodeStats(traces, references, profile), answers or {}, finding)


def _evidence(found: Sequence[Found]) -> tuple[Evidence, ...]:
    """A step from each of the first episodes, and further steps of theirs if those are few."""
    cited = {(trace, o.steps[end].number): o.steps[end] for end in (-1, 0) for _, trace, o in found if o.steps}
    first = list(cited.items())[:_MOST_EVIDENCE]
    return tuple(Evidence(trace.id, trace.episode.task, number, step.quote()) for (trace, number), step in first)
