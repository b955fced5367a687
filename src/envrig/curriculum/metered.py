"""The environments as a designer and the certifier get them: with their steps counted, and perhaps no solution."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from envrig.core.env import Acquire, Env, Wrapper
from envrig.core.types import Action, Choice, Observation
from envrig.runtime.pool import EnvPool


class MeteredPool(EnvPool):
    """Lends the instances of `envs`. Without `solutions`, their `solution()` is never called."""

    def __init__(self, envs: EnvPool, solutions: bool) -> None:
        super().__init__(envs.sources, max_steps=envs.max_steps, success_at=envs.success_at, timeout=envs.timeout)
        self.steps = 0
        self.solutions = solutions
        self._envs = envs

    @property
    def inline(self) -> bool:
        return self._envs.inline

    @contextmanager
    def lease(self) -> Iterator[Acquire]:
        lent: dict[Env, Env] = {}
        with self._envs.lease() as inner:

            def acquire(name: str, options: Mapping[str, Any] | None = None, instance: int = 0) -> Env:
                env = inner(name, options, instance)
                return lent.setdefault(env, _Counted(env, self))

            yield acquire


class _Counted(Wrapper):
    def __init__(self, env: Env, meter: MeteredPool) -> None:
        super().__init__(env)
        self._meter = meter

    def step(self, action: Action) -> Observation:
        self._meter.steps += 1
        return self._env.step(action)

    def solution(self) -> Sequence[Choice] | None:
        return self._env.solution() if self._meter.solutions else None
