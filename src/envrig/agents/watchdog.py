"""Times agents that share an event loop, from a thread that none of them can hold up.

Agents stay on the caller's loop, because an SDK's client is tied to the loop that first used it.
"""

import asyncio
import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType
from typing import Any

_LONGEST_TICK = 0.1
_BLOCKING = 1.0  # seconds without an await, from which an agent is said to block the loop
_RUN_HANDLE = vars(asyncio.Handle)["_run"].__code__
_WAKE = getattr(signal, "SIGURG", None)  # ignored by default, so a late one does no harm


@dataclass(slots=True, eq=False)
class Clock:
    """The time since an agent's last step, less the time for which others kept the loop from it."""

    limit: float
    on_expiry: Callable[[], object]
    """Called on the loop at each tick past the limit."""
    waited: float = 0.0
    paused: bool = False
    expired: bool = False
    blocked_loop: bool = False

    def restart(self, paused: bool) -> None:
        self.waited, self.paused = 0.0, paused


OWNER: ContextVar[Clock | None] = ContextVar("envrig_clock", default=None)
"""Whose code a task runs. The tasks that an agent starts inherit it."""
_DOGS: dict[asyncio.AbstractEventLoop, "_Watchdog"] = {}


@contextmanager
def ticking(clock: Clock) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    dog = _DOGS.get(loop) or _DOGS.setdefault(loop, _Watchdog(loop, min(clock.limit / 10, _LONGEST_TICK)))
    dog.clocks.add(clock)
    try:
        yield
    finally:
        dog.clocks.remove(clock)
        if not dog.clocks:
            _DOGS.pop(loop).close()


class _Watchdog:
    def __init__(self, loop: asyncio.AbstractEventLoop, tick: float) -> None:
        self.clocks: set[Clock] = set()
        self._loop = loop
        self._tick = tick
        self._thread = threading.get_ident()
        self._closed = threading.Event()
        self._signals = _WAKE is not None and threading.current_thread() is threading.main_thread()
        self._handler = signal.signal(_WAKE, _raise_if_expired) if _WAKE and self._signals else None
        threading.Thread(target=self._watch, name="envrig-watchdog", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        if _WAKE and self._signals:
            signal.signal(_WAKE, self._handler or signal.SIG_DFL)

    def _watch(self) -> None:
        last, held = None, 0.0
        while not self._closed.wait(self._tick):
            handle = self._running()
            last, held = handle, held + self._tick if handle is not None and handle is last else 0.0
            holder = handle._context.get(OWNER) if held else None
            for clock in tuple(self.clocks):
                if clock.paused or (held and clock is not holder):
                    continue
                clock.waited += self._tick
                clock.blocked_loop |= held >= _BLOCKING
                clock.expired |= clock.waited > clock.limit
                if clock.expired:
                    self._loop.call_soon_threadsafe(clock.on_expiry)
                    if held:
                        self._interrupt()

    def _running(self) -> Any:
        """The callback that the loop is in. Before Python 3.12, nothing public leads from a task to its context."""
        frame = sys._current_frames().get(self._thread)
        while frame and frame.f_code is not _RUN_HANDLE:
            frame = frame.f_back
        return frame.f_locals["self"] if frame else None

    def _interrupt(self) -> None:
        if _WAKE and self._signals:  # a signal also ends a sleep or a read, but only the main thread takes one
            signal.pthread_kill(self._thread, _WAKE)
        else:
            cancel = ctypes.py_object(asyncio.CancelledError)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._thread), cancel)


def _raise_if_expired(number: int, frame: FrameType | None) -> None:
    if (clock := OWNER.get()) and clock.expired:
        raise asyncio.CancelledError
