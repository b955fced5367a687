"""Contract: rules between the agent and the environment."""

from collections.abc import Mapping, Sequence
from typing import Any

from envrig.core.env import Env
from envrig.core.episode import Effect, Shown, effects_of
from envrig.core.errors import ContractError
from envrig.core.schema import misfit
from envrig.core.types import DO, NEXT_LEG, Action, Choice, Observation
from envrig.harness.kit import StepBudget, from_kit
from envrig.harness.layer import Layer, blocked, staged
from envrig.harness.rules import Block, Context, Rules, View


class Contract(Layer):
    """Applies sandboxed `code`, or the `kit` contract of that name. `seed` drives the contract's own random draws."""

    def __init__(
        self,
        env: Env,
        *,
        code: str | None = None,
        kit: str | None = None,
        params: Mapping[str, Any] | None = None,
        dial: float = 1.0,
        seed: int = 0,
    ) -> None:
        super().__init__(env)
        self._rules = _rules(code, kit, params or {}, dial)
        self._ctx = Context(env, seed, dial)
        self._choices: Sequence[Choice] | None = None
        if isinstance(self._rules, StepBudget):
            self.max_steps = self._rules.steps

    def reset(self, task: str, seed: int) -> Observation:
        opening = self._env.reset(task, seed)
        self._ctx.step, self._ctx.memory = 0, {}
        self._rules.start(self._ctx)
        return self._show(_view(opening), opening, staged(opening))

    def step(self, action: Action) -> Observation:
        env, ctx = self._env, self._ctx
        ctx.step += 1
        if action.tool == NEXT_LEG.tool:
            answer = env.step(action)
            return self._show(_view(answer), answer, effects_of(action, answer))
        sent = self._rules.filter_action(action, ctx)
        if isinstance(sent, Block):
            return Shown(sent.reason, self._choices, blocked=True)
        if sent is not action:
            self._check(sent, "filter_action returned")
        answer = env.step(sent)
        view, effects = _view(answer), effects_of(sent, answer)
        if not blocked(answer) and (then := self._rules.modify_transition(sent, view, ctx)):
            answer = self._follow(then, view, answer, effects)
            effects = answer.effects
        return self._show(view, answer, effects)

    def snapshot(self) -> object | None:
        if (inner := self._env.snapshot()) is None:
            return None
        return inner, self._rules.snapshot(), self._ctx.step, dict(self._ctx.memory), self._choices

    def restore(self, snapshot: Any) -> None:
        inner, rules, self._ctx.step, memory, self._choices = snapshot
        self._ctx.memory = dict(memory)
        self._rules.restore(rules)
        self._env.restore(inner)

    def _release(self) -> None:
        self._rules.release()

    def _check(self, action: Action, origin: str) -> None:
        if problem := misfit(action, self._env.tools):
            command = ' A command is written Action("do", {"text": "..."}).' if DO in self._env.tools else ""
            message = f"{origin} {action!s:.200} at step {self._ctx.step}, which does not fit the tools. {problem}"
            raise ContractError(message + command)

    def _follow(self, then: Sequence[Action], view: View, answer: Observation, effects: tuple[Effect, ...]) -> Shown:
        """Play a hook's `Then`, adding what comes of it to `view`."""
        last = answer
        for action in then:
            # A new goal opens another leg of a Chain, for which the actions were not meant.
            if last.done or (last.goal is not None and _leg_ended(effects)):
                break
            self._check(action, "modify_transition returned, in Then(...),")
            last = self._env.step(action)
            effects += effects_of(action, last)
            view.text, view.choices = f"{view.text}\n{last.text}", last.choices
        view.done, view.goal = last.done, last.goal
        return Shown(view.text, view.choices, answer.refused, last.done, last.goal, effects)

    def _show(self, view: View, answer: Observation, effects: tuple[Effect, ...]) -> Shown:
        self._rules.filter_observation(view, self._ctx)
        self._choices = None if view.choices is None else tuple(view.choices)
        return Shown(view.text, self._choices, answer.refused, answer.done, answer.goal, effects, blocked(answer))


def _view(answer: Observation) -> View:
    return View(answer.text, answer.choices, answer.refused, answer.done, answer.goal)


def _leg_ended(effects: Sequence[Effect]) -> bool:
    return any(effect.observation.done for effect in effects)


def _rules(code: str | None, kit: str | None, params: Mapping[str, Any], dial: float) -> Rules:
    if kit is not None and code is None:
        return from_kit(kit, params, dial)
    if code is not None and kit is None and not params:
        from envrig.harness.code.sandboxed import Sandboxed

        return Sandboxed(code)
    raise ContractError("A contract has either `code`, or `kit` with its `params`.", "invalid")
