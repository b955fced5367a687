"""A Chain whose legs may interrupt another, or depend on whether the last was won."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from envrig.core.env import Env, instructions_of
from envrig.core.episode import Shown
from envrig.core.types import NEXT_LEG, Action, Choice, Observation, Verdict
from envrig.harness.chain import Chain, count_legs
from envrig.harness.kit.patterns import matches
from envrig.harness.layer import joined
from envrig.harness.spec import Leg

INTERRUPTED = "Another task interrupts this one. Do it first; the earlier task goes on afterwards."
RESUMED = "Back to the earlier task, where you left it."
"""The diagnosis finds an interrupted leg in a record by these two sentences."""
_UNPLAYED = Verdict(False, 0.0)


class _Paused(NamedTuple):
    leg: int
    goal: str
    last: Observation
    steps: int


class BranchingChain(Chain):
    """`specs` go with the legs of `then`. A leg that interrupts must have an instance that no other kind of leg uses.

    If the moment for an interruption never comes, that leg follows in the ordinary way. Success needs every leg but
    those for a loss that did not happen, and the score is the mean over the same legs.
    """

    def __init__(
        self, env: Env, then: Iterable[tuple[Env, str, int]], specs: Sequence[Leg], max_steps: int | None = None
    ) -> None:
        super().__init__(env, then, max_steps)
        self._specs = [Leg(task=""), *specs]
        self._judged: dict[int, Verdict] = {}
        self._paused: _Paused | None = None
        self._next = 1
        """The first leg that has been neither opened nor skipped."""
        self._steps = 0
        self._goal = ""

    def reset(self, task: str, seed: int) -> Observation:
        self._judged, self._paused = {}, None
        return super().reset(task, seed)

    def step(self, action: Action) -> Observation:
        visit = self._visit
        answer = super().step(action)
        if visit != self._visit or answer.done or not isinstance(answer, Shown):
            return answer
        self._steps += 1
        self._goal = self._goal if answer.goal is None else answer.goal
        if not self._interrupts_after(action, answer):
            return answer
        self._paused = _Paused(self._index, self._goal, answer, self._steps)
        return self._go_to(self._next, replace(answer, text=joined(answer.text, INTERRUPTED)))

    def evaluate(self) -> Verdict:
        verdicts = dict(self._judged)
        if self._index not in verdicts:
            verdicts[self._index] = self._env.evaluate()
        last = verdicts[self._index]
        if paused := self._paused:
            last = verdicts[paused.leg] = self._legs[paused.leg].env.evaluate()
        skipping = False
        for index, spec in enumerate(self._specs[self._next :], self._next):
            if not spec.interrupt:
                skipping = spec.only_if == "lost" and last.success
            if not skipping:
                last = verdicts[index] = _UNPLAYED
        judged = verdicts.values()
        return Verdict(all(v.success for v in judged), sum(v.score for v in judged) / len(judged))

    def solution(self) -> Sequence[Choice] | None:
        """The rest of the current leg alone, since what follows depends on how it is played."""
        return self._env.solution() if all(verdict.success for verdict in self._judged.values()) else None

    def snapshot(self) -> None:
        """None, so envrig replays."""

    def _has_fixed_order(self) -> bool:
        return False

    def _legs_left(self) -> int:
        """At most this many. Taking up an interrupted leg counts as one, so that the number falls at every change."""
        paused = 1 + self._legs[self._paused.leg].env._legs_left() if self._paused else 0
        return self._env._legs_left() + paused + self._most_legs(self._next)

    def _most_legs(self, start: int = 0) -> int:
        later = zip(self._legs[start:], self._specs[start:], strict=True)
        return sum(count_legs(leg.env) + bool(spec.interrupt) for leg, spec in later)

    def _interrupts_after(self, action: Action, answer: Shown) -> bool:
        at = self._specs[self._next].interrupt if self._next < len(self._specs) else None
        if at is None or self._specs[self._index].interrupt or action == NEXT_LEG or answer.blocked:
            return False
        if at.step is not None:
            return self._steps >= at.step
        return not answer.refused and matches(at.pattern or "", str(action))

    def _open(self, index: int) -> Observation:
        opening = super()._open(index)
        self._next, self._steps, self._goal = index + 1, 0, opening.goal or ""
        return opening

    def _end_leg(self, last: Shown) -> Shown:
        verdict = self._judged[self._index] = self._env.evaluate()
        if self._paused:
            return self._resume(self._paused, last)
        skipping = False
        for index in range(self._next, len(self._legs)):
            spec = self._specs[index]
            if not spec.interrupt:  # one that interrupts is skipped with the leg that it would interrupt
                skipping = spec.only_if == ("lost" if verdict.success else "won")
            if not skipping:
                return self._go_to(index, last)
            if not verdict.success:  # or a loss would raise the mean by leaving fewer legs
                self._judged[index] = _UNPLAYED
        self._next = len(self._legs)
        return replace(last, done=True)

    def _resume(self, paused: _Paused, last: Shown) -> Shown:
        earlier = instructions_of(self._env)
        self._env, self._paused, self._visit = self._legs[paused.leg].env, None, next(self._visits)
        self._index, self._goal, self._steps = paused.leg, paused.goal, paused.steps
        news = self._new_instructions(earlier)
        text = joined(last.text, RESUMED, *news, paused.last.text)
        openings = (*last.true_openings, *news)
        return Shown(
            text, paused.last.choices, last.refused, False, paused.goal, last.effects, last.blocked, None, openings
        )
