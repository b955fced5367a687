"""What this process may use of the machine."""

import gc
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FILES_AN_EPISODE, _OTHER_FILES = 8, 256
_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "envrig")


def cores() -> int:
    """The cores that `taskset` and a container's quota leave."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such cgroup, or a quota of "max"
            quota, period = map(int, " ".join((_CGROUP / name).read_text() for name in names).split())
            if quota > 0:
                count = min(count, math.ceil(quota / period))
    return count


@contextmanager
def no_collection() -> Iterator[None]:
    """For a short block that makes many objects and keeps them all, which the collector would search in vain."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def allow_open_files(episodes: int) -> None:
    """Raise the soft limit, often 1,024 or 256, for so many episodes at once, as far as the hard one lets."""
    count = _OTHER_FILES + _FILES_AN_EPISODE * episodes
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            with suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
