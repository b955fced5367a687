"""Workers on this machine: child processes, each with a `Station` behind its pipes."""

import asyncio
import itertools
import os
import pickle
import subprocess
import threading
import traceback
from concurrent.futures import Future
from contextlib import suppress
from typing import BinaryIO

from envrig.core.threads import Worker
from envrig.runtime.children import listen, spawn
from envrig.runtime.station import Station

_GRACE_SECONDS = 3.0


class Process:
    """A `Link`. Threads tend its pipes, so a worker that is busy or stuck never holds up the run."""

    def __init__(self) -> None:
        self._process = spawn(_serve)
        self.place = f"worker process {self._process.pid}"
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[bytes]] = {}
        self._ended: ConnectionError | None = None
        self._lock = threading.Lock()
        self._writer = Worker()
        threading.Thread(target=self._read, name="envrig-worker", daemon=True).start()

    def ask(self, request: bytes) -> Future[bytes]:
        future: Future[bytes] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self._ended:
                future.set_exception(self._ended)
            else:
                self._waiting[number := next(self._numbers)] = future
                self._writer.submit(self._write, pickle.dumps((number, request)))
        return future

    def close(self, gently: bool) -> None:
        assert self._process.stdin
        self._writer.submit(self._process.stdin.close)
        self._writer.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_SECONDS if gently else 0)
        self._process.kill()
        self._process.wait()

    def _write(self, message: bytes) -> None:
        assert self._process.stdin
        self._process.stdin.write(message)
        self._process.stdin.flush()

    def _read(self) -> None:
        assert self._process.stdout
        with suppress(EOFError, pickle.UnpicklingError), self._process.stdout as answers:
            while True:
                number, answer = pickle.load(answers)
                self._waiting.pop(number).set_result(answer)
        ended = ConnectionError(f"exit code {self._process.wait()}")
        with self._lock:
            self._ended = ended
        for future in self._waiting.values():
            future.set_exception(ended)


def _serve(incoming: int, outgoing: int) -> None:
    with suppress(BrokenPipeError), os.fdopen(outgoing, "wb") as answers:
        asyncio.run(_work(incoming, answers))


async def _work(incoming: int, answers: BinaryIO) -> None:
    station, loop = Station(), asyncio.get_running_loop()
    requests: asyncio.Queue[tuple[int, bytes] | None] = asyncio.Queue()
    listen(incoming, lambda request: loop.call_soon_threadsafe(requests.put_nowait, request), _GRACE_SECONDS)

    async def answer(number: int, request: bytes) -> None:
        try:
            answered = await station.answer(request)
        except asyncio.CancelledError:
            raise
        except BaseException:  # the run would wait for ever for the answer, and it can deal with a death
            traceback.print_exc()
            os._exit(1)
        with suppress(BrokenPipeError):
            pickle.dump((number, answered), answers)
            answers.flush()

    async with asyncio.TaskGroup() as tasks:
        while request := await requests.get():
            tasks.create_task(answer(*request))
        await station.close()
