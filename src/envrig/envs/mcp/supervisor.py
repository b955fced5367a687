"""A script that runs a command, and kills its process group when it exits, on SIGTERM, or when envrig dies.

Usage: supervisor.py PARENT_PID FOLDER COMMAND... It deletes FOLDER, which may be empty, if envrig has died.
Workers notice their parent's death by a closed pipe. Here the only pipes belong to the command, so this polls.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 0.5  # the MCP client kills this script two seconds after its SIGTERM


def supervise(parent: int, folder: str, command: list[str]) -> int:
    """Return the command's exit code, as a shell would report it."""
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    try:
        child = subprocess.Popen(command, process_group=0)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    while child.poll() is None and not signals and os.getppid() == parent:
        with suppress(subprocess.TimeoutExpired):
            child.wait(_POLL_SECONDS)
    for number in signal.SIGTERM, signal.SIGKILL:
        with suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(child.pid, number)
            child.wait(_GRACE_SECONDS)
    code = child.wait()
    if folder and os.getppid() != parent:
        import shutil

        shutil.rmtree(folder, ignore_errors=True)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(supervise(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
