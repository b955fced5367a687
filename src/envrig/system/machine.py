"""The cache folder, garbage collection and the limit on open files."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FILES_AN_EPISODE, _OTHER_FILES = 8, 256


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "envrig")


@contextmanager
def no_collection() -> Iterator[None]:
    """Pause garbage collection, for a short block that makes many objects and keeps them all."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def allow_open_files(episodes: int) -> None:
    """Raise the soft limit, often 1,024 or 256, to fit this many concurrent episodes, up to the hard limit."""
    count = _OTHER_FILES + _FILES_AN_EPISODE * episodes
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            with suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
