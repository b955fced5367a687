"""Makes blocking functions from the async commands."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import closing
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from envrig.core.threads import Worker

P = ParamSpec("P")
T = TypeVar("T")


def blocking(command: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """`NAME` for the async function `NAME_async`."""

    @wraps(command)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            return _run_in_thread(command(*args, **kwargs))
        return asyncio.run(command(*args, **kwargs))

    call.__name__ = call.__qualname__ = command.__name__.removesuffix("_async")
    return call


def _run_in_thread(work: Coroutine[Any, Any, T]) -> T:
    """Run on a new event loop in another thread, for callers such as notebooks whose thread already runs one."""
    tasks: list[asyncio.Task[T]] = []

    async def tracked() -> T:
        tasks.append(asyncio.create_task(work))
        return await tasks[0]

    with closing(Worker()) as worker:
        future: Future[T] = worker.submit(asyncio.run, tracked())
        try:
            return future.result()
        except KeyboardInterrupt:
            for task in tasks:
                task.get_loop().call_soon_threadsafe(task.cancel)
            wait([future])
            raise
