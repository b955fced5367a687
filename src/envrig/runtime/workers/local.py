"""Workers on this machine: child processes that each run a `WorkerServer`."""

import asyncio
import os
import traceback
from collections.abc import Iterator

from envrig.core.threads import Worker, call_on
from envrig.runtime.workers.server import WorkerServer
from envrig.system.child_process import ChildProcess, Request


class LocalWorker(ChildProcess):
    """A `Connection` to a worker process."""

    def __init__(self) -> None:
        super().__init__(_serve, grace=3.0)
        self.name = f"worker process {self.pid}"


def _serve(requests: Iterator[Request]) -> None:
    server, reader = WorkerServer(), Worker()

    async def handle(request: Request) -> None:
        try:
            request.reply(await server.handle(request.data))
        except asyncio.CancelledError:
            raise
        except BaseException:  # the run would wait for the reply for ever, whereas it recovers from a dead worker
            traceback.print_exc()
            os._exit(1)

    async def main() -> None:
        async with asyncio.TaskGroup() as tasks:
            while request := await call_on(reader, lambda: next(requests, None)):
                tasks.create_task(handle(request))
            await server.close()

    asyncio.run(main())
