"""Talks to the supervisor inside a running workspace. Nothing that comes back is trusted to be short or to end."""

import os
import re
import secrets
import selectors
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.resources import files

from envrig.core.errors import EpisodeError
from envrig.sandbox.workspace._plan import Stop

SUPERVISOR = ("/bin/bash", "--norc", "-c", files(__package__).joinpath("supervisor.sh").read_text(encoding="utf-8"))
_START_SECONDS = 120.0
_GRACE_SECONDS = 15.0
_WATCH_SECONDS = 0.2
_MARK_BYTES = 64


@dataclass(slots=True)
class Answer:
    """A script's output, of which only the first and last `limit / 2` bytes are kept."""

    limit: int
    head: bytearray = field(default_factory=bytearray)
    tail: bytearray = field(default_factory=bytearray)
    left_out: int = 0
    exit_code: int = -1
    stopped: Stop | None = None

    def add(self, data: bytes) -> None:
        room = (self.limit + 1) // 2 - len(self.head)
        self.head += data[:room]
        self.tail += data[room:]
        excess = max(0, len(self.tail) - self.limit // 2)
        del self.tail[:excess]
        self.left_out += excess

    def text(self) -> str:
        gap = f"\n[{self.left_out} bytes left out]\n".encode() if self.left_out else b""
        return (self.head + gap + self.tail).decode(errors="replace")


class Shell:
    """`watch` is given the engine's process id now and then; `remove` ends a workspace that outlives that process."""

    def __init__(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        passed: Sequence[int] = (),
        watch: Callable[[int], Stop | None] = lambda _: None,
        remove: Callable[[], object] = lambda: None,
        cwd: str | None = None,
    ) -> None:
        self._watch, self._remove = watch, remove
        # A socket, unlike a pipe, cannot be opened again through /proc. Its own session keeps it from the terminal.
        self._input, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=variables,
                cwd=cwd,
                pass_fds=passed,
                start_new_session=True,
            )
        self.closed = False
        first = self.ask("true", _START_SECONDS, 2000)
        if first.exit_code or first.stopped:
            self.close()
            raise EpisodeError(f"The workspace did not start: {' '.join(first.text().split()) or 'no answer'}")

    def ask(self, script: str, seconds: float, limit: int, data: bytes = b"") -> Answer:
        """Run a bash script. One that takes `data` as its input cannot be interrupted, so it must be envrig's own."""
        mark, code = secrets.token_hex(16), script.replace("\0", "").encode(errors="replace")
        answer = Answer(limit)
        try:
            with suppress(OSError):  # what it said before it died is still to be read
                self._input.settimeout(_START_SECONDS)
                self._input.sendall(f"{mark} {len(code)} {len(data)}\n".encode() + code + data)
            if not self._listen(answer, re.compile(rf"{mark} (\d+)\n".encode()), seconds):
                answer.stopped = "broken"
                self.close()
        except BaseException:
            self.close()
            raise
        return answer

    def _listen(self, answer: Answer, end: re.Pattern[bytes], seconds: float) -> bool:
        assert self._process.stdout
        deadline, look, unread = time.monotonic() + seconds, time.monotonic() + _WATCH_SECONDS, b""
        with selectors.DefaultSelector() as selector:
            selector.register(self._process.stdout, selectors.EVENT_READ)
            while not (answer.stopped and time.monotonic() > deadline):
                if selector.select(_WATCH_SECONDS):
                    if not (chunk := os.read(self._process.stdout.fileno(), 1 << 16)):
                        break
                    unread += chunk
                    if found := end.search(unread):
                        answer.add(unread[: found.start()])
                        answer.exit_code = int(found[1])
                        return True
                    answer.add(unread[:-_MARK_BYTES])
                    unread = unread[-_MARK_BYTES:]
                if not answer.stopped and (now := time.monotonic()) >= look:
                    look = now + _WATCH_SECONDS
                    answer.stopped = "time" if now > deadline else self._watch(self._process.pid)
                    if answer.stopped:
                        deadline = now + _GRACE_SECONDS
                        with suppress(OSError):
                            self._input.sendall(b"\n")
        answer.add(unread)
        return False

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        with self._input, suppress(OSError):
            self._input.shutdown(socket.SHUT_RDWR)
        assert self._process.stdout
        self._process.stdout.close()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        if self._process.returncode:
            self._remove()
