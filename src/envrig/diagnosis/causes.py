"""Decides which occurrences the evidence supports, and picks the cause of each loss."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from envrig.diagnosis.association import p_value
from envrig.diagnosis.detectors.base import BuiltIn, Context, Occurrence, Priority
from envrig.diagnosis.finding import Basis
from envrig.diagnosis.traces import Trace

_ALPHA = 0.03
"""For all patterns together. The tests in `comparison` take the rest of 0.05."""
_FEWEST_EPISODES = 7
"""With fewer, no outcome of a test can be as unlikely as `_ALPHA`."""
_FEWEST_UNEXPLAINED = 3


class Found(NamedTuple):
    """An occurrence, with the detector that found it and the trace that shows it."""

    detector: BuiltIn
    trace: Trace
    occurrence: Occurrence


def significant_patterns(context: Context, found: Sequence[Found], seen: Collection[str] = ()) -> set[Hashable]:
    """The patterns that go with losing, with Bonferroni's correction. Episodes in `seen` are left out of the tests."""
    traces = [t for t in context.stats.traces if t.episode.verdict is not None and t.id not in seen]
    outcomes = {trace.id: trace.episode.won for trace in traces}
    if len(outcomes) < _FEWEST_EPISODES or len(set(outcomes.values())) < 2:
        return set()
    showing: dict[Hashable, set[str]] = {}
    examples: dict[Hashable, Found] = {}
    for item in found:
        for pattern in item.occurrence.patterns:
            showing.setdefault(pattern, set()).add(item.trace.id)
            examples.setdefault(pattern, item)
    alpha = _ALPHA / max(1, len(showing) + context.checks.passed_over)

    def goes_with_losing(pattern: Hashable) -> bool:
        ids, (detector, _, example) = showing[pattern], examples[pattern]
        if sum([not outcomes.get(name, True) for name in ids]) < 2:
            return False
        tested = {t.id: t.episode.task for t in traces if t.id in ids or detector.is_tested_on(t, example)}
        return p_value([(task, not outcomes[name], name in ids) for name, task in tested.items()]) < alpha

    return set(filter(goes_with_losing, showing))


def supported_causes(
    context: Context, found: Sequence[Found], significant: Collection[Hashable]
) -> dict[str, tuple[Found, Basis]]:
    """By episode, the supported occurrence of the highest priority. In a Chain, the first leg that has one counts."""
    candidates = [item for item in found if item.trace.lost and item.occurrence.priority]
    wins_count = _wins_explain_losses(context, candidates)
    causes: dict[str, tuple[Found, Basis]] = {}
    doubtful: set[Trace] = set()
    for item in sorted(candidates, key=lambda item: (item.trace.leg, -item.occurrence.priority)):
        trace, occurrence = item.trace, item.occurrence
        if trace.id in causes or (trace in doubtful and occurrence.priority <= Priority.WASTE):
            continue
        if occurrence.basis and (occurrence.basis != "wins" or wins_count):
            causes[trace.id] = item, occurrence.basis
        elif any(pattern in significant for pattern in occurrence.patterns):
            causes[trace.id] = item, "association"
        elif occurrence.priority >= Priority.WRONG and not occurrence.patterns:
            doubtful.add(trace)  # what looks like a wrong step is not proved, and its symptoms are no cause either
    return causes


def _wins_explain_losses(context: Context, candidates: Sequence[Found]) -> bool:
    """False if most losses do just what the wins do, and the few that differ may have been lost by chance too."""
    differing = {item.trace.id for item in candidates if item.occurrence.basis}
    others = {t.id: t.episode for t in context.stats.traces if t.task in context.stats.wins and t.id not in differing}
    lost = sum(episode.verdict is not None and not episode.won for episode in others.values())
    if lost < _FEWEST_UNEXPLAINED or lost <= len(differing):
        return True
    return (lost / len(others)) ** len(differing) < _ALPHA / 3
