"""Records what the original environments answer in a probe, so that another harness can be played against it.

Comparing two harnesses on one tape costs the environment nothing, and is exact even where it is not deterministic.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from envrig.core.env import Acquire, Env, Wrapper
from envrig.core.errors import EpisodeError
from envrig.core.types import Action, Observation, Tool, Verdict


class Diverged(EpisodeError):
    """The harness asked for something that is not next on the tape."""


@dataclass(slots=True)
class Frame:
    """One `reset` or `step`, and what was read from the environment before the next."""

    call: Action | tuple[str, int]
    answer: Observation
    tools: Sequence[Tool]
    max_steps: int
    state: dict[str, Any] | None = None
    verdict: Verdict | None = None


class Tape:
    def __init__(self, acquire: Acquire, *, judged: bool = False) -> None:
        self.frames: list[Frame] = []
        self.judged = judged
        """Whether the verifier is asked after every call."""
        self._lend = acquire
        self._recorders: dict[Env, Env] = {}

    def record(self, name: str, options: Mapping[str, Any] | None = None) -> Env:
        """A `Lend` whose environments write to this tape."""
        env = self._lend(name, options)
        return self._recorders.setdefault(env, _Recorder(env, self))

    def playback(self) -> Acquire:
        frames = iter(self.frames)
        players: dict[Env, Env] = {}

        def acquire(name: str, options: Mapping[str, Any] | None = None) -> Env:
            env = self._lend(name, options)
            return players.setdefault(env, _Player(env, frames))

        return acquire


class _OnTape(Wrapper):
    _frame: Frame

    def snapshot(self) -> None:
        """None, because a restore would leave no trace on the tape."""


class _Recorder(_OnTape):
    def __init__(self, env: Env, tape: Tape) -> None:
        super().__init__(env)
        self._tape = tape

    def reset(self, task: str, seed: int) -> Observation:
        return self._note((task, seed), self._env.reset(task, seed))

    def step(self, action: Action) -> Observation:
        return self._note(action, self._env.step(action))

    def state(self) -> dict[str, Any]:
        state = self._env.state()
        self._frame.state = copy.deepcopy(state)  # an environment may go on changing what it returned
        return state

    def evaluate(self) -> Verdict:
        self._frame.verdict = self._frame.verdict or self._env.evaluate()
        return self._frame.verdict

    def _note(self, call: Action | tuple[str, int], answer: Observation) -> Observation:
        self._frame = Frame(call, answer, self._env.tools, self._env.max_steps)
        self._tape.frames.append(self._frame)
        if self._tape.judged:
            self.evaluate()
        return answer


class _Player(_OnTape):
    def __init__(self, env: Env, frames: Iterator[Frame]) -> None:
        super().__init__(env)
        self._frames = frames

    def reset(self, task: str, seed: int) -> Observation:
        return self._next((task, seed))

    def step(self, action: Action) -> Observation:
        return self._next(action)

    def state(self) -> dict[str, Any]:
        return self._frame.state or {}

    def evaluate(self) -> Verdict:
        return self._frame.verdict or Verdict(False, 0.0)

    def _next(self, call: Action | tuple[str, int]) -> Observation:
        frame = next(self._frames, None)
        if frame is None or frame.call != call:
            raise Diverged
        self._frame, self.tools, self.max_steps = frame, frame.tools, frame.max_steps
        return frame.answer
