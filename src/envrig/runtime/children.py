"""Child processes that read requests from a pipe, and end when it closes: even if the parent was killed."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

# Ctrl-C is the parent's to handle, and what the child prints goes to stderr and not into the answers.
_PROGRAM = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
pipes = os.dup(0), os.dup(1)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
sys.path[:], sys.argv[1:] = sys.argv[1:], []
from {module} import {name}
{name}(*pipes)
"""


def spawn(serve: Callable[[int, int], None]) -> "subprocess.Popen[bytes]":
    """Run `serve(incoming, outgoing)` in a new interpreter, which never runs the parent's `__main__` again."""
    program = _PROGRAM.format(module=serve.__module__, name=serve.__name__)
    command = [sys.executable, "-c", program, *map(str, sys.path)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def listen(incoming: int, put: Callable[[Any], object], grace: float) -> None:
    """In a child: `put` each request, and then None. The process has `grace` seconds from then on."""

    def read() -> None:
        with suppress(EOFError, pickle.UnpicklingError), os.fdopen(incoming, "rb") as stream:
            while True:
                put(pickle.load(stream))
        put(None)
        time.sleep(grace)  # a hung environment must not outlive a parent that was killed
        os._exit(1)

    threading.Thread(target=read, daemon=True).start()
