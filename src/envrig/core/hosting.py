"""Keeps an environment on a thread or in a process of its own, behind the ordinary interface."""

import multiprocessing
import signal
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from envrig.core.env import DECLARATIONS, Env
from envrig.core.errors import EpisodeError, InputError
from envrig.core.nouns import Action, Choice, Observation, Tokens, Verdict
from envrig.core.playthrough import describe
from envrig.core.threads import Worker

_CLOSE_SECONDS = 10.0


class Hosted(Env):
    """Stands in for an environment that lives elsewhere. After a hang or a death it is `lost`, and is not reused."""

    lost = False

    @abstractmethod
    def _send(self, method: str, args: tuple[object, ...], timeout: float) -> tuple[Any, dict[str, Any]]:
        """Run `_answer` where the environment lives."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._call("_legs_left")

    def _call(self, method: str, *args: object) -> Any:
        if self.lost:
            raise EpisodeError("The environment was lost in an earlier call.")
        try:
            result, declared = self._send(method, args, self._timeout)
        except TimeoutError:
            self.lost = True
            raise EpisodeError(
                f"The environment's {method}() gave no answer in {self._timeout:g} s (see --timeout)."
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

    def _take_tokens(self) -> list[Tokens]:
        return [] if self.lost else list(self._call("_take_tokens"))


class InThread(Hosted):
    """Makes and calls the environment on one thread, as SQLite and Playwright demand."""

    def __init__(self, make: Callable[[], Env], timeout: float) -> None:
        self._worker = Worker()
        self._made = self._worker.submit(make)
        super().__init__(timeout)

    def _send(self, method: str, args: tuple[object, ...], timeout: float) -> tuple[Any, dict[str, Any]]:
        future = self._worker.submit(lambda: _answer(self._made.result(), method, args))
        # A TimeoutError of the environment's own is no hang.
        if isinstance(error := future.exception(timeout), TimeoutError):
            raise EpisodeError(describe(error))
        return future.result()

    def close(self) -> None:
        if not self.lost:
            with suppress(TimeoutError):
                self._send("close", (), _CLOSE_SECONDS)
        self._worker.close()


class InProcess(Hosted):
    """Makes the environment in a child process, which ends when its pipe closes. `make` must pickle."""

    def __init__(self, make: Callable[[], Env], timeout: float) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(make, theirs), daemon=True)
        self._process.start()
        theirs.close()
        super().__init__(timeout)

    def _send(self, method: str, args: tuple[object, ...], timeout: float) -> tuple[Any, dict[str, Any]]:
        try:
            self._pipe.send((method, args))
            answer = self._pipe.recv() if self._pipe.poll(timeout) else TimeoutError()
        except (EOFError, OSError):
            self.lost = True
            self._process.join(1)
            raise EpisodeError(
                f"The environment's process died in {method}() with exit code {self._process.exitcode}."
            ) from None
        if isinstance(answer, Exception):
            raise answer
        result, declared = answer
        return result, declared

    def close(self) -> None:
        self._pipe.close()
        self._process.join(0 if self.lost else _CLOSE_SECONDS)
        self._process.kill()
        self._process.join()


def _answer(env: Env, method: str, args: tuple[object, ...]) -> tuple[Any, dict[str, Any]]:
    # Declarations travel with every answer, since tools and budgets may depend on the task.
    return getattr(env, method)(*args), {name: getattr(env, name) for name in DECLARATIONS}


def _serve(make: Callable[[], Env], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    env = None
    with suppress(EOFError, BrokenPipeError, ConnectionResetError):
        while True:
            method, args = pipe.recv()
            try:
                env = env or make()
                pipe.send(_answer(env, method, args))
            except Exception as error:
                pipe.send(error if isinstance(error, InputError) else EpisodeError(describe(error)))
    if env:
        env.close()
