"""What a set of episodes shows about their environment. The built-in detectors compare each episode with it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise

from envrig.core.episode import Stop
from envrig.core.types import NEXT_LEG, Action, as_action
from envrig.diagnosis.actions import NormalizedAction, Role
from envrig.diagnosis.analogy import Analogy
from envrig.diagnosis.profile import EnvProfile
from envrig.diagnosis.routes import Route, preparing_kinds, route_of
from envrig.diagnosis.traces import Status, Trace, TraceStep
from envrig.diagnosis.words import FINISHING, FORBIDDEN, invites_retry, words_of

_MANY_TARGETS = 4


class EpisodeStats:
    """Each task's reference, wins and route, and how the kinds of action are used."""

    def __init__(self, traces: Sequence[Trace], references: Mapping[str, Sequence[Action]], profile: EnvProfile):
        self.traces = traces
        self.profile = profile
        tasks = dict.fromkeys(trace.task for trace in traces)
        self.whole_references = {task: _first_leg(references[task], profile) for task in tasks if task in references}
        """As given, so that positions in them mean the same to the caller."""
        self.references = {
            task: [action for action in actions if action.role is not Role.SPEAK]
            for task, actions in self.whole_references.items()
        }
        self.wins: dict[str, list[Trace]] = {}
        for trace in traces:
            if trace.episode.won:
                self.wins.setdefault(trace.task, []).append(trace)
        self.shortest: dict[str, Sequence[NormalizedAction]] = {
            task: min((win.done for win in wins), key=len) for task, wins in self.wins.items()
        }
        self.shortest.update(self.references)
        self._routes: dict[str, Route] = {}

    def route(self, trace: Trace) -> Route:
        """The route of the trace's task: from its reference, else its shortest win, else other tasks."""
        if trace.task not in self._routes:
            if (steps := self.shortest.get(trace.task)) is None:
                route = self.analogy.route(trace)
            else:
                wins = [win.done for win in self.wins.get(trace.task, ())]
                route = route_of(steps, wins, self.searching, trace.task in self.references)
            self._routes[trace.task] = route
        return self._routes[trace.task]

    def position(self, task: str, action: NormalizedAction) -> int | None:
        """The index of an action in the task's given reference, or else of the first action of its kind."""
        reference = self.whole_references.get(task, ())
        alike = [index for index, other in enumerate(reference) if other.kind == action.kind]
        return next((index for index in alike if reference[index].key == action.key), alike[0] if alike else None)

    def is_transient(self, step: TraceStep) -> bool:
        """Whether a plain retry is likely to work after this failure."""
        if step.status is Status.INVALID:
            return False
        worked, tried = self._retries.get(step.answer, (0, 0))
        return 2 * worked > tried or invites_retry(step.answer)

    def is_permanent(self, step: TraceStep) -> bool:
        """Whether this failure says that a retry is useless, or retries after it have never worked."""
        worked, tried = self._retries.get(step.answer, (0, 0))
        return not self.is_transient(step) and bool((tried and not worked) or FORBIDDEN.search(step.answer, 0, 400))

    @cached_property
    def finishing(self) -> frozenset[str]:
        """Kinds of action that end the episode: those declared so, or those that nothing ever follows."""
        final: set[str] = set()
        followed: set[str] = set()
        for trace in self.traces:
            followed.update(step.action.kind for step in trace.worked[:-1])
            if (
                trace.worked
                and trace.last
                and trace.stop is Stop.DONE
                and trace.lost
                and trace.steps[-1] is trace.worked[-1]
            ):
                final.add(trace.steps[-1].action.kind)
        last = [trace.worked[-1].action for trace in self.traces if trace.worked]
        last += [steps[-1] for steps in self.references.values() if steps]
        # A command with an object, such as "close door", is about the world.
        named = {action.kind for action in last if not (action.is_command and action.terms)}
        final.update(kind for kind in named if not FINISHING.isdisjoint(words_of(kind)))
        declared = {name for name, role in self.profile.roles.items() if role is Role.FINISH}
        return frozenset((final - followed - self.profile.roles.keys()) | declared)

    @cached_property
    def searching(self) -> frozenset[str]:
        """Kinds that only lead to the work, or that agents try on many things or on more than the shortest win does."""
        users: Counter[str] = Counter()
        many: Counter[str] = Counter()
        surplus: Counter[str] = Counter()
        needed = {task: _targets(steps) for task, steps in self.shortest.items()}
        for trace in self.traces:
            route = needed.get(trace.task)
            for kind, targets in _targets([step.action for step in trace.worked]).items():
                users[kind] += 1
                if targets > 1:
                    many[kind] += targets >= _MANY_TARGETS
                    surplus[kind] += 0 if route is None else max(0, targets - route.get(kind, 1))
        completing = {
            action.kind
            for steps in self.shortest.values()
            for action in [
                action for action in steps if action.role is Role.WRITE and action.kind not in self.finishing
            ][-1:]
        }
        tried_around = {kind for kind, count in users.items() if 10 * many[kind] >= count or 2 * surplus[kind] >= count}
        return frozenset((tried_around | preparing_kinds(self.shortest.values())) - completing)

    @cached_property
    def _retries(self) -> dict[str, tuple[int, int]]:
        """For each answer to a failure: how often trying again at once worked, and how often it was tried."""
        retries: dict[str, tuple[int, int]] = {}
        for trace in self.traces:
            if not trace.failed:
                continue
            streak = None
            for step, then in pairwise(trace.steps):
                if then.action.key != step.action.key or step.status is Status.WORKED:
                    streak = None
                    continue
                worked, tried = retries.get(step.answer, (0, 0))
                retries[step.answer] = worked + (then.status is Status.WORKED), tried + (streak != step.answer)
                streak = step.answer
        return retries

    @cached_property
    def examples(self) -> list[Trace]:
        """A trace of each task that has a reference or a win: a win where there is one."""
        wins_last = sorted(self.traces, key=lambda trace: trace.episode.won)
        return list({trace.task: trace for trace in wins_last if trace.task in self.shortest}.values())

    @cached_property
    def analogy(self) -> Analogy:
        return Analogy([(trace, self.route(trace)) for trace in self.examples], self.searching)

    @cached_property
    def ends_itself(self) -> bool:
        """Whether the environment ends the episode as soon as the work is done."""
        wins = [trace for trace in self.traces if trace.episode.won]
        return bool(wins) and not self.finishing and all(trace.stop is Stop.DONE for trace in wins)


def _first_leg(reference: Sequence[Action], profile: EnvProfile) -> list[NormalizedAction]:
    actions = [as_action(action) for action in reference]
    return [profile.normalizer(a) for a in (actions[: actions.index(NEXT_LEG)] if NEXT_LEG in actions else actions)]


def _targets(actions: Sequence[NormalizedAction]) -> dict[str, int]:
    """By kind, how many different actions there are."""
    counts: dict[str, int] = {}
    for kind in {action.key: action.kind for action in actions}.values():
        counts[kind] = counts.get(kind, 0) + 1
    return counts
