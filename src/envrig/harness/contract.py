"""Contract: rules between the agent and the environment."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from envrig.core.env import Env
from envrig.core.episode import Effect, History, Shown, effects_of
from envrig.core.errors import ContractError, EnvrigError
from envrig.core.playthrough import describe
from envrig.core.schema import misfit
from envrig.core.types import DO, NEXT_LEG, Action, Choice, Observation, Tool
from envrig.harness.json_text import as_error
from envrig.harness.kit import StepBudget, from_kit
from envrig.harness.layer import Layer, as_text, blocked, history_of, joined, legs_opened, staged, true_openings
from envrig.harness.rules import Block, Context, End, Rules, View

T = TypeVar("T")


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
        self._kit = kit
        self._ctx = Context(env, seed, dial)
        self._choices: Sequence[Choice] | None = None
        if isinstance(self._rules, StepBudget):
            self.max_steps = self._rules.steps
        self._renames = type(self._rules).to_shown is not Rules.to_shown
        self._changes_tools = type(self._rules).show_tools is not Rules.show_tools
        self._tools: tuple[Sequence[Tool], Sequence[Tool]] = (), ()
        """The environment's tools when last read, and those shown for them."""

    @property
    def tools(self) -> Sequence[Tool]:  # type: ignore[override]
        tools = self._env.tools
        if not self._changes_tools:
            return tools
        if tuple(tools) != self._tools[0]:
            self._tools = tuple(tools), tuple(self._rules.show_tools(tools, self._env.reply_tool))
        return self._tools[1]

    def reset(self, task: str, seed: int) -> Observation:
        opening = self._env.reset(task, seed)
        self._ctx.step, self._ctx.action, self._ctx.memory = 0, None, {}
        self._hook(self._rules.start)
        if history := history_of(opening):
            history = self._filter_history(history)
            text, choices = as_text(history), self._choices
        else:
            text, choices = self._filter(_view(opening))
        effects, openings = staged(opening), true_openings(opening)
        return Shown(text, choices, opening.refused, opening.done, opening.goal, effects, False, history, openings)

    def step(self, action: Action) -> Observation:
        env, ctx = self._env, self._ctx
        action = self._rules.to_original(action, ctx)
        ctx.step, ctx.action = ctx.step + 1, action
        if action.tool == NEXT_LEG.tool:
            answer = env.step(action)
            return self._show(_view(answer), answer, effects_of(action, answer))
        sent = self._hook(self._rules.filter_action, action)
        if isinstance(sent, Block):
            in_json = self._kit and any(tool.returns_json and tool.name == action.tool for tool in env.tools)
            return Shown(as_error(sent.reason) if in_json else sent.reason, self._choices, blocked=True)
        if isinstance(sent, End):
            return Shown(sent.reason, done=True, blocked=True)
        if not isinstance(sent, Action):
            raise ContractError(
                f"kit contract {self._kit}: filter_action returned {sent!r:.80}, not an Action or Block."
            )
        if sent != action:
            self._check(sent, "filter_action returned")
        answer = env.step(sent)
        view, effects = _view(answer), effects_of(sent, answer)
        then = () if blocked(answer) else self._hook(self._rules.modify_transition, sent, view)
        if isinstance(then, End):
            view.text, view.done = joined(view.text, then.reason), True
            answer = Shown(view.text, refused=answer.refused, done=True, true_openings=legs_opened(answer))
        elif then:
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

    def _to_original(self, action: Action) -> Action:
        return self._env._to_original(self._rules.to_original(action, self._ctx))

    def _to_shown(self, action: Action) -> Action:
        return self._rules.to_shown(self._env._to_shown(action), self._ctx)

    def _release(self) -> None:
        self._rules.release()

    def _hook(self, hook: Callable[..., T], *args: object) -> T:
        try:
            return hook(*args, self._ctx)
        except EnvrigError:
            raise
        except Exception as error:
            if self._kit is None:  # the sandbox reports its own errors, so this is the environment's
                raise
            raise ContractError(f"kit contract {self._kit}: {hook.__name__} failed:\n{describe(error)}") from None

    def _filter_history(self, history: History) -> History:
        """Run the hooks over a Stage's turns. These have happened, so nothing can be blocked or made to follow."""
        ctx = self._ctx
        opening, turns = Observation(*self._filter(_view(history.opening)), goal=history.opening.goal), []
        for action, seen in history.turns:
            ctx.step, ctx.action, view = ctx.step + 1, action, _view(seen)
            if action.tool != NEXT_LEG.tool:
                self._hook(self._rules.modify_transition, action, view)
            turns.append((self._rules.to_shown(action, ctx), Observation(*self._filter(view), goal=seen.goal)))
        return History(opening, tuple(turns))

    def _check(self, action: Action, origin: str) -> None:
        if problem := misfit(action, self._env.tools):
            command = ' A command is written Action("do", {"text": "..."}).' if DO in self._env.tools else ""
            message = f"{origin} {action!s:.200} at step {self._ctx.step}, which does not fit the tools. {problem}"
            raise ContractError(message + command)

    def _follow(self, then: Sequence[Action], view: View, answer: Observation, effects: tuple[Effect, ...]) -> Shown:
        """Play a hook's `Then`, adding what comes of it to `view`."""
        last, openings = answer, legs_opened(answer)
        for action in then:
            # A new goal opens another leg of a Chain, for which the actions were not meant.
            if last.done or (last.goal is not None and _leg_ended(effects)):
                break
            self._check(action, "modify_transition returned, in Then(...),")
            last = self._env.step(action)
            effects, openings = effects + effects_of(action, last), openings + legs_opened(last)
            view.text, view.choices = f"{view.text}\n{last.text}", last.choices
        view.done, view.goal = last.done, last.goal
        return Shown(view.text, view.choices, answer.refused, last.done, last.goal, effects, true_openings=openings)

    def _show(self, view: View, answer: Observation, effects: tuple[Effect, ...]) -> Shown:
        text, choices = self._filter(view)
        was_blocked, openings = blocked(answer), legs_opened(answer)
        return Shown(text, choices, answer.refused, answer.done, answer.goal, effects, was_blocked, None, openings)

    def _filter(self, view: View) -> tuple[str, Sequence[Choice] | None]:
        self._hook(self._rules.filter_observation, view)
        if self._renames and view.choices:
            view.choices = [c if isinstance(c, str) else self._rules.to_shown(c, self._ctx) for c in view.choices]
        self._choices = None if view.choices is None else tuple(view.choices)
        return view.text, self._choices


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
