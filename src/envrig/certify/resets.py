"""Counts the resets that the certifier makes, and enforces a cap on them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from envrig.core.env import Env, Wrapper
from envrig.core.errors import EnvrigError
from envrig.core.types import Observation


class OutOfResets(EnvrigError):
    """The next reset would exceed the cap. It never leaves this package."""


class ResetBudget:
    """`cap` is the most resets allowed, or None for no limit."""

    def __init__(self, cap: int | None) -> None:
        if cap is not None and cap < 0:
            raise ValueError(f"resets is 0 or more, or None for no limit, not {cap}.")
        self.cap = cap
        self.used = 0
        self._reserved = 0

    @property
    def left(self) -> float:
        return math.inf if self.cap is None else self.cap - self.used - self._reserved

    def spend(self) -> None:
        if self.left < 1:
            raise OutOfResets
        self.used += 1

    @contextmanager
    def reserving(self, share: float) -> Iterator[None]:
        """Keep a share of the remaining resets for what comes after the block."""
        before = self._reserved
        self._reserved += 0 if self.cap is None else int(self.left * share)
        try:
            yield
        finally:
            self._reserved = before


class CountedEnv(Wrapper):
    """Charges each reset of an environment to a budget."""

    def __init__(self, env: Env, budget: ResetBudget) -> None:
        super().__init__(env)
        self._budget = budget
        self.resets = 0

    def reset(self, task: str, seed: int) -> Observation:
        self._budget.spend()
        self.resets += 1
        return self._env.reset(task, seed)
