"""Compares each loss with its task's reference or wins, as far as the wins bear that comparison out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from envrig.diagnosis.actions import NormalizedAction, Role
from envrig.diagnosis.analogy import Analogy
from envrig.diagnosis.association import p_value
from envrig.diagnosis.differences import Difference, differences
from envrig.diagnosis.finding import Basis
from envrig.diagnosis.routes import Match, Route, missed_kinds, progress, route_of
from envrig.diagnosis.stats import EpisodeStats
from envrig.diagnosis.traces import Status, Trace, TraceStep

_ALPHA = 0.01

_Feature = tuple[str, str, str, bool]


@dataclass(slots=True)
class Comparison:
    """How one trace falls short."""

    basis: Basis | None = None
    """What it was compared with. None means that nothing differs, or that the comparison cannot be trusted."""
    missing: Sequence[NormalizedAction] = ()
    """The needed changes that it did not make, in order."""
    blocked: bool = False
    """Whether a contract blocked the first of them, so that leaving it undone was not the agent's choice."""
    stopped_midway: bool = False
    """Whether it made the first changes, and then ended without the rest and without a word to the user."""
    matches: Sequence[Match | None] = ()
    """How it met each needed step of the route. Free-form calls with a reference or a win have `differences`."""
    any_of_its_kind: bool = False
    """Whether any action of its kind would have done for the first missing change."""
    differences: Sequence[Difference] = ()
    """One for each call that differs, in the reference's order."""
    wrong_target: TraceStep | None = None
    """With no reference and no win: a change to something that the agent was never told of."""

    @property
    def basis_if_incomplete(self) -> Basis | None:
        return self.basis if self.missing else None


_NOTHING = Comparison()


class Comparer:
    """A verifier often accepts more than the reference, so a difference that wins show too is not held against a loss.

    If wins differ from their references in several ways, the references count only if differing goes with losing.
    """

    def __init__(self, stats: EpisodeStats) -> None:
        self._stats = stats
        self._baselines = dict(stats.whole_references)
        self._compared: dict[Trace, Comparison] = {}
        self._differences: dict[Trace, list[Difference]] = {}
        self._plain_routes: dict[str, Route] = {}

    def compare(self, trace: Trace) -> Comparison:
        """How a trace differs from what wins. Only free-form calls are compared in an episode that was not lost."""
        if not trace.lost and not trace.free_form:
            return _NOTHING
        if trace not in self._compared:
            known = trace.task in self._stats.shortest
            if trace.free_form and known:
                self._compared[trace] = self._compare_calls(trace)
            else:
                self._compared[trace] = (
                    self._compare_route(trace, known) if trace.lost and (known or trace.steps) else _NOTHING
                )
        return self._compared[trace]

    def basis(self, trace: Trace) -> Basis:
        """What a trace whose task has a reference or a win is compared with."""
        return "reference" if trace.task in self._stats.references else "wins"

    def _compare_route(self, trace: Trace, known: bool) -> Comparison:
        stats = self._stats
        route = stats.route(trace)
        matches = progress(route, trace)
        wrong_target = None if known else stats.analogy.wrong_target(trace)
        if not wrong_target and all(match and match.right for match in matches):
            return Comparison(matches=matches)
        trusted = self.trusted("missing") if known else self._analogy_holds
        undone = [need for need, match in zip(route.needs, matches, strict=True) if not match]
        missing = [need.action for need in undone]
        return Comparison(
            None if not trusted else self.basis(trace) if known else "other_tasks",
            missing,
            _was_blocked(trace, missing),
            _stopped_midway(trace, [bool(match) for match in matches]),
            matches,
            bool(undone) and undone[0].loose,
            wrong_target=wrong_target,
        )

    def _compare_calls(self, trace: Trace) -> Comparison:
        found = [d for d in self._raw_differences(trace) if self._counts(d)]
        if not found:
            return _NOTHING
        if trace.lost:
            in_wins = {_identity(d) for win in self._stats.wins.get(trace.task, ()) for d in self._raw_differences(win)}
            found = [d for d in found if _identity(d) not in in_wins]
        given = trace.task in self._stats.references
        found = [d for d in found if not d.minor] or [d for d in found if given or d.type == "extra"]
        found.sort(key=lambda d: (d.position, d.type != "extra"))
        calls: dict[object, Difference] = {}
        for difference in found:
            extra = difference.step.number if difference.step and difference.type == "extra" else None
            calls.setdefault((difference.position, extra), difference)
        if not calls:
            return _NOTHING
        missing = {d.position: d.action for d in calls.values() if d.type == "missing"}
        work = [
            i for i, a in enumerate(self._baseline(trace.task)) if a.changes and a.kind not in self._stats.finishing
        ]
        midway = found[0].type == "missing" and _stopped_midway(trace, [index not in missing for index in work])
        actions = list(missing.values())
        blocked = _was_blocked(trace, actions)
        return Comparison(self.basis(trace), actions, blocked, midway, differences=list(calls.values()))

    def _counts(self, difference: Difference) -> bool:
        """Whether a difference of this sort says anything about losing."""
        in_wins, in_losses = self._shares
        feature = difference.feature
        if difference.minor:
            return self._minor_differences_count
        if in_wins[feature]:
            return self._goes_with_losing and in_losses[feature] >= 2 * in_wins[feature]
        return self.trusted(difference.type)

    def trusted(self, of_type: str) -> bool:
        """Whether differences of this type count. Extra changes in wins cast no doubt on missing or wrong ones."""
        doubts = sum(of_type == "extra" or way[0] != "extra" for way in self._ways_of_wins)
        return doubts <= 1 or self._goes_with_losing

    def _baseline(self, task: str) -> Sequence[NormalizedAction]:
        """The reference or else the first win, which unlike the shortest is a fair sample of the wins."""
        if task not in self._baselines:
            # A win may have made a call twice where once would do.
            self._baselines[task] = list({a.key: a for a in self._stats.wins[task][0].done}.values())
        return self._baselines[task]

    def _raw_differences(self, trace: Trace) -> list[Difference]:
        if trace not in self._differences:
            stats = self._stats
            with_reads = stats.profile.judges_reads and trace.task in stats.references
            self._differences[trace] = differences(trace, self._baseline(trace.task), stats.finishing, with_reads)
        return self._differences[trace]

    @cached_property
    def _comparable(self) -> list[Trace]:
        """The won and lost traces that have a baseline other than themselves."""
        stats = self._stats
        return [
            trace
            for trace in stats.traces
            if (trace.lost or trace.episode.won) and trace.task in stats.shortest
            if trace.task in stats.references or trace is not stats.wins[trace.task][0]
        ]

    def _features_of(self, trace: Trace) -> set[_Feature]:
        if trace.free_form:
            return {d.feature for d in self._raw_differences(trace) if not d.minor}
        if trace.task not in self._plain_routes:
            baseline = self._stats.references.get(trace.task) or self._baseline(trace.task)
            self._plain_routes[trace.task] = route_of(baseline, [], self._stats.searching, True)
        return {("missing", kind, "", False) for kind in missed_kinds(self._plain_routes[trace.task], trace)}

    @cached_property
    def _ways_of_wins(self) -> set[tuple[str, str]]:
        """Each type of difference and tool that some win shows."""
        return {feature[:2] for trace in self._comparable if not trace.lost for feature in self._features_of(trace)}

    @cached_property
    def _goes_with_losing(self) -> bool:
        return p_value((t.task, t.lost, bool(self._features_of(t))) for t in self._comparable) < _ALPHA

    @cached_property
    def _minor_differences_count(self) -> bool:
        """Whether no win shows one, and either every loss differs somehow or they go with losing beyond chance."""
        stats = self._stats
        traces = [t for t in stats.traces if t.free_form and t.task in stats.shortest and (t.lost or t.episode.won)]
        observed = [(t.task, t.lost, any(d.minor for d in self._raw_differences(t))) for t in traces]
        if any(shows and not lost for _, lost, shows in observed):
            return False
        return all(self._raw_differences(t) for t in traces if t.lost) or p_value(observed) < _ALPHA

    @cached_property
    def _shares(self) -> tuple[Counter[_Feature], Counter[_Feature]]:
        """How many wins and how many losses show each feature, each scaled by the size of the other group."""
        counts: tuple[Counter[_Feature], Counter[_Feature]] = Counter(), Counter()
        sizes = Counter(trace.lost for trace in self._comparable)
        for trace in self._comparable:
            for feature in {d.feature for d in self._raw_differences(trace)} if trace.free_form else ():
                counts[trace.lost][feature] += max(1, sizes[not trace.lost])
        return counts

    @cached_property
    def _analogy_holds(self) -> bool:
        """Whether what half of the won tasks imply is broken more often by the losses than by the other half."""
        stats = self._stats
        known = stats.examples
        analogy = Analogy([(trace, stats.route(trace)) for trace in known[::2]], stats.searching)
        unknown = {trace.task: trace for trace in stats.traces if trace.lost and trace.task not in stats.shortest}
        tested = [*(trace for trace in known[1::2] if trace.episode.won), *unknown.values()]
        broken = (bool(analogy.wrong_target(t)) or not all(progress(analogy.route(t), t)) for t in tested)
        return p_value((t.task, t.lost, shows) for t, shows in zip(tested, broken, strict=True)) < _ALPHA


def _identity(difference: Difference) -> tuple[object, ...]:
    made = difference.step.action.key if difference.step and difference.type != "missing" else ""
    return *difference.feature, difference.action.key, made


def _was_blocked(trace: Trace, missing: Sequence[NormalizedAction]) -> bool:
    """Whether a contract blocked the last try at the first missing change, or the agent's last action of all."""
    if not missing or not trace.failed:
        return False
    acts = [step for step in trace.steps if step.action.role is not Role.SPEAK]
    tries = [step for step in acts if step.action.kind == missing[0].kind]
    return any(step.status is Status.BLOCKED for step in (*tries[-1:], *acts[-1:]))


def _stopped_midway(trace: Trace, made: Sequence[bool]) -> bool:
    in_order = any(made) and not all(made) and sorted(made, reverse=True) == made
    return in_order and bool(trace.steps) and trace.steps[-1].action.role is not Role.SPEAK
