"""What an envrig command costs on Harbor tasks: python benchmarks/harbor_cost.py rig --env harbor:DIR ...

Prints the containers started, the calls into them, and the CPU time of every process. For Podman on Linux, where the
containers are this process's descendants.
"""

import ctypes
import os
import sys
import time
from collections import Counter
from contextlib import suppress

PR_SET_CHILD_SUBREAPER = 36


def counted(arguments):
    from envrig.cli import main
    from envrig.envs.harbor._container import Client

    calls, call = [], Client.call

    def counting(self, container, method, *args):
        calls.append(method)
        return call(self, container, method, *args)

    Client.call = counting
    code = main(arguments)
    print(f"exit code {code}; calls: {dict(Counter(calls))}")


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # Podman detaches a container, whose time would be lost
    start = time.monotonic()
    if os.fork() == 0:
        counted(sys.argv[1:])
        sys.exit()
    with suppress(ChildProcessError):
        while True:
            os.wait()
    times = os.times()
    print(f"{times.children_user + times.children_system:.1f} s of CPU in {time.monotonic() - start:.0f} s")
