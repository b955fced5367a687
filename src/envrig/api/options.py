"""The options that the commands share, as keyword arguments."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.session import Agent
from envrig.runtime.pool import DEFAULT_TIMEOUT

EnvLike: TypeAlias = str | Callable[..., Env]
PathArg: TypeAlias = str | PathLike[str]
_MOST_LOCAL_WORKERS = 256


class EnvOptions(TypedDict, total=False):
    """Which environments there are. Each key is the command line option of the same name."""

    env: EnvLike | Sequence[EnvLike] | None
    options: Mapping[str, Any]
    max_steps: int | None
    success_at: float | None
    timeout: float


class Options(EnvOptions, total=False):
    """Which tasks are played, by whom, and where the run is kept."""

    split: str | Sequence[str]
    task: str | Sequence[str]
    task_seed: int
    limit: int | None
    agent: str | Agent
    action_format: Literal["tools", "text", "choice"]
    model_options: Mapping[str, Any]
    skills: PathArg | None
    embedder: str
    metric: Literal["success", "score"]
    seed: int
    concurrency: int | None
    workers: int | None
    ray: str | None
    max_tokens: int | None
    max_cost: float | None
    out: PathArg | None
    runs: PathArg | None
    progress: bool


@dataclass(frozen=True, slots=True)
class Setup:
    """`Options` with their defaults, checked."""

    env: EnvLike | Sequence[EnvLike] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    max_steps: int | None = None
    success_at: float | None = None
    timeout: float = DEFAULT_TIMEOUT
    split: str | Sequence[str] = ()
    task: str | Sequence[str] = ()
    task_seed: int = 0
    limit: int | None = None
    agent: str | Agent = "learner"
    action_format: Literal["tools", "text", "choice"] = "tools"
    model_options: Mapping[str, Any] = field(default_factory=dict)
    skills: PathArg | None = None
    embedder: str = "words"
    metric: Literal["success", "score"] = "success"
    seed: int = 0
    concurrency: int | None = None
    workers: int | None = None
    ray: str | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    out: PathArg | None = None
    runs: PathArg | None = None
    """Without `out`, the run is kept in a folder under this one that is named for its settings."""
    progress: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Setup":
        if unknown := options.keys() - {known.name for known in fields(cls)}:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        return cls(**options)

    def __post_init__(self) -> None:
        for name in ("max_steps", "timeout", "limit", "concurrency", "workers", "max_tokens", "max_cost", "success_at"):
            require_positive(name, getattr(self, name))
        if self.workers is not None and self.workers > _MOST_LOCAL_WORKERS and self.ray is None:
            raise InputError(f"--workers {self.workers}: the limit on one machine is {_MOST_LOCAL_WORKERS}.")
        if self.success_at is not None and self.success_at > 1:
            raise InputError(f"--success-at {self.success_at:g}: scores run from 0 to 1.")
        require_one_of("action_format", self.action_format, "tools", "text", "choice")
        require_one_of("metric", self.metric, "success", "score")


def require_positive(name: str, value: float | None) -> None:
    if value is not None and not (math.isfinite(value) and value > 0):
        raise InputError(f"--{name.replace('_', '-')} must be above 0, not {value}.")


def require_one_of(name: str, value: str, *allowed: str) -> None:
    if value not in allowed:
        raise InputError(f"--{name.replace('_', '-')} is one of {', '.join(allowed)}, not {value!r}.")


def listed(value: object) -> list[Any]:
    """A repeatable option may be given once, without a list."""
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]
