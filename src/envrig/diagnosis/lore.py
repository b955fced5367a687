"""What a set of episodes shows about their environment, which the rules then hold each episode against."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise

from envrig.core.episode import Stop
from envrig.core.types import NEXT_LEG, Action, as_action
from envrig.diagnosis.actions import NormalizedAction, Role, normalize
from envrig.diagnosis.analogy import Analogy
from envrig.diagnosis.routes import Route, means_of, route_of
from envrig.diagnosis.traces import Fate, Move, Trace
from envrig.diagnosis.words import FINISHING, PASSING, words_of

_MANY_TARGETS = 4


class Lore:
    def __init__(self, traces: Sequence[Trace], references: Mapping[str, Sequence[Action]]) -> None:
        self.traces = traces
        tasks = dict.fromkeys(trace.task for trace in traces)
        self.references = {task: _first_leg(references[task]) for task in tasks if references.get(task)}
        self.wins: defaultdict[str, list[list[NormalizedAction]]] = defaultdict(list)
        for trace in traces:
            if trace.episode.won:
                self.wins[trace.task].append(trace.deeds)
        self.shortest = {task: min(wins, key=len) for task, wins in self.wins.items()} | self.references
        self._routes: dict[str, Route] = {}

    def route(self, trace: Trace) -> Route:
        if trace.task not in self._routes:
            if (steps := self.shortest.get(trace.task)) is None:
                route = self.analogy.route(trace)
            else:
                route = route_of(steps, self.wins[trace.task], self.searching, trace.task in self.references)
            self._routes[trace.task] = route
        return self._routes[trace.task]

    def passes(self, move: Move) -> bool:
        """Whether a failure is of a sort that a plain retry mends."""
        if move.fate is Fate.INVALID:
            return False
        mended, tried = self._retries.get(move.answer, (0, 0))
        return 2 * mended > tried or PASSING.search(move.answer, 0, 400) is not None

    @cached_property
    def finishing(self) -> frozenset[str]:
        """Kinds that hand the work in: nothing follows them, and they end an episode even when it is lost."""
        final: set[str] = set()
        followed: set[str] = set()
        for trace in self.traces:
            followed.update(move.deed.kind for move in trace.worked[:-1])
            if (
                trace.worked
                and trace.last
                and trace.stop is Stop.DONE
                and trace.lost
                and trace.moves[-1] is trace.worked[-1]
            ):
                final.add(trace.moves[-1].deed.kind)
        last = [trace.worked[-1].deed for trace in self.traces if trace.worked]
        last += [steps[-1] for steps in self.references.values() if steps]
        # A command with an object, such as "close door", is about the world.
        named = {deed.kind for deed in last if not (deed.command and deed.terms)}
        final.update(kind for kind in named if not FINISHING.isdisjoint(words_of(kind)))
        return frozenset(final - followed)

    @cached_property
    def searching(self) -> frozenset[str]:
        """Kinds that only lead to the work, or that agents try on many things or on more than the shortest win does."""
        users: Counter[str] = Counter()
        many: Counter[str] = Counter()
        surplus: Counter[str] = Counter()
        needed = {task: _targets(steps) for task, steps in self.shortest.items()}
        for trace in self.traces:
            route = needed.get(trace.task)
            for kind, targets in _targets([move.deed for move in trace.worked]).items():
                users[kind] += 1
                many[kind] += targets >= _MANY_TARGETS
                if route is not None:
                    surplus[kind] += max(0, targets - max(1, route[kind]))
        completing = {
            deed.kind
            for steps in self.shortest.values()
            for deed in [deed for deed in steps if deed.role is Role.WRITE and deed.kind not in self.finishing][-1:]
        }
        tried_around = {kind for kind, count in users.items() if 10 * many[kind] >= count or 2 * surplus[kind] >= count}
        return frozenset((tried_around | means_of(self.shortest.values())) - completing)

    @cached_property
    def _retries(self) -> dict[str, tuple[int, int]]:
        """For each answer to a failure: how often trying again at once worked, and how often it was tried."""
        retries: dict[str, tuple[int, int]] = {}
        for trace in self.traces:
            if not trace.failed:
                continue
            streak = None
            for move, then in pairwise(trace.moves):
                if move.fate is Fate.WORKED or then.deed.key != move.deed.key:
                    streak = None
                    continue
                mended, tried = retries.get(move.answer, (0, 0))
                retries[move.answer] = mended + (then.fate is Fate.WORKED), tried + (streak != move.answer)
                streak = move.answer
        return retries

    @cached_property
    def analogy(self) -> Analogy:
        known = {t.task: t for t in sorted(self.traces, key=lambda t: t.episode.won) if t.task in self.shortest}
        return Analogy([(trace, self.route(trace)) for trace in known.values()], self.searching)

    @cached_property
    def ends_itself(self) -> bool:
        """Whether the environment calls a halt as soon as the work is done."""
        wins = [trace for trace in self.traces if trace.episode.won]
        return bool(wins) and not self.finishing and all(trace.stop is Stop.DONE for trace in wins)


def _first_leg(actions: Sequence[Action]) -> list[NormalizedAction]:
    steps = [as_action(action) for action in actions]
    deeds = map(normalize, steps[: steps.index(NEXT_LEG)] if NEXT_LEG in steps else steps)
    return [deed for deed in deeds if deed.role is not Role.SPEAK]


def _targets(deeds: Sequence[NormalizedAction]) -> Counter[str]:
    return Counter({deed.key: deed.kind for deed in deeds}.values())
