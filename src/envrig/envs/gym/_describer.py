"""Describes an environment as text from its spaces alone. `_known` has subclasses for particular environments."""

from collections.abc import Sequence
from typing import Any

from envrig.envs.gym._spaces import plain, require_readable
from envrig.envs.rewards import as_text


class Describer:
    actions: Sequence[str] | None = None
    about = ""
    never_waits = False

    def __init__(self, env: Any) -> None:
        self._env, self._world = env, env.unwrapped
        self._check()

    def reset(self, seed: int) -> tuple[Any, dict[str, Any]]:
        seen, info = self._env.reset(seed=seed)
        return seen, info

    def max_steps(self) -> int | None:
        """The step limit that the environment enforces itself, if any."""
        return None

    def goal(self, seen: Any) -> str:
        named = [seen.get(name) for name in ("mission", "goal", "instruction")] if isinstance(seen, dict) else []
        return next((goal for goal in named if goal and isinstance(goal, str)), "Earn as much reward as you can.")

    def opening(self) -> str:
        """Text that is shown once, before the first observation."""
        return ""

    def text(self, seen: Any) -> str:
        data = plain(seen)
        return as_text(data if isinstance(data, str | dict) else {"observation": data})

    def state(self, seen: Any) -> dict[str, Any]:
        return {"observation": plain(seen)}

    def wins(self, last_reward: float) -> bool:
        """Whether an episode that terminated with this reward was won."""
        return last_reward > 0

    def route(self, seen: Any) -> list[int] | None:
        """Actions that win from here, if any are known."""
        return None

    def _check(self) -> None:
        require_readable(self._env.observation_space)
