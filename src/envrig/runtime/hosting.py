"""Runs an environment on its own thread or in its own process, behind the `Env` interface."""

import pickle
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, TypeAlias

from envrig.core.args import arg
from envrig.core.env import DECLARATIONS, Env, instructions_of
from envrig.core.errors import EnvLost, EpisodeError, InputError
from envrig.core.playthrough import describe
from envrig.core.threads import Worker
from envrig.core.types import Action, Choice, Observation, Tokens, Verdict
from envrig.system.child_process import ChildProcess, Request

_CLOSE_SECONDS = 10.0
_START_SECONDS = 60.0
_Answer: TypeAlias = tuple[Any, dict[str, Any]]
"""A method's result, and the environment's declarations after the call."""


class Hosted(Env):
    """A proxy for an environment on another thread or in another process. After a hang or crash it is `lost`."""

    lost = False

    @abstractmethod
    def _send(self, method: str, args: tuple[object, ...], timeout: float | None) -> _Answer:
        """Run `_Host.call` on the environment's thread or in its process."""

    def __init__(self, make: Callable[[], Env], timeout: float) -> None:
        self._timeout = timeout
        try:
            # Making an environment may take far longer than a step.
            self._call("__init__", make, timeout=max(timeout, _START_SECONDS))
        except BaseException:
            self.lost = True
            self.close()
            raise

    def _call(self, method: str, *args: object, timeout: float | None = None) -> Any:
        timeout = None if method in self._self_timed else timeout or self._timeout
        if self.lost:
            raise EnvLost("The environment hung or crashed in an earlier call.")
        try:
            result, declared = self._send(method, args, timeout)
        except TimeoutError:
            self.lost = True
            raise EnvLost(
                f"The environment's {method}() gave no answer in {timeout:g} s (see {arg('timeout')})."
            ) from None
        vars(self).update(declared)
        return result

    def tasks(self, split: str) -> list[str]:
        return list(self._call("tasks", split))

    def reset(self, task: str, seed: int) -> Observation:
        observation: Observation = self._call("reset", task, seed)
        return observation

    def step(self, action: Action) -> Observation:
        observation: Observation = self._call("step", action)
        return observation

    def evaluate(self) -> Verdict:
        verdict: Verdict = self._call("evaluate")
        return verdict

    def state(self) -> dict[str, Any]:
        return dict(self._call("state"))

    def solution(self) -> Sequence[Choice] | None:
        actions: Sequence[Choice] | None = self._call("solution")
        return actions

    def snapshot(self) -> object | None:
        snapshot: object = self._call("snapshot")
        return snapshot

    def restore(self, snapshot: Any) -> None:
        self._call("restore", snapshot)

    def _end_lease(self) -> None:
        with suppress(EpisodeError):
            self._call("_end_lease")

    def _vet(self, tasks: Sequence[str]) -> None:
        self._call("_vet", tasks)

    def _take_tokens(self) -> list[Tokens]:
        try:
            return list(self._call("_take_tokens"))
        except EpisodeError:  # it is lost, which its episode has already reported
            return []


class InThread(Hosted):
    """Makes and calls the environment on one thread, as SQLite and Playwright demand."""

    def __init__(self, make: Callable[[], Env], timeout: float) -> None:
        self._worker, self._host = Worker(), _Host()
        super().__init__(make, timeout)

    def _send(self, method: str, args: tuple[object, ...], timeout: float | None) -> _Answer:
        future = self._worker.submit(self._host.call, method, args)
        # A TimeoutError that the environment raises is not a hang, and its sys.exit() must not end the run.
        if isinstance(error := future.exception(timeout), TimeoutError | SystemExit):
            raise EpisodeError(describe(error))
        return future.result()

    def close(self) -> None:
        with closing(self._worker), suppress(TimeoutError):
            if not self.lost:
                self._send("close", (), _CLOSE_SECONDS)


class InProcess(Hosted):
    """Makes and calls the environment in a child process. A script's or a notebook's class is pickled by value."""

    def __init__(self, make: Callable[[], Env], timeout: float) -> None:
        try:
            _dumps(make)
        except Exception as error:
            raise InputError(
                f'An environment with runs_in = "process" could not be sent to its process ({error}). Define it in '
                "a file that can be imported, and give it plain options."
            ) from None
        self._child = ChildProcess(_serve, _CLOSE_SECONDS)
        super().__init__(make, timeout)

    def _send(self, method: str, args: tuple[object, ...], timeout: float | None) -> _Answer:
        try:
            reply = self._child.send(_dumps((method, args))).result(timeout)
        except ConnectionError as error:
            self.lost = True
            raise EnvLost(f"The environment's {method}() ended its process, with {error}.") from None
        answer: _Answer | Exception = pickle.loads(reply)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        self._child.close(graceful=not self.lost)


class _Host:
    """Holds the real environment on its thread or in its process. The first call, "__init__", makes it."""

    env: Env | None = None

    def call(self, method: str, args: tuple[Any, ...]) -> _Answer:
        if self.env is None:
            self.env, result = args[0](), None
        else:
            result = getattr(self.env, method)(*args)
        # Every answer includes the declarations, since tools and budgets may depend on the task.
        declared = {name: getattr(self.env, name) for name in DECLARATIONS}
        return result, declared | {"instructions": instructions_of(self.env)}


def _serve(requests: Iterator[Request]) -> None:
    host = _Host()
    for request in requests:
        try:
            request.reply(_dumps(host.call(*pickle.loads(request.data))))
        except Exception as error:
            request.reply(_dumps(error if isinstance(error, InputError) else EpisodeError(describe(error))))
    if host.env is not None:
        host.env.close()


def _dumps(value: object) -> bytes:
    import cloudpickle

    return bytes(cloudpickle.dumps(value))
