"""Times the agents that share an event loop, from a thread that none of them can block.

Agents stay on the caller's loop, because an SDK's client is tied to the loop that first used it. While one task blocks
that loop, only the timer of the agent that owns the task runs.

Nothing stops code that catches BaseException and never awaits, or a call that was handed to a thread.
"""

import asyncio
import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

_LONGEST_TICK = 0.1
_BLOCKING = 1.0  # seconds without an await, after which the user is warned that the agent blocks the loop
_INTERRUPT = getattr(signal, "SIGURG", None)  # ignored by default, so a late one does no harm


@dataclass(slots=True, eq=False)
class Timer:
    """The time since an agent's last step, not counting the time for which other code blocked the loop."""

    limit: float
    on_expiry: Callable[[], object]
    """Called on the loop at each tick past the limit."""
    elapsed: float = 0.0
    paused: bool = False
    expired: bool = False
    blocked_loop: bool = False

    def restart(self, paused: bool) -> None:
        self.elapsed, self.paused = 0.0, paused


_OWNER: ContextVar[Timer | None] = ContextVar("envrig_timer", default=None)
"""The timer of the agent whose code is running. Tasks that the agent creates inherit it."""
_WATCHDOGS: dict[asyncio.AbstractEventLoop, "_Watchdog"] = {}


@contextmanager
def running(timer: Timer) -> Iterator[Context]:
    """Run the timer for the length of the block. Create the agent's task in the context that this yields."""
    loop = asyncio.get_running_loop()
    if loop not in _WATCHDOGS:
        _WATCHDOGS[loop] = _Watchdog(loop, min(timer.limit / 10, _LONGEST_TICK))
    timers, context = _WATCHDOGS[loop].timers, copy_context()
    context.run(_OWNER.set, timer)
    timers.add(timer)
    try:
        yield context
    finally:
        timers.remove(timer)
        if not timers:
            _WATCHDOGS.pop(loop).close()


class _Watchdog:
    def __init__(self, loop: asyncio.AbstractEventLoop, tick: float) -> None:
        self.timers: set[Timer] = set()
        self._loop = loop
        self._tick = tick
        self._thread = threading.get_ident()
        self._closed = threading.Event()
        self._signal = _INTERRUPT if threading.current_thread() is threading.main_thread() else None
        self._old_handler = signal.signal(self._signal, _raise_if_expired) if self._signal else None
        self._owners: WeakKeyDictionary[asyncio.Future[Any], Timer | None] = WeakKeyDictionary()
        self._old_factory = loop.get_task_factory()
        if sys.version_info < (3, 12):  # there is no Task.get_context(), so each task's owner is noted as it is made
            loop.set_task_factory(self._create_task)
        threading.Thread(target=self._watch, name="envrig-watchdog", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        if self._signal:
            signal.signal(self._signal, self._old_handler or signal.SIG_DFL)
        if self._loop.get_task_factory() == self._create_task:
            self._loop.set_task_factory(self._old_factory)

    def _create_task(self, loop: asyncio.AbstractEventLoop, coro: Any, **options: Any) -> asyncio.Future[Any]:
        old = self._old_factory
        task = old(loop, coro, **options) if old else asyncio.Task(coro, loop=loop, **options)
        self._owners[task] = options["context"].get(_OWNER) if "context" in options else _OWNER.get()
        return task

    def _owner(self, task: asyncio.Task[Any]) -> Timer | None:
        if sys.version_info >= (3, 12):
            return task.get_context().get(_OWNER)
        return self._owners.get(task)

    def _watch(self) -> None:
        heartbeat, last_task, blocked = threading.Event(), None, 0.0
        heartbeat.set()
        while not self._closed.wait(self._tick):
            # The loop is blocked if it has not run the callback of an earlier tick, and is still in the same task.
            task = asyncio.current_task(self._loop)
            blocked = blocked + self._tick if task == last_task and not heartbeat.is_set() else 0.0
            last_task, blocker = task, self._owner(task) if task and blocked else None
            if heartbeat.is_set():
                heartbeat.clear()
                self._call_on_loop(heartbeat.set)
            for timer in tuple(self.timers):
                if timer.paused or (blocked and timer != blocker):
                    continue
                timer.elapsed += self._tick
                timer.blocked_loop |= blocked >= _BLOCKING
                timer.expired |= timer.elapsed > timer.limit
                if timer.expired:
                    self._call_on_loop(timer.on_expiry)
                    if blocked:
                        self._interrupt()

    def _call_on_loop(self, callback: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # the loop has just closed
            self._loop.call_soon_threadsafe(callback)

    def _interrupt(self) -> None:
        if self._signal:  # a signal also ends a sleep or a read, but only the main thread can handle one
            signal.pthread_kill(self._thread, self._signal)
        else:
            cancel = ctypes.py_object(asyncio.CancelledError)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._thread), cancel)


def _raise_if_expired(number: int, frame: FrameType | None) -> None:
    if (timer := _OWNER.get()) and timer.expired:
        raise asyncio.CancelledError
