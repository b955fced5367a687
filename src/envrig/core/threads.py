"""Runs blocking calls on daemon threads, which can be abandoned if they hang."""

import asyncio
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from typing import Any, TypeVar

T = TypeVar("T")


class Worker:
    """Runs calls in order on one daemon thread. Unlike an executor's, a hung one does not hold up the exit."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="envrig", daemon=True).start()

    def submit(self, function: Callable[..., T], *args: object) -> Future[T]:
        future: Future[T] = Future()
        self._calls.put((future, lambda: function(*args)))
        return future

    def close(self) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        while call := self._calls.get():
            future, function = call
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function())
                except BaseException as error:
                    future.set_exception(error)


async def call_on(worker: Worker | None, function: Callable[..., T], *args: object) -> T:
    """Call the function on the worker's thread, or at once where there is none."""
    return function(*args) if worker is None else await asyncio.wrap_future(worker.submit(function, *args))


async def run_in_thread(inline: bool, function: Callable[..., T], *args: object) -> T:
    """Call a function that may wait without holding up the event loop; an `inline` one never waits."""
    if inline:
        return function(*args)
    with closing(Worker()) as worker:
        return await call_on(worker, function, *args)
