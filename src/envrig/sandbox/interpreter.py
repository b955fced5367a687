"""Untrusted Python, run by Monty in worker processes that have no files, network or environment."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from typing import Any

from pydantic_monty import (
    FunctionSnapshot,
    Monty,
    MontyComplete,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySession,
    MontySyntaxError,
    OSPolicy,
    ResourceLimits,
    SyncSnapshot,
)

from envrig.core.errors import EpisodeError

MAX_WORKERS = 16
MAX_MEMORY = 32 * 2**20
# Only Linux offers the CPU clock. The wall clock also runs while a busy machine keeps the worker waiting.
_CPU_CLOCK = sys.platform == "linux"
MAX_SECONDS = 0.5 if _CPU_CLOCK else 2.0
_WATCHDOG_SECONDS = 30.0
MAX_HOST_CALLS = 2000
_MAX_HOST_SECONDS = 1.0
_LIMITS: ResourceLimits = {
    "max_feed_duration_secs": MAX_SECONDS,
    "max_memory": MAX_MEMORY,
    "max_recursion_depth": 200,
    # Monty counts these per checkout, whose length varies. `HostBudget` counts them per run.
    "max_suspensions": 2**31,
}
FROZEN_CLOCK = datetime(2000, 1, 1)
TIMED_OUT = "TimeoutError: time limit exceeded"


class CodeError(Exception):
    """The code raised or passed a limit. `frames` holds (number of the `run` call from 0, line), outermost first."""

    def __init__(self, message: str, frames: tuple[tuple[int, int], ...] = ()) -> None:
        super().__init__(message)
        self.frames = frames


class Refusal(Exception):
    """Raised by a host function. The code gets a ValueError with this message, and may catch it."""


class HostBudget:
    """Limits how often, and for how long, one run of code may call host functions."""

    def __init__(self) -> None:
        self._calls, self._deadline = 0, time.thread_time() + _MAX_HOST_SECONDS

    def spend(self) -> None:
        self._calls += 1
        if self._calls > MAX_HOST_CALLS:
            raise CodeError(f"RuntimeError: more than {MAX_HOST_CALLS:,} calls to the host, such as sql()")
        if time.thread_time() > self._deadline:
            raise CodeError(TIMED_OUT)


class Interpreter:
    """Runs code in Monty, with globals that last from one `run` to the next.

    Any number can exist: the most recently used hold a worker, and the others are kept as dumps.
    """

    def __init__(
        self,
        seed: int = 0,
        snapshot: bytes | None = None,
        *,
        clock: datetime = FROZEN_CLOCK,
        functions: Mapping[str, Callable[..., object]] | None = None,
        meter: Callable[[float], None] | None = None,
    ) -> None:
        """The code may call `functions` by name. `meter` is told the seconds that the worker spent on each run."""
        self._policy: OSPolicy = {"random_start": {"seed": seed}, "datetime": clock, "sleep": "zero"}
        self._functions = functions or {}
        self._meter = meter
        self._dump = snapshot
        self._session: MontySession | None = None
        self._checkout = ExitStack()
        self._lost: str | None = None

    def run(self, code: str, **inputs: str | int | float) -> object:
        """The value of the code's last expression, which is untrusted. An error is the end of this interpreter."""
        with self._with_worker() as session:
            pid = session.worker_pid if self._meter else None
            began = _seconds(pid)
            try:
                return self._serve_host_calls(
                    session.feed_start(code, inputs=inputs, print_callback=lambda _stream, _text: None)
                )
            finally:
                if self._meter:
                    self._meter(max(0.0, _seconds(pid) - began))

    def snapshot(self) -> bytes:
        with self._with_worker() as session:
            return session.dump()

    def close(self) -> None:
        with _WORKERS.changed:
            if self in _WORKERS.idle:
                del _WORKERS.idle[self]
                self._release_worker()
                _WORKERS.free += 1
                _WORKERS.changed.notify()
            self._dump, self._lost = None, "The sandbox was closed."

    def _serve_host_calls(self, paused: SyncSnapshot) -> object:
        """Answer the code's calls to host functions until it ends. Only a `Refusal` is raised inside the code."""
        budget = HostBudget()
        while not isinstance(paused, MontyComplete):
            budget.spend()
            if isinstance(paused, FunctionSnapshot) and (function := self._functions.get(paused.function_name)):
                paused = paused.resume(_outcome(function, paused.args))
            else:
                paused = paused.resume_auto()
        return paused.output

    @contextmanager
    def _with_worker(self) -> Iterator[MontySession]:
        pool = _WORKERS.take(self)
        try:
            if self._lost:
                raise EpisodeError(self._lost)
            yield self._session or self._resume(pool)
        except BaseException as error:
            self._release_worker()
            self._lost = self._lost or "The sandbox was stopped by an earlier error."
            if isinstance(error, MontyError):
                raise _translated(error) from None
            raise
        finally:
            _WORKERS.give_back(self)

    def _resume(self, pool: Monty) -> MontySession:
        self._session = self._checkout.enter_context(pool.checkout(limits=_LIMITS, os_policy=self._policy))
        if self._dump is not None:
            self._session.load_session(self._dump)
            self._dump = None
        return self._session

    def _suspend(self) -> None:
        """Give up the worker, and keep the globals."""
        try:
            self._dump = self._session and self._session.dump()
        except MontyError as error:
            self._lost = _death(error)
        finally:
            self._release_worker()

    def _release_worker(self) -> None:
        self._session = None
        with suppress(MontyError):
            self._checkout.close()


class _Workers:
    """The worker pool. It cannot deadlock: nobody waits while holding a worker, and an idle one can be taken away."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.idle: dict[Interpreter, None] = {}
        """Interpreters that hold a worker between calls, the longest unused first."""
        self.free = MAX_WORKERS
        self._pool: Monty | None = None

    def take(self, interpreter: Interpreter) -> Monty:
        with self.changed:
            # Workers end when their pipe closes, so the pool needs no shutdown, even if this process is killed.
            pool = self._pool = self._pool or _started()
            self.changed.wait_for(lambda: self.free or self.idle)
            if interpreter in self.idle:
                del self.idle[interpreter]
            elif self.free:
                self.free -= 1
            else:
                oldest = next(iter(self.idle))
                oldest._suspend()
                del self.idle[oldest]
            return pool

    def give_back(self, interpreter: Interpreter) -> None:
        with self.changed:
            if interpreter._session is None:
                self.free += 1
            else:
                self.idle[interpreter] = None
            self.changed.notify()


def _outcome(function: Callable[..., object], args: tuple[object, ...]) -> Any:
    try:
        return {"return_value": function(*args)}
    except Refusal as refusal:
        return {"exception": ValueError(str(refusal))}


def _seconds(pid: int | None) -> float:
    """A worker's CPU clock, which Linux numbers after the process id; elsewhere the wall clock."""
    if pid is None or not _CPU_CLOCK:
        return time.monotonic()
    try:
        return time.clock_gettime(~pid << 3 | 2)
    except OSError:  # it has died
        return 0.0


def _started() -> Monty:
    return Monty(
        max_processes=MAX_WORKERS,
        request_timeout=_WATCHDOG_SECONDS,
        execution_clock="cpu" if _CPU_CLOCK else "wall",
    ).__enter__()


def _translated(error: MontyError) -> Exception:
    if isinstance(error, MontyCrashedError) and error.timed_out:
        return CodeError(TIMED_OUT)
    if not isinstance(error, MontyRuntimeError | MontySyntaxError):
        return EpisodeError(_death(error))
    # Monty names the source of each call <python-input-N>.
    numbered = ((frame.filename.removeprefix("<python-input-").rstrip(">"), frame.line) for frame in error.traceback())
    frames = tuple((int(number), line) for number, line in numbered if number.isdecimal())
    return CodeError(f"{error.display('type-msg'):.300}", frames)


def _death(error: MontyError) -> str:
    return f"The sandbox's worker process died ({error!s:.200})."


_WORKERS = _Workers()
