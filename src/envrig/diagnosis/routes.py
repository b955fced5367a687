"""What winning a task takes, learnt from its reference and its wins, and how far an episode got."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from envrig.diagnosis.actions import NormalizedAction, Role
from envrig.diagnosis.traces import Move, Trace


class Need(NamedTuple):
    """A step of work that every known win makes."""

    deed: NormalizedAction
    loose: bool
    """Whether any action of its kind will do."""
    after: NormalizedAction | None = None
    """The step before it on the route."""


@dataclass(frozen=True, slots=True)
class Route:
    keys: frozenset[str]
    """The actions that lie on the way. A route borrowed from other tasks has none."""
    needs: tuple[Need, ...]
    completing: frozenset[str] = frozenset()
    """The kinds of step that complete the work."""


class Met(NamedTuple):
    """How a need was met: by which move (None for a Stage's), and whether by the right action of its kind."""

    move: Move | None
    right: bool


def route_of(
    steps: Sequence[NormalizedAction],
    wins: Sequence[Sequence[NormalizedAction]],
    searching: Collection[str],
    is_reference: bool,
) -> Route:
    """The route along `steps`, which needs only what all the `wins` do too."""
    steps = list(steps) if is_reference else _without_dead_ends(steps, searching)
    completing = frozenset(deed.kind for deed in steps[-2:] if deed.terms >= steps[-1].terms)
    distinct = [{deed.key: deed for deed in win}.values() for win in wins]
    kinds = _least([Counter(deed.kind for deed in win) for win in distinct])
    senses = _least([Counter(_sense(deed, completing) for deed in win) for win in distinct])
    needs: dict[str, Need] = {}
    for before, deed in zip([None, *steps], steps, strict=False):
        if deed.role is not Role.WRITE or deed.kind in searching or deed.key in needs:
            continue
        sense = _sense(deed, completing)
        if not wins or kinds[deed.kind] > 0:
            needs[deed.key] = Need(deed, bool(wins) and senses[sense] <= 0, before)
            kinds[deed.kind] -= 1
            senses[sense] -= 1
    return Route(frozenset(deed.key for deed in steps), tuple(needs.values()), completing)


def progress(route: Route, trace: Trace) -> list[Met | None]:
    """For each need, how the trace met it, or None."""
    needs = route.needs
    if not needs:
        return []
    completing = route.completing
    kinds = {need.deed.kind for need in needs}
    done: dict[str, tuple[NormalizedAction, Move | None]] = {}
    if trace.staged:
        senses = {_sense(need.deed, completing) for need in needs}
        for deed in trace.staged:
            if deed.kind in kinds and _sense(deed, completing) not in senses:
                done.clear()  # the Stage left the route, as when it takes a thing only to hide it
            elif deed.kind in kinds:
                done[deed.key] = deed, None
    for move in trace.worked:
        if move.deed.kind in kinds:
            done.setdefault(move.deed.key, (move.deed, move))
    met = [Met(done.pop(n.deed.key)[1], True) if n.deed.key in done and route.keys else None for n in needs]
    for by_sense in (True, False) if route.keys else (False,):
        spare: defaultdict[str, list[str]] = defaultdict(list)
        for key, (deed, _) in reversed(done.items()):
            spare[_sense(deed, completing) if by_sense else deed.kind].append(key)
        for index, need in enumerate(needs):
            if met[index] is None and (
                keys := spare.get(_sense(need.deed, completing) if by_sense else need.deed.kind)
            ):
                met[index] = Met(done.pop(keys.pop())[1], by_sense or need.loose)
    return met


def means_of(routes: Iterable[Sequence[NormalizedAction]]) -> set[str]:
    """Kinds of command that only prepare the next one, which names all that they name: go to X, then take Y from X."""
    balance: Counter[str] = Counter()
    for steps in routes:
        for deed, following in zip_longest(steps, steps[1:]):
            if deed.command and deed.terms:
                balance[deed.kind] += 2 if following and deed.terms <= following.terms else -1
    return {kind for kind, lead in balance.items() if lead > 0}


def _sense(deed: NormalizedAction, completing: Collection[str]) -> str:
    # Where a thing is fetched from is free, but the step that completes the work has to be right in full.
    return deed.shape if deed.kind in completing else deed.sense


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
    for deed in reversed(steps):
        if deed.kind not in searching:
            stretch, closed = set(), False
        elif closed or deed.kind in stretch:
            closed = True
            continue
        else:
            stretch.add(deed.kind)
        kept.append(deed)
    return kept[::-1]
