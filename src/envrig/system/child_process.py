"""Requests and replies over the pipes of a child process, which exits when its parent does."""

import itertools
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import IO, Any, NamedTuple

from envrig.core.threads import Worker

# The parent handles Ctrl-C. What the child prints goes to stderr, so that it cannot corrupt the replies.
_PROGRAM = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
pipes = os.dup(0), os.dup(1)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
sys.path[:], sys.argv[1:] = sys.argv[1:], []
from envrig.system.child_process import receive
from {module} import {name}
{name}(receive(*pipes, {grace}))
"""


class Request(NamedTuple):
    """A request as the child sees it. Replies may be sent in any order."""

    data: bytes
    reply: Callable[[bytes], None]


class ChildProcess:
    """Runs `serve(requests)` in a new interpreter, which does not run the parent's `__main__` again.

    Threads read and write the pipes, so a child that hangs never blocks the caller. Once its input is closed, the child
    has `grace` seconds to exit. With `own_session`, a signal to the parent's process group does not reach it.
    """

    def __init__(self, serve: Callable[[Iterator[Request]], None], grace: float, own_session: bool = False) -> None:
        program = _PROGRAM.format(module=serve.__module__, name=serve.__name__, grace=grace)
        command = [sys.executable, "-c", program, *map(str, sys.path)]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=own_session
        )
        assert self._process.stdin
        self.pid = self._process.pid
        self._stdin = self._process.stdin
        self._grace = grace
        self._numbers = itertools.count()
        self._pending: dict[int, Future[bytes]] = {}
        self._exited: ConnectionError | None = None
        self._lock = threading.Lock()
        self._writer = Worker()
        threading.Thread(target=self._read, args=[self._process.stdout], name="envrig-replies", daemon=True).start()

    def send(self, request: bytes) -> Future[bytes]:
        """Return the future reply. It fails with ConnectionError if the child exits first."""
        future: Future[bytes] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self._exited:
                future.set_exception(self._exited)
            else:
                self._pending[number := next(self._numbers)] = future
                self._writer.submit(_write, self._stdin, number, request)
        return future

    def close(self, graceful: bool) -> None:
        self._writer.submit(self._stdin.close)
        self._writer.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(self._grace if graceful else 0)
        self._process.kill()
        self._process.wait()

    def _read(self, stdout: IO[bytes]) -> None:
        for number, reply in _messages(stdout):
            self._pending.pop(number).set_result(reply)
        exited = ConnectionError(f"exit code {self._process.wait()}")
        with self._lock:
            self._exited = exited
        for future in self._pending.values():
            future.set_exception(exited)


def receive(incoming: int, outgoing: int, grace: float) -> Iterator[Request]:
    """In the child: yield requests until the parent closes the pipe or dies."""
    requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
    replies = os.fdopen(outgoing, "wb")

    def read() -> None:
        for number, data in _messages(os.fdopen(incoming, "rb")):
            requests.put(Request(data, partial(_write, replies, number)))
        requests.put(None)
        time.sleep(grace)  # a hung environment must not outlive a parent that was killed
        os._exit(1)

    threading.Thread(target=read, daemon=True).start()
    return iter(requests.get, None)


def _write(pipe: IO[bytes], number: int, data: bytes) -> None:
    with suppress(BrokenPipeError):  # the reader of the other pipe notices the exit
        pickle.dump((number, data), pipe)
        pipe.flush()


def _messages(pipe: IO[bytes]) -> Iterator[Any]:
    with suppress(EOFError, pickle.UnpicklingError), pipe:
        while True:
            yield pickle.load(pipe)
