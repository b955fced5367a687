"""Records what the original environments answer in one probe, so that a variant can be played against the record.

Such a playback makes no call to the environment, and is exact even where the environment is not deterministic.
"""

import copy
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from envrig.core.env import Acquire, Env, Wrapper
from envrig.core.episode import Episode
from envrig.core.errors import ContractError, EpisodeError, StageError
from envrig.core.playthrough import Playthrough
from envrig.core.types import Action, Observation, Tool, Verdict
from envrig.harness.build import build
from envrig.harness.spec import Harness

Call: TypeAlias = Action | tuple[str, int]
"""The argument of a `step`, or the task and seed of a `reset`."""
Matcher: TypeAlias = Callable[[Call, Call], bool]
"""Whether a recorded call, the first argument, answers a call made in the playback."""


class _Diverged(EpisodeError):
    """The harness made a call that is not the next one in the recording."""


@dataclass(slots=True)
class Frame:
    """One `reset` or `step`, and what was read from the environment before the next."""

    call: Call
    answer: Observation
    tools: Sequence[Tool]
    max_steps: int
    instance: Env
    state: dict[str, Any] | None = None
    verdict: Verdict | None = None


class Recording:
    """With `judge_each_step`, the verifier is asked after every call."""

    def __init__(self, acquire: Acquire, *, judge_each_step: bool = False) -> None:
        self.frames: list[Frame] = []
        self.judge_each_step = judge_each_step
        self._acquire = acquire
        self._recorders: dict[Env, Env] = {}

    def record(self, name: str, options: Mapping[str, Any] | None = None, instance: int = 0) -> Env:
        """An `Acquire` whose environments write to this recording."""
        env = self._acquire(name, options, instance)
        return self._recorders.setdefault(env, _Recorder(env, self))

    def play_back(
        self, harness: Harness, seed: int, actions: Sequence[Action], matches: Matcher = operator.eq
    ) -> tuple[Episode, int] | None:
        """The episode and its step budget, or None if the harness breaks or makes a call that was not recorded."""
        frames = iter(self.frames)
        players: dict[Env, Env] = {}

        def acquire(name: str, options: Mapping[str, Any] | None = None, instance: int = 0) -> Env:
            env = self._acquire(name, options, instance)
            return players.setdefault(env, _Playback(env, frames, matches))

        try:
            with build(harness, acquire, seed) as env:
                play = Playthrough(env, harness.task, harness.seed)
                play.step_through(actions)
                return play.finish(), play.max_steps
        except (_Diverged, StageError, ContractError):
            return None


class _Recorded(Wrapper):
    _frame: Frame

    def snapshot(self) -> None:
        """None, because a restore would not show in the recording."""


class _Recorder(_Recorded):
    def __init__(self, env: Env, recording: Recording) -> None:
        super().__init__(env)
        self._recording = recording

    def reset(self, task: str, seed: int) -> Observation:
        return self._add_frame((task, seed), self._env.reset(task, seed))

    def step(self, action: Action) -> Observation:
        return self._add_frame(action, self._env.step(action))

    def state(self) -> dict[str, Any]:
        state = self._env.state()
        self._frame.state = copy.deepcopy(state)  # an environment may go on changing what it returned
        return state

    def evaluate(self) -> Verdict:
        self._frame.verdict = self._frame.verdict or self._env.evaluate()
        return self._frame.verdict

    def _add_frame(self, call: Call, answer: Observation) -> Observation:
        self._frame = Frame(call, answer, self._env.tools, self._env.max_steps, self._env)
        self._recording.frames.append(self._frame)
        if self._recording.judge_each_step:
            self.evaluate()
        return answer


class _Playback(_Recorded):
    def __init__(self, env: Env, frames: Iterator[Frame], matches: Matcher) -> None:
        super().__init__(env)
        self._frames = frames
        self._matches = matches

    def reset(self, task: str, seed: int) -> Observation:
        return self._next((task, seed))

    def step(self, action: Action) -> Observation:
        return self._next(action)

    def state(self) -> dict[str, Any]:
        return self._frame.state or {}

    def evaluate(self) -> Verdict:
        return self._frame.verdict or Verdict(False, 0.0)

    def _next(self, call: Call) -> Observation:
        frame = next(self._frames, None)
        if frame is None or not self._matches(frame.call, call):
            raise _Diverged
        self._frame, self.tools, self.max_steps = frame, frame.tools, frame.max_steps
        return frame.answer
