"""Runs the user's commands so that none outlives envrig."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

_TAIL_BYTES = 1000


class Finished(NamedTuple):
    """A command's exit code, which is None after a time-out, and the end of its output."""

    code: int | None
    output: str


def supervised(command: Sequence[str], temporary: Path | None) -> list[str]:
    """The command under supervisor.py, which also deletes the folder `temporary` if this process dies."""
    script = Path(__file__).with_name("supervisor.py")
    return [sys.executable, "-I", "-S", str(script), str(os.getpid()), str(temporary or ""), *command]


def run_shell(script: str, cwd: Path, variables: Mapping[str, str], temporary: Path, timeout: float) -> Finished:
    """Run a script of the user's. It ends at the first command that fails."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            supervised(["sh", "-ec", "--", script], temporary),
            cwd=cwd,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            return Finished(process.wait(timeout), tail(output))
        except subprocess.TimeoutExpired:
            return Finished(None, tail(output))
        finally:
            process.terminate()
            process.wait()


def tail(file: IO[Any]) -> str:
    """The end of what a process has written to the file."""
    start = max(os.fstat(file.fileno()).st_size - _TAIL_BYTES, 0)
    return os.pread(file.fileno(), _TAIL_BYTES, start).decode(errors="replace").strip()
