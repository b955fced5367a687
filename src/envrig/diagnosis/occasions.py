"""How often episodes put a weakness to the test. A step counts by what led up to it, so a budget cut adds none."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.core.types import Action
from envrig.diagnosis.actions import Role
from envrig.diagnosis.finding import Finding
from envrig.diagnosis.lore import Lore
from envrig.diagnosis.ranking import NO_REFERENCES
from envrig.diagnosis.routes import Route, means_of, progress, route_of
from envrig.diagnosis.traces import Fate, Move, Trace, traces_of
from envrig.diagnosis.words import TOO_SOON


def exposure(
    finding: Finding,
    episodes: Sequence[Episode],
    references: Mapping[str, Sequence[Action]] = NO_REFERENCES,
) -> float:
    """The mean number of occasions in an episode on which the weakness could show, whether it then did or not.

    To compare two sets of episodes, give both calls the same `references`.
    """
    if (occasions := _OCCASIONS.get(finding.weakness)) is None:
        raise InputError(f"There is no weakness {finding.weakness!r}. The weaknesses are: {', '.join(_OCCASIONS)}.")
    traces = traces_of(("", episode) for episode in episodes)
    counter = _Counter(finding, Lore(traces, references))
    return sum(occasions(counter, trace) for trace in traces) / max(1, sum(trace.last for trace in traces))


class _Counter:
    def __init__(self, finding: Finding, lore: Lore) -> None:
        self._finding = finding
        self._lore = lore
        self._routes: dict[str, Route] = {}

    def loops(self, trace: Trace) -> int:
        """Dead ends: the actions that failed, and those that the agent came back to."""
        tries = Counter(move.deed.text for move in trace.moves)
        return len({move.deed.text for move in trace.failed}) + sum(count > 1 for count in tries.values())

    def refused_actions(self, trace: Trace) -> int:
        """Refusals met, and turns on which a contract held back what would have shown the valid actions."""
        return len({move.deed.text for move in trace.failed}) + _veiled(trace)

    def no_retry(self, trace: Trace) -> int:
        """First tries that were blocked, or that failed in passing."""
        first_tries = {move.deed.key: move for move in reversed(trace.moves)}.values()
        return sum(m.fate is Fate.BLOCKED or (m.fate is Fate.REFUSED and self._lore.passes(m)) for m in first_tries)

    def wandering(self, trace: Trace) -> int:
        """Choices of where to look next: each further target of one kind of action, and each veiled turn."""
        targets = {move.deed.key: move.deed.kind for move in trace.worked}
        return len(targets) - len(set(targets.values())) + _veiled(trace)

    def skipped_prerequisite(self, trace: Trace) -> int:
        """Guards met, and tries at the guarded action whose prerequisite was left to the agent."""
        action, first = self._finding.action, self._finding.first
        if action is None:
            needs = self._route(trace).needs
            guarded = {need.deed.kind for need in needs[-1:] if need.after}
            tried = {move.deed.key for move in trace.moves if move.deed.kind in guarded}
        elif first and any(re.search(first, deed.text) for deed in trace.staged):
            tried = set()
        else:
            tried = {move.deed.key for move in trace.moves if re.search(action, move.deed.text)}
            if not trace.episode.first.choices:
                # One check covers every call. Counting each would let the calls that a guard cuts off cancel it out.
                return bool(tried) + self._guards(trace)
        return len(tried) + self._guards(trace)

    def unchecked_finish(self, trace: Trace) -> int:
        """Endings of the agent's own making, and guards met on the way."""
        return (bool(trace.moves) and not trace.ran_out) + self._guards(trace)

    def stops_early(self, trace: Trace) -> int:
        """Moments at which to judge whether all is done: after each late piece of work, each reply and each leg.

        With free-form tools, a finish that a guard turns back is one more.
        """
        route = self._route(trace)
        met = progress(route, trace)
        start = max(0, self._place(route, len(met) // 2) - 1)
        late = [made for made in met[start:] if made]
        pieces = sum(made.move is not None for made in late) + any(made.move is None for made in late)
        talk = {move.answer for move in trace.moves if move.deed.role is Role.SPEAK and move.fate is Fate.WORKED}
        finishes = () if trace.episode.first.choices else self._lore.finishing
        turned_back = any(move.deed.kind in finishes and self._is_guard(move) for move in trace.failed)
        replies = 0 if finishes and met else len(talk)  # where the work and its finish are known, talk adds no moment
        return (pieces if met else bool(trace.worked)) + replies + (not trace.last) + turned_back

    def out_of_steps(self, trace: Trace) -> int:
        """What the task took of the budget: the different actions that the agent carried out, and the blocks."""
        return len({move.deed.key for move in trace.worked}) + sum(m.fate is Fate.BLOCKED for m in trace.failed)

    def parting_point(self, trace: Trace) -> int:
        """Whether the agent came to where that step is the next to make, with no Stage to make it."""
        route = self._route(trace)
        if not route.needs:
            return 0
        place = self._place(route, len(route.needs) - 1)
        need, met = route.needs[place], progress(route, trace)
        if (made := met[place]) and made.right:
            return made.move is not None
        done = {deed.key for deed in trace.deeds}
        arrived = need.after is None or need.after.key in done or need.after.role is not Role.WRITE
        return arrived and all(made and made.right for made in met[:place])

    def _guards(self, trace: Trace) -> int:
        return len({move.deed.key for move in trace.failed if self._is_guard(move)})

    def _is_guard(self, move: Move) -> bool:
        if move.fate is Fate.INVALID:
            return False
        return bool(TOO_SOON.search(move.answer, 0, 400)) or (move.fate is Fate.BLOCKED and not self._lore.passes(move))

    def _place(self, route: Route, default: int) -> int:
        """Which need the finding is about: the one it names, or one of that kind if it comes from another task."""
        if pattern := self._finding.action:
            for place, need in enumerate(route.needs):
                if re.search(pattern, need.deed.text):
                    return place
            for place, need in enumerate(route.needs):
                if re.match(rf"\^{re.escape(need.deed.kind)}\b", pattern):
                    return place
        return default

    def _route(self, trace: Trace) -> Route:
        """A route that depends on the reference alone, so that two sets of episodes are measured by one rule."""
        if trace.task not in self._routes:
            steps = self._lore.shortest.get(trace.task, [])
            self._routes[trace.task] = route_of(steps, [], means_of([steps]), True)
        return self._routes[trace.task]


def _veiled(trace: Trace) -> int:
    """Turns after which the agent was shown fewer choices, or less text, than the environment gave."""
    count = 0
    for move in trace.moves:
        step = trace.episode.steps[move.step - 1]
        if step.effects and not step.shown.done:
            true = step.effects[-1].observation
            count += len(step.shown.choices or ()) < len(true.choices or ()) or len(step.shown.text) < len(true.text)
    return count


_OCCASIONS: Mapping[str, Callable[[_Counter, Trace], int]] = {
    "loops": _Counter.loops,
    "refused_actions": _Counter.refused_actions,
    "no_retry": _Counter.no_retry,
    "wandering": _Counter.wandering,
    "skipped_prerequisite": _Counter.skipped_prerequisite,
    "unchecked_finish": _Counter.unchecked_finish,
    "stops_early": _Counter.stops_early,
    "out_of_steps": _Counter.out_of_steps,
    "parting_point": _Counter.parting_point,
}
