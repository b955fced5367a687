"""Untrusted Python, run by real CPython in bubblewrap sandboxes. It has the interface of `Interpreter`.

Interpreters of one `group` share a process, each with its own globals, so a group must hold one author's code only.
A snapshot is the history of runs with the host's replies, and is restored by replaying it.
"""

import json
import marshal
import os
import select
import signal
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from itertools import count
from typing import Any

from envrig.core.errors import EpisodeError, InputError
from envrig.sandbox.interpreter import FROZEN_CLOCK, MAX_SECONDS, TIMED_OUT, CodeError, HostBudget, Refusal

MAX_PROCESSES = 64
MEMORY_MB = 256
_RETIRE_SECONDS = 60
"""CPU time after which a process is replaced. The kernel kills it at twice as much."""
_WATCHDOG_SECONDS = 30.0
_MAX_ANSWER = 8 * 2**20
_MAX_HISTORY = 64 * 2**20
_KEYS = count()


class CPythonInterpreter:
    """Runs code in CPython, with globals that last from one `run` to the next."""

    def __init__(
        self,
        group: Hashable,
        seed: int = 0,
        snapshot: bytes | None = None,
        *,
        clock: datetime = FROZEN_CLOCK,
        functions: Mapping[str, Callable[..., object]] | None = None,
        meter: Callable[[float], None] | None = None,
    ) -> None:
        """The code may call `functions` by name. `meter` is told the CPU seconds of each run."""
        self._group, self._seed, self._key = group, seed, next(_KEYS)
        self._clock = clock.replace(tzinfo=UTC).timestamp()
        self._functions, self._meter = functions or {}, meter
        self._history: list[bytes] = marshal.loads(snapshot) if snapshot else []
        self._room = _MAX_HISTORY
        self._process: _Process | None = None
        self._lost: str | None = None

    def run(self, code: str, **inputs: str | int | float) -> object:
        """The value of the code's last expression, which is untrusted. An error is the end of this interpreter."""
        if self._lost:
            raise EpisodeError(self._lost)
        self._lost = "The sandbox was stopped by an earlier error."
        run = (len(self._history), self._seed, code, inputs, list(self._functions))
        replies: list[tuple[str, object]] = []
        with _POOL.process_of(self._group) as process:
            history = [] if self._key in process.keys else self._history
            self._process = process
            process.keys.add(self._key)
            closed = [process.closed.pop() for _ in range(len(process.closed))]
            process.send((self._key, closed, self._clock, history, run, MAX_SECONDS))
            outcome, seconds = self._serve_host_calls(process, replies)
        if self._meter:
            self._meter(seconds)
        if isinstance(outcome, Exception):
            raise outcome
        self._history.append(marshal.dumps((*run, replies)))
        self._lost = None
        return outcome

    def snapshot(self) -> bytes:
        if self._lost:
            raise EpisodeError(self._lost)
        return marshal.dumps(self._history)

    def close(self) -> None:
        if self._process:
            self._process.keys.discard(self._key)
            self._process.closed.append(self._key)
        self._process, self._history, self._lost = None, [], "The sandbox was closed."

    def _serve_host_calls(self, process: "_Process", replies: list[tuple[str, object]]) -> tuple[object, float]:
        """Answer the code's calls until it ends. Returns its value or its error, and its CPU seconds."""
        budget, stopped = HostBudget(), None
        while True:
            match process.receive():
                case ["call", str(name), list(args)] if name in self._functions and stopped is None:
                    try:
                        budget.spend()
                        replies.append(("value", self._functions[name](*args)))
                    except Refusal as refusal:
                        replies.append(("refusal", str(refusal)))
                    except Exception as error:
                        stopped = error
                    self._room -= process.send(("abort", None) if stopped else replies[-1])
                    if self._room < 0:
                        raise CodeError("MemoryError: the host's replies, such as those of sql(), are too large")
                case ["done" | "error" | "fatal" as kind, value, list(frames), float(seconds)] if seconds >= 0:
                    process.seconds += seconds
                    if kind == "fatal":
                        process.stop()
                    return stopped or (_encodable(value) if kind == "done" else _error(value, frames)), seconds
                case _:
                    raise CodeError("RuntimeError: the code wrote to the sandbox's own pipe")


class _Process:
    """One sandboxed CPython. `keys` are the interpreters whose globals it holds, and `closed` those it may drop."""

    def __init__(self) -> None:
        from envrig.sandbox.workspace import start_python

        script = files("envrig.sandbox").joinpath("cpython_worker.py").read_text(encoding="utf-8")
        self._child = start_python(script, MEMORY_MB, 2 * _RETIRE_SECONDS)
        assert self._child.stdin
        assert self._child.stdout
        self._input, self._output = self._child.stdin, self._child.stdout
        os.set_blocking(self._input.fileno(), False)
        self.keys: set[int] = set()
        self.closed: list[int] = []
        self.seconds = 0.0

    @property
    def usable(self) -> bool:
        return self.seconds < _RETIRE_SECONDS and self._child.poll() is None

    def send(self, message: Any) -> int:
        """Returns the number of bytes."""
        data = marshal.dumps(message)
        rest = memoryview(len(data).to_bytes(4) + data)
        with suppress(BrokenPipeError):  # `receive` says why it died
            while rest := rest[self._input.write(rest) or 0 :]:
                self._wait(self._input.fileno(), select.POLLOUT)
        return len(data)

    def receive(self) -> object:
        line = bytearray()
        while not line.endswith(b"\n") and len(line) < _MAX_ANSWER:
            self._wait(self._output.fileno(), select.POLLIN)
            if not (chunk := self._output.read(1 << 16)):
                raise self._death()
            line += chunk
        if len(line) >= _MAX_ANSWER:
            raise CodeError("MemoryError: a value is too large")
        try:
            return json.loads(line, object_hook=_bytes_or_dict)
        except (ValueError, TypeError, RecursionError):
            return None

    def stop(self) -> None:
        if self._child.poll() is None:
            with suppress(OSError):
                os.killpg(self._child.pid, signal.SIGKILL)
        self._input.close()
        self._output.close()
        self._child.wait()

    def _wait(self, descriptor: int, event: int) -> None:
        poll = select.poll()
        poll.register(descriptor, event)
        if not poll.poll(1000 * _WATCHDOG_SECONDS):
            raise CodeError(TIMED_OUT)

    def _death(self) -> Exception:
        """A process that was killed from outside, or never started, is no fault of the code."""
        status = self._child.wait()
        if status == 128 + signal.SIGPROF:
            return CodeError(TIMED_OUT)
        if status in (0, 128 + signal.SIGSEGV):
            return CodeError("SystemError: the code ended its interpreter")
        return EpisodeError(f"The sandbox's worker process died (exit status {status}).")


class _Slot:
    """A group's process, and the lock that its users take in turn."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.process: _Process | None = None


class _Pool:
    """One process for each recently used group. They end when their pipe closes, even if this process is killed."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._slots: dict[Hashable, _Slot] = {}
        """The least recently used first."""

    @contextmanager
    def process_of(self, group: Hashable) -> Iterator[_Process]:
        """An exception stops the process, which may be in mid-run. Its other interpreters replay their history."""
        slot = self._take(group)
        try:
            with slot.lock:
                if slot.process and not slot.process.usable:
                    slot.process.stop()
                    slot.process = None
                process = slot.process = slot.process or _Process()
                try:
                    yield process
                except BaseException:
                    process.stop()
                    raise
        finally:
            with self._lock:
                slot.users -= 1

    def _take(self, group: Hashable) -> _Slot:
        with self._lock:
            slot = self._slots[group] = self._slots.pop(group) if group in self._slots else _Slot()
            slot.users += 1
            if (excess := len(self._slots) - MAX_PROCESSES) > 0:
                for idle in [key for key, other in self._slots.items() if not other.users][:excess]:
                    if process := self._slots.pop(idle).process:
                        process.stop()
            return slot


@cache
def why_unavailable() -> str | None:
    """None if CPython can be sandboxed on this machine, which takes Linux and a working bubblewrap."""
    try:
        with closing(CPythonInterpreter("probe")) as interpreter:
            interpreter.run("None")
    except (InputError, EpisodeError, CodeError, OSError) as error:
        return str(error)
    return None


def _bytes_or_dict(found: dict[str, Any]) -> object:
    return bytes.fromhex(found["$bytes"]) if found.keys() == {"$bytes"} else found


def _encodable(value: object) -> object:
    """Without lone surrogates, which no file or request can hold."""
    if isinstance(value, list):
        return [_encodable(item) if isinstance(item, str) else item for item in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _error(message: object, frames: list[Any]) -> CodeError:
    pairs = [frame for frame in frames if isinstance(frame, list) and list(map(type, frame)) == [int, int]]
    return CodeError(f"{_encodable(message)!s:.300}", tuple((run, line) for run, line in pairs))


_POOL = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_POOL.reset)
