"""The steps that a task needs, taken from its reference and its wins, and which of them an episode made."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from envrig.diagnosis.actions import NormalizedAction
from envrig.diagnosis.traces import Trace, TraceStep


class NeededStep(NamedTuple):
    """A change that every known win makes."""

    action: NormalizedAction
    loose: bool
    """Whether any action of its kind will do."""
    after: NormalizedAction | None = None
    """The step before it on the route."""


@dataclass(frozen=True, slots=True)
class Route:
    """A way to win a task."""

    keys: frozenset[str]
    """Every action on the route. A route inferred from other tasks has none."""
    needs: tuple[NeededStep, ...]
    completing: frozenset[str] = frozenset()
    """The kinds of step that complete the work."""


class Match(NamedTuple):
    """How a need was met: by which step (None for a Stage's), and whether by the right action of its kind."""

    step: TraceStep | None
    right: bool


def route_of(
    steps: Sequence[NormalizedAction],
    wins: Sequence[Sequence[NormalizedAction]],
    searching: Collection[str],
    is_reference: bool,
) -> Route:
    """The route along `steps`, which needs only what all the `wins` do too."""
    steps = list(steps) if is_reference else _without_dead_ends(steps, searching)
    completing = frozenset(action.kind for action in steps[-2:] if action.terms >= steps[-1].terms)
    distinct = [{action.key: action for action in win}.values() for win in wins]
    kinds = _least([Counter(action.kind for action in win) for win in distinct])
    identities = _least([Counter(_identity(action, completing) for action in win) for win in distinct])
    needs: dict[str, NeededStep] = {}
    for before, action in zip([None, *steps], steps, strict=False):
        if not action.changes or action.kind in searching or action.key in needs:
            continue
        identity = _identity(action, completing)
        if not wins or kinds[action.kind] > 0:
            needs[action.key] = NeededStep(action, bool(wins) and identities[identity] <= 0, before)
            kinds[action.kind] -= 1
            identities[identity] -= 1
    return Route(frozenset(action.key for action in steps), tuple(needs.values()), completing)


def progress(route: Route, trace: Trace) -> list[Match | None]:
    """For each need, how the trace met it, or None."""
    needs = route.needs
    if not needs:
        return []
    completing = route.completing
    kinds = {need.action.kind for need in needs}
    done: dict[str, tuple[NormalizedAction, TraceStep | None]] = {}
    if trace.staged:
        identities = {_identity(need.action, completing) for need in needs}
        for action in trace.staged:
            if action.kind in kinds and _identity(action, completing) not in identities:
                done.clear()  # the Stage left the route, as when it takes a thing only to hide it
            elif action.kind in kinds:
                done[action.key] = action, None
    for step in trace.worked:
        if step.action.kind in kinds:
            done.setdefault(step.action.key, (step.action, step))
    met = [Match(done.pop(n.action.key)[1], True) if n.action.key in done and route.keys else None for n in needs]
    for by_identity in (True, False) if route.keys else (False,):
        spare: defaultdict[str, list[str]] = defaultdict(list)
        for key, (action, _) in reversed(done.items()):
            spare[_identity(action, completing) if by_identity else action.kind].append(key)
        for index, need in enumerate(needs):
            if met[index] is None and (
                keys := spare.get(_identity(need.action, completing) if by_identity else need.action.kind)
            ):
                met[index] = Match(done.pop(keys.pop())[1], by_identity or need.loose)
    return met


def missed_kinds(route: Route, trace: Trace) -> set[str]:
    """The kinds of the needed steps that the trace did not make. This ignores their order."""
    made = {_identity(action, route.completing) for action in trace.done}
    return {need.action.kind for need in route.needs if _identity(need.action, route.completing) not in made}


def preparing_kinds(routes: Iterable[Sequence[NormalizedAction]]) -> set[str]:
    """Kinds of command that only prepare the next one, which names all that they name: go to X, then take Y from X."""
    balance: Counter[str] = Counter()
    for steps in routes:
        for action, following in zip_longest(steps, steps[1:]):
            if action.is_command and action.terms:
                balance[action.kind] += 2 if following and action.terms <= following.terms else -1
    return {kind for kind, lead in balance.items() if lead > 0}


def _identity(action: NormalizedAction, completing: Collection[str]) -> str:
    # Where a thing is fetched from is free, but the step that completes the work has to be right in full.
    return action.shape if action.kind in completing else action.head


def _least(counters: list[Counter[str]]) -> Counter[str]:
    least = counters[0] if counters else Counter()
    for counter in counters[1:]:
        least &= counter
    return least


def _without_dead_ends(steps: Sequence[NormalizedAction], searching: Collection[str]) -> list[NormalizedAction]:
    """Of each stretch of searching, keep only the last look of each kind, which found what was sought."""
    kept: list[NormalizedAction] = []
    stretch: set[str] = set()
    closed = False
    for action in reversed(steps):
        if action.kind not in searching:
            stretch, closed = set(), False
        elif closed or action.kind in stretch:
            closed = True
            continue
        else:
            stretch.add(action.kind)
        kept.append(action)
    return kept[::-1]
