"""Atomic file writes."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from envrig.core.errors import RunStopped


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` if the block ends without an error. Missing folders are made."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        raise NotWritten(f"{path}: cannot write it ({error.strerror}).") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_whole(path: Path, content: bytes) -> None:
    with writing(path) as file:
        file.write(content)


class NotWritten(RunStopped, OSError):
    """A full disk or a locked folder. It is an OSError too, for callers that catch those."""
