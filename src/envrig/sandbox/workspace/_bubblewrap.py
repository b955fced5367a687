"""Starts a workspace with bubblewrap. All that can be written lies in memory, so no folder outlives it."""

import os
import platform
import random
import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from envrig.sandbox.workspace._host import system_links
from envrig.sandbox.workspace._plan import MB, SYSTEM_PATH, Limits, Plan, Stop
from envrig.sandbox.workspace._shell import SUPERVISOR, Shell

_UNALLOCATED_IDS = range(60578, 61184)  # by systemd's table of user ids
_ROOT_NEEDS = ("CAP_CHOWN", "CAP_SETUID", "CAP_SETGID", "CAP_DAC_OVERRIDE")
_LEAVE_ROOT = (
    'chown "$0:$0" . && exec setpriv --reuid "$0" --regid "$0" --clear-groups '
    '--inh-caps -all,+dac_override --ambient-caps +dac_override "$@"'
)


@dataclass(frozen=True, slots=True)
class Bubblewrap:
    program: str
    leaves_root: bool
    """Root owns /dev/null and ignores the limit on processes even in a user namespace, so it becomes another user,
    who keeps only the right to read the mounts whatever their mode."""

    def start(self, plan: Plan) -> Shell:
        with self.launcher(plan) as (command, passed):
            return Shell(
                [*command, *SUPERVISOR], {"PATH": SYSTEM_PATH}, passed, watch=lambda pid: _excess(pid, plan.limits)
            )

    @contextmanager
    def launcher(self, plan: Plan) -> Iterator[tuple[list[str], list[int]]]:
        """The words to put before a command to run it in a new sandbox, and the file descriptors to pass to it."""
        user = random.SystemRandom().choice(_UNALLOCATED_IDS) if self.leaves_root else 1000
        settings = {
            "/etc/passwd": f"agent:x:{user}:{user}::/tmp:/bin/bash\n",
            "/etc/group": f"agent:x:{user}:\n",
            "/etc/hosts": "127.0.0.1 localhost workspace\n",
        }
        with ExitStack() as files:
            command, passed = [self.program, *self._isolation(user), *self._mounts(plan)], []
            for place, text in settings.items():
                file = files.enter_context(os.fdopen(os.memfd_create("settings"), "w+"))
                file.write(text)
                file.seek(0)
                passed.append(file.fileno())
                command += ["--perms", "0644", "--file", str(file.fileno()), place]
            # A root's /proc can change the kernel's settings, and the other two have no limit on their size.
            command += [word for place in ("/proc", "/dev", "/") for word in ("--remount-ro", place)]
            command += ["--chdir", plan.workdir, "--"]
            command += ["sh", "-c", _LEAVE_ROOT, str(user)] if self.leaves_root else []
            command += ["prlimit", *self._rlimits(plan.limits), "env"]
            command += [f"{name}={value}" for name, value in plan.variables.items()]
            yield command, passed

    def _isolation(self, user: int) -> list[str]:
        words = [f"--unshare-{space}" for space in ("ipc", "pid", "net", "uts", "cgroup-try")]
        words += ["--as-pid-1", "--hostname", "workspace", "--cap-drop", "ALL"]
        if self.leaves_root:
            return words + [word for right in _ROOT_NEEDS for word in ("--cap-add", right)]
        words += ["--unshare-user", "--uid", str(user), "--gid", str(user)]
        return words + (["--disable-userns"] if _knows(self.program, "--disable-userns") else [])

    def _mounts(self, plan: Plan) -> list[str]:
        words = ["--proc", "/proc", "--dev", "/dev"]
        size = ["--size", str(plan.limits.disk_mb * MB)] if _knows(self.program, "--size") else []
        for place, mode in {"/tmp": "1777", "/dev/shm": "1777", plan.workdir: "0755"}.items():
            words += [*size, "--perms", mode, "--tmpfs", place]
        # Left to itself, bubblewrap would make the folders above a mount for their owner alone.
        above = {parent for place in [*plan.mounts, plan.workdir] for parent in Path(place).parents}
        words += [word for folder in sorted(above) for word in ("--dir", str(folder))]
        for place, target in system_links().items():
            words += ["--symlink", target, place]
        for place, path in sorted(plan.mounts.items()):
            words += ["--ro-bind", str(path), place]
        for place, path in plan.covered.items():
            words += ["--tmpfs", place, "--remount-ro", place] if path.is_dir() else ["--ro-bind", os.devnull, place]
        return words

    def _rlimits(self, limits: Limits) -> list[str]:
        words = [f"--data={limits.memory_mb * MB}", f"--fsize={limits.disk_mb * MB}", "--core=0"]
        # Older kernels count all the user's processes, inside the namespace or not.
        if self.leaves_root or [int(part) for part in re.findall(r"\d+", platform.release())[:2]] >= [5, 14]:
            words.append(f"--nproc={2 * limits.processes}")  # it counts threads too
        return words


def bubblewraps(program: str) -> list[Bubblewrap]:
    """The ways to try, best first."""
    return [Bubblewrap(program, leaves_root) for leaves_root in ([True, False] if os.geteuid() == 0 else [False])]


@cache
def _knows(program: str, option: str) -> bool:
    return f"{option} " in subprocess.run([program, "--help"], capture_output=True, text=True, check=False).stdout


def _excess(pid: int, limits: Limits) -> Stop | None:
    """The limit that the workspace's processes pass together, read from the workspace's own /proc."""
    statuses: list[Path] = []
    with suppress(OSError):
        for first in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            statuses += Path(f"/proc/{first}/root/proc").glob("[0-9]*/status")
    if len(statuses) > limits.processes:
        return "processes"
    kilobytes = 0
    for status in statuses:
        with suppress(OSError):
            kilobytes += sum(map(int, re.findall(rb"(?m)^Rss(?:Anon|Shmem):\s+(\d+)", status.read_bytes())))
    return "memory" if kilobytes * 1024 > limits.memory_mb * MB else None
