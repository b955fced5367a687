"""Tasks and harnesses as a `gymnasium.Env` whose observations and actions are text."""

import copy
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from envrig.core.episode import Metric, Stop
from envrig.core.errors import EpisodeError, InputError
from envrig.core.types import as_data
from envrig.harness.layer import joined
from envrig.interop.serving.catalog import Catalog
from envrig.interop.serving.live import FINISH, LiveEpisode, tool_dicts
from envrig.interop.serving.text_space import AnyText


class HarnessedEnv(gymnasium.Env[str, Any]):
    def __init__(
        self, catalog: Catalog, metric: Metric, deterministic: bool, again: Callable[[], "HarnessedEnv"]
    ) -> None:
        self.observation_space, self.action_space = AnyText(), AnyText()
        self.spec = EnvSpec("envrig/Harnessed-v0", entry_point=again, nondeterministic=not deterministic)  # type: ignore[arg-type]
        self._catalog, self._metric = catalog, metric
        self._live: LiveEpisode | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """`options` may name a `task` or a `harness`; otherwise one is drawn. `seed` also seeds the contracts."""
        super().reset(seed=seed)
        if unknown := (options or {}).keys() - {"task", "harness", "task_seed"}:
            raise InputError(f"reset() takes the options task, harness and task_seed, not {min(unknown)!r}.")
        self._leave()
        drawn, contracts = map(int, self.np_random.integers(2**31, size=2))
        self._name, harness = self._catalog.pick(drawn, **options or {})
        self._live = LiveEpisode(self._catalog.envs, harness, contracts)
        return self._shown(self._live)

    def step(self, action: Any) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """An action is a command, or `{"tool": NAME, "args": {...}}` as a dict or as JSON."""
        if (live := self._live) is None or live.episode:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset().")
        live.step(_read(action))
        text, info = self._shown(live)
        # An episode of one step is whole, not cut short, and Gymnasium's checker holds to that.
        truncated = info.get("stop") == Stop.MAX_STEPS and live.steps > 1
        return text, live.reward(self._metric), "stop" in info and not truncated, truncated, info

    def close(self) -> None:
        self._leave()
        self._catalog.envs.close()

    def _leave(self) -> None:
        if self._live:
            self._live.close()
        self._live = None

    def _shown(self, live: LiveEpisode) -> tuple[str, dict[str, Any]]:
        seen = live.seen
        info: dict[str, Any] = {"task": live.harness.task, "name": self._name, "goal": live.goal}
        info["choices"] = None if seen.choices is None else [_written(as_data(choice)) for choice in seen.choices]
        info["tools"] = copy.deepcopy(tool_dicts([*live.tools, FINISH]))
        if live.instructions:
            info["instructions"] = live.instructions
        if episode := live.episode:
            if episode.verdict is None:
                raise EpisodeError(episode.error)
            info |= {"is_success": episode.verdict.success, "score": episode.verdict.score, "stop": episode.stop.value}
        return joined(f"Goal: {seen.goal}" if seen.goal else "", seen.text), info


def _written(action: str | dict[str, Any]) -> str:
    return action if isinstance(action, str) else json.dumps(action, ensure_ascii=False)


def _read(action: object) -> object:
    if isinstance(action, str):
        with suppress(ValueError, RecursionError):
            if isinstance(call := json.loads(action), dict) and "tool" in call:
                return call
    return action
