"""What the tests of workers and of Ray share: environments that tell where they play, and a run's stored episodes."""

import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from corridor import Corridor, careless


class Signing(Corridor):
    """Signs `book` at each reset. After `hold_after` signatures it waits until the file `go` is there."""

    local_options = ("book", "hold_after")

    def __init__(self, book, hold_after=None):
        self.book, self.hold_after = Path(book), hold_after

    def reset(self, task, seed):
        with self.book.open("a") as book:
            print(os.getpid(), os.getppid(), file=book)
        if self.hold_after and len(signatures(self.book)) > self.hold_after:
            until(self.book.with_name("go").exists)
        return super().reset(task, seed)


class Deadly(Corridor):
    def reset(self, task, seed):
        if task == "8-b":
            os._exit(7)
        return super().reset(task, seed)


async def paying(session):
    session.report_tokens("mine", 9, 1)
    await careless(session)


def signatures(book):
    """The process and the parent of each reset."""
    return [tuple(map(int, line.split())) for line in book.read_text().splitlines()] if book.exists() else []


def stored(run):
    with closing(sqlite3.connect(run / "run.sqlite")) as db:
        return db.execute("SELECT * FROM episodes ORDER BY id").fetchall()


def until(holds, seconds=300):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
