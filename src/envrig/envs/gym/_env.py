"""Adapts a Gymnasium environment. Gymnasium itself is imported when an instance is made."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from envrig.core.args import arg, env_arg
from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.types import Action, Observation, Verdict
from envrig.envs.rewards import SEEDS, Rewards, SuccessRule, seed_for, seed_tasks
from envrig.system.imports import make_importable

_MAX_STEPS = 100


class Gym(Env):
    """Tasks are seeds. Options that are not named here go to `gymnasium.make`."""

    splits = tuple(SEEDS)

    def __init__(
        self,
        where: str = "",
        /,
        *,
        goal: str | None = None,
        actions: Sequence[str] | None = None,
        min_reward: float | None = None,
        min_return: float | None = None,
        deterministic: bool | None = None,
        **kwargs: Any,
    ) -> None:
        if not where:
            raise InputError(f"{arg('env', 'gym')} needs an id, as in {arg('env', 'gym:Taxi-v4')} or gym:MODULE:ID.")
        require_gymnasium(arg("env", "gym"))
        from envrig.envs.gym._known import describer_for
        from envrig.envs.gym._spaces import ActionAdapter

        self._success_rule, self._goal = SuccessRule(min_reward, min_return), goal
        # envrig keeps the budget, so that a Stage's steps do not come out of the agent's.
        limit = kwargs.pop("max_episode_steps", None)
        if limit is not None and (type(limit) is not int or limit < 1):
            raise InputError(f"{env_arg('max_episode_steps')} takes a whole number above 0, not {limit!r:.60}.")
        self._env, spec = _make(where, kwargs)
        try:
            self._describer = describer_for(self._env)
            self._adapter = ActionAdapter(self._env, actions or self._describer.actions)
        except InputError as error:
            self._env.close()
            raise InputError(f"gym:{where}: {error}") from None
        self._name, self._limit = spec.id, limit or spec.max_episode_steps
        self.tools = (self._adapter.tool,)
        self.max_steps = self._limit or _MAX_STEPS
        self.deterministic = not spec.nondeterministic if deterministic is None else bool(deterministic)
        self.about = f"Gymnasium's {spec.id}. {self._describer.about}".strip()
        self.runs_in = "inline" if self._describer.never_waits else "thread"

    def tasks(self, split: str) -> list[str]:
        return seed_tasks(self._name, split)

    def reset(self, task: str, seed: int) -> Observation:
        self._seen, self._info = self._describer.reset(seed_for(self._name, task, seed))
        self._rewards, self._over = Rewards(), False
        self.max_steps = self._limit or self._describer.max_steps() or _MAX_STEPS
        self._text = self._describer.text(self._seen)
        goal = str(self._goal or self._describer.goal(self._seen))
        return Observation(self._describer.opening() + self._text, self._choices(), goal=goal)

    def step(self, action: Action) -> Observation:
        if self._over:  # Gymnasium leaves a step after the end undefined
            return Observation("The episode is over.", refused=True, done=True)
        try:
            move = self._adapter.read(action)
        except ValueError as error:
            return Observation(f"{error} {self._text}", self._choices(), refused=True)
        masked, before = self._adapter.is_masked(move, self._mask()), self._text
        self._seen, reward, terminated, truncated, self._info = self._env.step(move)
        declared = self._info.get("is_success")
        self._rewards = self._rewards.after(reward, bool(terminated), None if declared is None else bool(declared))
        self._over, self._text = bool(terminated or truncated), self._describer.text(self._seen)
        refused = masked and self._text == before and not self._over
        return Observation("Nothing happens. " * refused + self._text, self._choices(), refused, self._over)

    def evaluate(self) -> Verdict:
        won = self._success_rule.succeeded(self._rewards)
        if won is None:
            won = self._rewards.ended and self._describer.wins(self._rewards.last)
        return Verdict(won, float(won))

    def state(self) -> dict[str, Any]:
        return self._describer.state(self._seen)

    def solution(self) -> list[str] | None:
        # The known route need not meet the user's own definition of success.
        if self._success_rule != SuccessRule() or (self._over and not self.evaluate().success):
            return None
        moves = [] if self._over else self._describer.route(self._seen)
        return None if moves is None else [self._adapter.name_of(move) for move in moves]

    def close(self) -> None:
        self._env.close()

    def _mask(self) -> Any:
        return self._info.get("action_mask", self._seen.get("action_mask") if isinstance(self._seen, dict) else None)

    def _choices(self) -> Sequence[Action | str] | None:
        return self._adapter.choices(self._mask(), self._info)


def require_gymnasium(user: str) -> None:
    if not find_spec("gymnasium"):
        raise InputError(f"{user} needs gymnasium. Run: pip install 'envrig[gym]'")


def _make(where: str, kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The environment without its time limit, and its entry in the registry."""
    import gymnasium

    if where.startswith(("BabyAI-", "MiniGrid-")):
        if not find_spec("minigrid"):
            raise InputError(f"gym:{where} needs minigrid. Run: pip install minigrid")
        import_module("minigrid")
    make_importable(Path.cwd())  # for MODULE:ID, as for py:MODULE:NAME
    try:
        env = gymnasium.make(where, max_episode_steps=-1, disable_env_checker=True, **kwargs)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise InputError(f"gym:{where}: {error}") from None
    assert env.spec
    return env, gymnasium.spec(env.spec.id)
