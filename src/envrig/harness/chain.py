"""Chain: several tasks in one episode, under one step budget."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple

from envrig.core.env import Env, instructions_of
from envrig.core.episode import Shown, effects_of
from envrig.core.types import NEXT_LEG, Action, Choice, Observation, Tokens, Verdict, as_action
from envrig.harness.layer import Layer, blocked, history_of, joined, legs_opened, staged, true_openings


class _Leg(NamedTuple):
    env: Env
    task: str
    seed: int


class _Plan(NamedTuple):
    """Actions that win, and whether the environment says `done` after them."""

    actions: tuple[Choice, ...]
    done: bool


@dataclass(frozen=True, slots=True)
class _Snapshot:
    first: _Leg
    index: int
    verdicts: tuple[Verdict, ...]
    actions: tuple[Action, ...]
    visit: int
    inner: object | None


class Chain(Layer):
    """Follows the task given to `reset` with each `(env, task, seed)` of `then`. Success needs every leg."""

    def __init__(self, env: Env, then: Iterable[tuple[Env, str, int]], max_steps: int | None = None) -> None:
        super().__init__(env)
        self._legs = [_Leg(env, "", 0), *(_Leg(*leg) for leg in then)]
        self._max_steps = max_steps
        self._index = 0
        self._verdicts: tuple[Verdict, ...] = ()
        self._actions: list[Action] = []
        self._visits = count(1)
        self._visit = 0
        """Changes whenever a leg is reset, since that may load another task into an instance that legs share."""
        self._plans: dict[int, _Plan | None] = {}
        self.splits = env.splits
        self._merge_declarations()

    def tasks(self, split: str) -> list[str]:
        return self._legs[0].env.tasks(split)

    def reset(self, task: str, seed: int) -> Observation:
        self._legs[0] = _Leg(self._legs[0].env, task, seed)
        self._verdicts = ()
        opening = self._open(0)
        self._merge_declarations()
        shown = Shown(opening.text, opening.choices, False, opening.done, opening.goal, staged(opening))
        shown = replace(
            shown, history=None if opening.done else history_of(opening), true_openings=true_openings(opening)
        )
        return self._end_leg(shown) if opening.done else shown

    def step(self, action: Action) -> Observation:
        if action.tool == NEXT_LEG.tool and not self._env._legs_left():
            return self._end_leg(Shown(""))
        self._actions.append(action)
        answer = self._env.step(action)
        effects = effects_of(action, answer)
        shown = Shown(
            answer.text,
            answer.choices,
            answer.refused,
            answer.done,
            answer.goal,
            effects,
            blocked(answer),
            None,
            legs_opened(answer),
        )
        return self._end_leg(shown) if answer.done else shown

    def evaluate(self) -> Verdict:
        verdicts = self._verdicts if len(self._verdicts) > self._index else (*self._verdicts, self._env.evaluate())
        success = len(verdicts) == len(self._legs) and all(verdict.success for verdict in verdicts)
        return Verdict(success, sum(verdict.score for verdict in verdicts) / len(self._legs))

    def solution(self) -> Sequence[Choice] | None:
        if not all(verdict.success for verdict in self._verdicts):
            return None
        if self._index == len(self._legs) - 1:
            return self._env.solution()
        saved = self._save()
        if (saved.inner is None and not self._env.deterministic) or not self._has_fixed_order():
            # Playing ahead could not be undone, or the next leg is not known, so this covers only the current leg.
            return self._env.solution()
        try:
            plan = self._play_out()
        finally:
            self.restore(saved)
        return None if plan is None else list(plan.actions)

    def snapshot(self) -> object | None:
        saved = self._save()
        return None if saved.inner is None else saved

    def restore(self, snapshot: Any) -> None:
        saved: _Snapshot = snapshot
        self._legs[0] = saved.first
        if saved.visit != self._visit or saved.inner is None:
            self._open(saved.index)
        if saved.inner is None:
            for action in saved.actions:
                self._env.step(action)
        else:
            self._env.restore(saved.inner)
        self._verdicts, self._actions, self._visit = saved.verdicts, list(saved.actions), saved.visit

    def _beneath(self) -> Sequence[Env]:
        return [leg.env for leg in self._legs]

    def _take_tokens(self) -> list[Tokens]:
        return [tokens for leg in self._legs for tokens in leg.env._take_tokens()]

    def _legs_left(self) -> int:
        return self._env._legs_left() + sum(map(count_legs, self._beneath()[self._index + 1 :]))

    def _most_legs(self) -> int:
        return sum(map(count_legs, self._beneath()))

    def _has_fixed_order(self) -> bool:
        inner = map(_without_layers, self._beneath())
        return all(env._has_fixed_order() for env in inner if isinstance(env, Chain))

    def _merge_declarations(self) -> None:
        envs = self._beneath()
        self.max_steps = sum(env.max_steps for env in envs) if self._max_steps is None else self._max_steps
        self.runs_in = "inline" if all(env.runs_in == "inline" for env in envs) else "thread"
        self.deterministic = all(env.deterministic for env in envs)
        self.secret_solution = any(env.secret_solution for env in envs)

    def _save(self) -> _Snapshot:
        actions = tuple(self._actions)
        return _Snapshot(self._legs[0], self._index, self._verdicts, actions, self._visit, self._env.snapshot())

    def _open(self, index: int) -> Observation:
        self._env, task, seed = self._legs[index]
        self._index, self._actions, self._visit = index, [], next(self._visits)
        return self._env.reset(task, seed)

    def _end_leg(self, last: Shown) -> Shown:
        # Judge the leg now, since the next one may reset the same instance.
        self._verdicts = (*self._verdicts[: self._index], self._env.evaluate())
        if self._index == len(self._legs) - 1:
            return replace(last, done=True)
        return self._go_to(self._index + 1, last)

    def _go_to(self, index: int, last: Shown) -> Shown:
        """Open a leg, and add its opening to the last answer."""
        earlier = instructions_of(self._env)
        opening = self._open(index)
        news = self._new_instructions(earlier)
        text, effects = joined(last.text, *news, opening.text), last.effects + staged(opening)
        openings = last.true_openings + news + true_openings(opening)
        shown = Shown(
            text, opening.choices, last.refused, opening.done, opening.goal or "", effects, last.blocked, None, openings
        )
        return self._end_leg(shown) if opening.done else shown

    def _new_instructions(self, earlier: str) -> tuple[str, ...]:
        """The system prompt is fixed by now, so another leg's instructions come with its opening."""
        if (now := instructions_of(self._env)) == earlier:
            return ()
        return (f"New instructions:\n{now}" if now else "The earlier instructions end here.",)

    def _play_out(self) -> _Plan | None:
        """The plan for this leg and those that follow. Making it leaves the legs in any state."""
        plan = _play_out(self._env) if all(verdict.success for verdict in self._verdicts) else None
        for index in range(self._index + 1, len(self._legs)):
            if plan is None:
                break
            if index not in self._plans:
                self._plans[index] = _Plan((), True) if self._open(index).done else _play_out(self._env)
            rest, between = self._plans[index], () if plan.done else (NEXT_LEG,)
            plan = rest and _Plan(plan.actions + between + rest.actions, rest.done)
        return plan


def _without_layers(env: Env) -> Env:
    while isinstance(env, Layer) and not isinstance(env, Chain):
        env = env._env
    return env


def count_legs(env: Env) -> int:
    bare = _without_layers(env)
    return bare._most_legs() if isinstance(bare, Chain) else 1


def _play_out(env: Env) -> _Plan | None:
    # Beneath the contracts: whether a leg says `done` must not depend on what they block.
    bare = _without_layers(env)
    if isinstance(bare, Chain):
        return bare._play_out()
    if (solution := bare.solution()) is None:
        return None
    actions = tuple(solution)
    for length, action in enumerate(actions, 1):
        if bare.step(as_action(action)).done:
            return _Plan(actions[:length], True)
    return _Plan(actions, False)
