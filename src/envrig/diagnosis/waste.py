"""Sorts the steps that brought an episode no nearer to a win. Each step falls under one head at most."""

from collections import Counter
from dataclasses import dataclass

from envrig.diagnosis.actions import NormalizedAction, Role
from envrig.diagnosis.lore import Lore
from envrig.diagnosis.traces import Fate, Move, Trace
from envrig.diagnosis.words import TOO_SOON

_FAIR_RETRIES = 3
_FEWEST_DETOURS = 3
_SOON = 3
"""How many actions may lie between a refusal and the same action working, for those to count as its prerequisite."""


@dataclass(frozen=True, slots=True)
class Waste:
    loops: list[Move]
    refused: list[Move]
    detours: list[Move]
    dropped: list[Move]
    """Failures worth a retry that got none."""
    too_soon: list[tuple[Move, NormalizedAction | None]]
    """Failures for want of an earlier step, with that step if the agent then made it."""


def waste_of(trace: Trace, lore: Lore) -> Waste:
    loops = _loops(trace, lore)
    looping = {move.step for move in loops}
    waste = Waste(loops, [], _detours(trace, lore, looping), [], [])
    if trace.failed:
        _sort_failures(trace, lore, looping, waste)
    return waste


def _loops(trace: Trace, lore: Lore) -> list[Move]:
    """Moves that repeat, answer and all, the cycle just before them."""
    loops: list[Move] = []
    run: list[Move] = []
    latest: dict[tuple[str, str], int] = {}
    period = 0

    def close() -> None:
        if len(run) >= period:
            failed = period == 1 and run[0].fate in (Fate.REFUSED, Fate.BLOCKED)
            loops.extend(run[(_FAIR_RETRIES if lore.passes(run[0]) else 1) if failed else 0 :])

    for index, move in enumerate(trace.moves):
        seen = move.deed.text, move.answer
        gap = index - latest.get(seen, index) if move.deed.kind else 0
        latest[seen] = index
        if gap != period:
            if run:
                close()
            run, period = [], gap
        if gap:
            run.append(move)
    if run:
        close()
    return loops


def _detours(trace: Trace, lore: Lore, looping: set[int]) -> list[Move]:
    """Searching off the route, and going back to where nothing has changed."""
    route, searching = lore.route(trace), lore.searching
    looks: list[Move] = []
    detours: list[Move] = []
    seen: set[tuple[str, str]] = set()
    for move in trace.worked:
        deed = move.deed
        if move.step in looping:
            continue
        again = (deed.key, move.answer) in seen
        if again or deed.kind in searching:
            seen.add((deed.key, move.answer))
            if again or deed.key not in route.keys:
                looks.append(move)
        elif deed.role is Role.WRITE:
            # The look that led to a piece of work was no detour, though the route goes another way.
            if looks and looks[-1].step == move.step - 1:
                looks.pop()
            detours += looks
            looks, seen = [], {(deed.key, move.answer)}
        else:
            seen.add((deed.key, move.answer))
    detours += looks
    return detours if len(detours) >= _FEWEST_DETOURS else []


def _sort_failures(trace: Trace, lore: Lore, looping: set[int], waste: Waste) -> None:
    tries = Counter(move.deed.key for move in trace.moves)
    last_try = {move.deed.key: move.step for move in trace.moves}
    first_done = {move.deed.key: move.step for move in reversed(trace.worked)}
    mends = _mends(trace)
    for move in trace.failed:
        if move.step in looping:
            continue
        key = move.deed.key
        # With no step left, the agent had no chance to try again.
        abandoned = last_try[key] == move.step and not (trace.ran_out and move is trace.moves[-1])
        if move.fate is Fate.INVALID:
            waste.refused.append(move)
        elif lore.passes(move):
            if abandoned and tries[key] <= _FAIR_RETRIES:
                waste.dropped.append(move)
        elif (first := mends.get(move.step)) or TOO_SOON.search(move.answer, 0, 400):
            waste.too_soon.append((move, first))
        elif move.fate is Fate.BLOCKED and first_done.get(key, move.step) < move.step:
            waste.loops.append(move)
        elif move.fate is Fate.BLOCKED and abandoned and tries[key] == 1:
            waste.dropped.append(move)
        else:
            waste.refused.append(move)


def _mends(trace: Trace) -> dict[int, NormalizedAction]:
    """By the step of a failure: the other action after which the failed one soon worked."""
    mends: dict[int, NormalizedAction] = {}
    waiting: dict[str, tuple[Move, int]] = {}
    done: list[NormalizedAction] = []
    for move in trace.moves:
        deed = move.deed
        if move.fate is not Fate.WORKED:
            waiting.setdefault(deed.key, (move, len(done)))
        elif deed.role is not Role.SPEAK:
            if deed.key in waiting:
                failure, since = waiting.pop(deed.key)
                if 0 < len(done) - since <= _SOON:
                    between = done[since:]
                    akin = [other for other in between if other.terms & deed.terms or other.role is Role.CHECK]
                    first = max(reversed(akin or between), key=lambda other: other.role is Role.CHECK)
                    if first.kind != deed.kind:
                        mends[failure.step] = first
            done.append(deed)
    return mends
