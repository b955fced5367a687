"""Classifies the steps that made no progress. Each step is in one class at most."""

from collections import Counter
from dataclasses import dataclass

from envrig.diagnosis.actions import NormalizedAction, Role
from envrig.diagnosis.stats import EpisodeStats
from envrig.diagnosis.traces import WORKED, Status, Trace, TraceStep
from envrig.diagnosis.words import BREACH, TOO_SOON

_FAIR_RETRIES = 3
_FEWEST_DETOURS = 3
_SOON = 3
"""How many actions may lie between a refusal and the same action working, for those to count as its prerequisite."""


@dataclass(slots=True)
class Waste:
    """The wasted steps of one trace."""

    loops: list[TraceStep]
    refused: list[TraceStep]
    detours: list[TraceStep]
    dropped: list[TraceStep]
    """Failures worth a retry that got none."""
    too_soon: list[tuple[TraceStep, NormalizedAction | None]]
    """Failures for want of an earlier step, with that step if the agent then made it."""
    breaches: list[TraceStep]
    """Blocks whose message says that a rule was broken."""


def waste_of(trace: Trace, stats: EpisodeStats) -> Waste:
    loops = _loops(trace, stats)
    looping = {step.number for step in loops}
    waste = Waste(loops, [], _detours(trace, stats, looping), [], [], [])
    if trace.failed:
        _sort_failures(trace, stats, looping, waste)
    return waste


def _loops(trace: Trace, stats: EpisodeStats) -> list[TraceStep]:
    """Steps that repeat the cycle just before them and get the same answers."""
    if len({step.action.text for step in trace.steps}) == len(trace.steps):
        return []
    loops: list[TraceStep] = []
    run: list[TraceStep] = []
    latest: dict[tuple[str, str], int] = {}
    period = 0

    def close() -> None:
        if len(run) >= period:
            failed = period == 1 and run[0].status in (Status.REFUSED, Status.BLOCKED)
            loops.extend(run[(_FAIR_RETRIES if stats.is_transient(run[0]) else 1) if failed else 0 :])

    for index, step in enumerate(trace.steps):
        seen = step.action.text, step.answer
        gap = index - latest.get(seen, index) if step.action.kind else 0
        latest[seen] = index
        if gap != period:
            if run:
                close()
            run, period = [], gap
        if gap:
            run.append(step)
    if run:
        close()
    return loops


def _detours(trace: Trace, stats: EpisodeStats, looping: set[int]) -> list[TraceStep]:
    """Searching off the route, and going back to where nothing has changed."""
    if len(trace.worked) < _FEWEST_DETOURS:
        return []
    route, searching = stats.route(trace), stats.searching
    reference = stats.references.get(trace.task)
    only_changes = trace.free_form and reference is not None and all(action.changes for action in reference)
    if only_changes or not stats.shortest:
        searching = frozenset()  # nothing says which reads are needed
    looks: list[TraceStep] = []
    detours: list[TraceStep] = []
    seen: set[tuple[str, str]] = set()
    for step in trace.worked:
        action = step.action
        if step.number in looping:
            continue
        again = (action.key, step.answer) in seen
        if again or (action.kind in searching and not (trace.free_form and action.changes)):
            seen.add((action.key, step.answer))
            if again or action.key not in route.keys:
                looks.append(step)
        elif action.changes:
            # The look that led to a piece of work was no detour, though the route goes another way.
            if looks and looks[-1].number == step.number - 1:
                looks.pop()
            detours += looks
            looks, seen = [], {(action.key, step.answer)}
        else:
            seen.add((action.key, step.answer))
    detours += looks
    return detours if len(detours) >= _FEWEST_DETOURS else []


def _sort_failures(trace: Trace, stats: EpisodeStats, looping: set[int], waste: Waste) -> None:
    tries = Counter([step.action.key for step in trace.steps])
    last_try = {step.action.key: step.number for step in trace.steps}
    first_done = {step.action.key: step.number for step in reversed(trace.worked)}
    prerequisites = _prerequisites(trace) if any(s.action.key in first_done for s in trace.failed) else {}
    for step in trace.failed:
        if step.status is Status.BLOCKED and BREACH.search(step.answer, 0, 400) and not stats.is_transient(step):
            waste.breaches.append(step)
            continue
        if step.number in looping:
            continue
        key = step.action.key
        # With no step left, the agent had no chance to try again.
        abandoned = last_try[key] == step.number and not (trace.ran_out and step is trace.steps[-1])
        if step.status is Status.INVALID:
            waste.refused.append(step)
        elif stats.is_transient(step):
            if abandoned and tries[key] <= _FAIR_RETRIES:
                waste.dropped.append(step)
        elif (first := prerequisites.get(step.number)) or TOO_SOON.search(step.answer, 0, 400):
            waste.too_soon.append((step, first))
        elif step.status is Status.BLOCKED and first_done.get(key, step.number) < step.number:
            waste.loops.append(step)
        elif step.status is Status.REFUSED:
            waste.refused.append(step)
        elif abandoned and tries[key] == 1 and not stats.is_permanent(step):
            waste.dropped.append(step)  # any other block is the contract's doing, and no waste of the agent's


def _prerequisites(trace: Trace) -> dict[int, NormalizedAction]:
    """By the step of a failure: the other action after which the failed one soon worked."""
    prerequisites: dict[int, NormalizedAction] = {}
    waiting: dict[str, tuple[TraceStep, int]] = {}
    done: list[NormalizedAction] = []
    for step in trace.steps:
        action = step.action
        if step.status is not WORKED:
            if not _is_failed_program(step):
                waiting.setdefault(action.key, (step, len(done)))
        elif action.changes or action.role is not Role.SPEAK:
            if action.key in waiting:
                failure, since = waiting.pop(action.key)
                if 0 < len(done) - since <= _SOON:
                    between = done[since:]
                    related = [other for other in between if other.terms & action.terms or other.role is Role.CHECK]
                    first = max(reversed(related or between), key=lambda other: other.role is Role.CHECK)
                    if first.kind != action.kind:
                        prerequisites[failure.number] = first
            done.append(action)
    return prerequisites


def _is_failed_program(step: TraceStep) -> bool:
    """Running code, changing it and running it again is ordinary work, in which no step was skipped."""
    return step.status is Status.REFUSED and (step.action.is_script or step.answer.startswith("Traceback ("))
