"""The bottom of every harness: the original environment, with its return values checked."""

from dataclasses import replace
from typing import Any

from envrig.core.env import Env, Wrapper
from envrig.core.errors import EpisodeError
from envrig.core.types import Action, Observation, Verdict
from envrig.system.limits import oversized

_ROUNDING = 1e-9


class Original(Wrapper):
    """Applies a run's step budget and pass mark to an environment, and rejects answers of the wrong type."""

    def __init__(self, env: Env, max_steps: int | None, success_at: float | None) -> None:
        super().__init__(env)
        self._success_at = success_at
        if max_steps is not None:
            self.max_steps = max_steps
        self.loaded: tuple[str, int] | None = None
        """The task and seed of the last reset, unless a step has failed since."""
        self.resets = 0
        """How many times the instance has been reset."""
        self.resets_counted = 0
        """How many of those the pool has added to its total."""
        self.arrivals: dict[object, Any] | None = {}
        """Snapshots taken after Stages. None once a restore has failed or given another state."""

    def reset(self, task: str, seed: int) -> Observation:
        self.loaded = None
        self.resets += 1
        opening = _checked(self._env.reset(task, seed), "reset")
        self.loaded = task, seed
        return opening

    def step(self, action: Action) -> Observation:
        try:
            # The record keeps `action`, so the environment gets arguments of its own to pop from.
            return _checked(self._env.step(Action(action.tool, dict(action.args))), "step")
        except BaseException:
            self.loaded = None
            raise

    def evaluate(self) -> Verdict:
        verdict = self._env.evaluate()
        if not isinstance(verdict, Verdict):
            raise EpisodeError(f"The environment's evaluate() returned {verdict!r:.100}, not Verdict(success, score).")
        if problem := _fault_in(verdict):
            raise EpisodeError(f"The environment's evaluate() returned a Verdict whose {problem}.")
        score = min(max(float(verdict.score), 0.0), 1.0)
        return Verdict(
            bool(verdict.success) if self._success_at is None else score >= self._success_at - _ROUNDING, score
        )


def _fault_in(verdict: Verdict) -> str | None:
    """Numbers of NumPy, 0 and 1 for `success`, and a score that rounding took past its range are no fault."""
    if _number(verdict.success) not in (0, 1):
        return f"`success` is {verdict.success!r:.60}, not True or False"
    if (score := _number(verdict.score)) is None or not -_ROUNDING <= score <= 1 + _ROUNDING:
        return f"`score` is {verdict.score!r:.60}, not a number from 0 to 1"
    return None


def _number(value: Any) -> float | None:
    try:
        return None if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def _checked(answer: Observation, method: str) -> Observation:
    if not isinstance(answer, Observation) or not isinstance(answer.text, str):
        raise EpisodeError(f"The environment's {method}() returned {answer!r:.100}, not an Observation with text.")
    if problem := oversized(answer):
        raise EpisodeError(f"The environment's {method}() returned {problem}")
    return replace(answer, choices=tuple(answer.choices)) if isinstance(answer.choices, list) else answer
