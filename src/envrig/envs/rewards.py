"""Tasks from seeds and verdicts from rewards, for Gymnasium and OpenEnv environments."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from envrig.core.args import env_arg
from envrig.core.errors import EpisodeError, InputError

SEEDS = {"train": range(200), "held_out": range(200, 300)}
_TASK_SEED_STRIDE = 1_000_000


def seed_tasks(name: str, split: str) -> list[str]:
    """List a split's tasks. Each id includes `name`, which harness files and run settings would otherwise lack."""
    if split not in SEEDS:
        raise InputError(f"{name} has no split {split!r}. Choose from {', '.join(SEEDS)}.")
    return [f"{name}/{number}" for number in SEEDS[split]]


def seed_for(name: str, task: str, seed: int) -> int:
    """The seed of a task `NAME/NUMBER` or `NUMBER`. A task seed other than 0 moves it to another range."""
    owner, _, number = task.rpartition("/")
    if owner not in ("", name) or not re.fullmatch(r"[0-9]{1,10}", number):
        raise InputError(f"{name} has no task {task!r:.100}. A task is a seed, such as {name}/7 or just 7.")
    if seed < 0:
        raise InputError(f"{name}: the task seed must be 0 or more, not {seed}.")
    return int(number) + seed * _TASK_SEED_STRIDE


@dataclass(frozen=True, slots=True)
class Rewards:
    """What an episode has earned so far."""

    total: float = 0.0
    last: float = 0.0
    ended: bool = False
    """Whether the environment ended the episode by its own rules, and not for lack of time."""
    declared: bool | None = None
    """Success as the environment reports it, if it does."""

    def after(self, reward: Any, ended: bool, declared: bool | None) -> "Rewards":
        last = float(reward or 0)
        if not math.isfinite(last):
            raise EpisodeError(f"The environment gave a reward of {last}.")
        return Rewards(self.total + last, last, ended, declared)


@dataclass(frozen=True, slots=True)
class SuccessRule:
    """The user's definition of success. Where both parts are given, both must hold."""

    min_reward: float | None = None
    min_return: float | None = None

    def __post_init__(self) -> None:
        for name, value in ("min_reward", self.min_reward), ("min_return", self.min_return):
            if value is not None and (type(value) not in (int, float) or not math.isfinite(value)):
                raise InputError(f"{env_arg(name)} takes a number, not {value!r:.60}.")

    def succeeded(self, rewards: Rewards) -> bool | None:
        """Whether the episode succeeded, or None if neither the user nor the environment defines success."""
        parts = []
        if self.min_reward is not None:
            parts.append(rewards.ended and rewards.last >= self.min_reward - 1e-9)
        if self.min_return is not None:
            # Where every step has a negative reward, stopping at once would give the best return.
            parts.append((rewards.ended or self.min_return > 0) and rewards.total >= self.min_return - 1e-9)
        return all(parts) if parts else rewards.declared


def as_text(value: object) -> str:
    """Plain data as an agent reads it: text as it stands, and a line for each field."""
    if isinstance(value, Mapping):
        if len(value) == 1 and isinstance(only := next(iter(value.values())), str):
            return only
        return "\n".join(f"{name}: {_flat(part)}" for name, part in value.items())
    return _flat(value)


def _flat(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
