"""Keeps an environment on a thread or in a process of its own, behind the ordinary interface."""

import os
import pickle
import queue
import subprocess
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any

from envrig.core.env import DECLARATIONS, Env
from envrig.core.errors import EnvLost, EpisodeError, InputError
from envrig.core.playthrough import describe
from envrig.core.threads import Worker
from envrig.core.types import Action, Choice, Observation, Tokens, Verdict
from envrig.runtime.children import listen, spawn

_CLOSE_SECONDS = 10.0
_START_SECONDS = 60.0


class Hosted(Env):
    """Stands in for an environment that lives elsewhere. After a hang or a death it is `lost`, and is not reused."""

    lost = False

    @abstractmethod
    def _send(self, method: str, args: tuple[object, ...], timeout: float) -> tuple[Any, dict[str, Any]]:
        """Run `_answer` where the environment lives."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        try:
            # Making an environment may take far longer than a step.
            self._call("_legs_left", timeout=max(timeout, _START_SECONDS))
        except BaseException:
            self.lost = True
            self.close()
            raise

    def _call(self, method: str, *args: object, timeout: float | None = None) -> Any:
        timeout = timeout or self._timeout
        if self.lost:
            raise EnvLost("The environment was lost in an earlier call.")
        try:
            result, declared = self._send(method, args, timeout)
        except TimeoutError:
            self.lost = True
            raise EnvLost(f"{_place(method)} gave no answer in {timeout:g} s (see --timeout).") from None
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
        except EpisodeError:  # it is lost, and the episode that met the loss has told of it
            return []


class InThread(Hosted):
    """Makes and calls the environment on one thread, as SQLite and Playwright demand."""

    def __init__(self, make: Callable[[], Env], timeout: float) -> None:
        self._worker = Worker()
        self._made = self._worker.submit(make)
        super().__init__(timeout)

    def _send(self, method: str, args: tuple[object, ...], timeout: float) -> tuple[Any, dict[str, Any]]:
        future = self._worker.submit(lambda: _answer(self._made.result(), method, args))
        # A TimeoutError of the environment's own is no hang, and its sys.exit() is not the run's.
        if isinstance(error := future.exception(timeout), TimeoutError | SystemExit):
            raise EpisodeError(describe(error))
        return future.result()

    def close(self) -> None:
        with closing(self._worker), suppress(TimeoutError):
            if not self.lost:
                self._send("close", (), _CLOSE_SECONDS)


class InProcess(Hosted):
    """Makes the environment in a child process, which ends when its input closes.

    A class of a script or a notebook travels by value, so the child never runs the parent's `__main__` again.
    """

    def __init__(self, make: Callable[[], Env], timeout: float) -> None:
        try:
            maker = _pickled(make)
        except Exception as error:
            raise InputError(
                f'An environment with runs_in = "process" could not be sent to its process ({error}). Define it in '
                "a file that can be imported, and give it plain options."
            ) from None
        self._process = spawn(_serve)
        self._worker = Worker()
        self._unsent = maker
        super().__init__(timeout)

    def _send(self, method: str, args: tuple[object, ...], timeout: float) -> tuple[Any, dict[str, Any]]:
        request, self._unsent = self._unsent + _pickled((method, args)), b""
        try:
            answer = pickle.loads(self._worker.submit(self._exchange, request).result(timeout))
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            self.lost = True
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_CLOSE_SECONDS)
            raise EnvLost(f"{_place(method)} ended its process, with exit code {self._process.returncode}.") from None
        if isinstance(answer, Exception):
            raise answer
        result, declared = answer
        return result, declared

    def _exchange(self, request: bytes) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdin.write(request)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def close(self) -> None:
        if self.lost:
            self._process.kill()
        # On the worker, since closing a pipe waits for whoever is reading it.
        with suppress(TimeoutError, OSError):
            self._worker.submit(self._process.communicate).result(_CLOSE_SECONDS)
        self._process.kill()
        self._process.wait()
        self._worker.close()


def _place(method: str) -> str:
    return f"The environment's {'__init__' if method == '_legs_left' else method}()"


def _pickled(value: object) -> bytes:
    """Wrapped twice, so that a value which does not load leaves the stream in step."""
    import cloudpickle

    return pickle.dumps(cloudpickle.dumps(value))


def _answer(env: Env, method: str, args: tuple[object, ...]) -> tuple[Any, dict[str, Any]]:
    # Declarations travel with every answer, since tools and budgets may depend on the task.
    return getattr(env, method)(*args), {name: getattr(env, name) for name in DECLARATIONS}


def _serve(incoming: int, outgoing: int) -> None:
    requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    listen(incoming, requests.put, _CLOSE_SECONDS)
    maker, env = requests.get() or b"", None
    with suppress(BrokenPipeError), os.fdopen(outgoing, "wb") as answers:
        while request := requests.get():
            try:
                env = pickle.loads(maker)() if env is None else env
                answer = _pickled(_answer(env, *pickle.loads(request)))
            except Exception as error:
                answer = _pickled(error if isinstance(error, InputError) else EpisodeError(describe(error)))
            answers.write(answer)
            answers.flush()
    if env is not None:
        env.close()
