"""Bounds on what comes in from files and environments. docs/reference/formats.md lists every limit."""

import os
import stat
from collections.abc import Collection
from pathlib import Path

from envrig.core.errors import InputError
from envrig.core.types import Observation

MAX_OBSERVATION = 2_000_000
"""Characters of an observation's text, goal and choices together: more than fits in most models' context."""
MAX_CHOICES = 50_000
_CHUNK = 2**20


def read_bytes(path: Path, limit: int) -> bytes:
    """A file's or a pipe's content, of which no more than `limit` bytes are ever held."""
    too_large = InputError(f"{path}: is larger than {limit:,} bytes, which is the limit.")
    try:
        with path.open("rb") as file:
            facts = os.fstat(file.fileno())
            if facts.st_size > limit:
                raise too_large
            if not (stat.S_ISREG(facts.st_mode) or stat.S_ISFIFO(facts.st_mode) or file.isatty()):
                raise InputError(f"{path}: is a device, not a file.")
            chunks, size = [], 0
            while chunk := file.read(_CHUNK):
                if (size := size + len(chunk)) > limit:
                    raise too_large
                chunks.append(chunk)
            return b"".join(chunks)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from None


def read_text(path: Path, limit: int) -> str:
    """UTF-8 with or without a BOM, and with every kind of line end as a newline."""
    content = read_bytes(path, limit).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: is not UTF-8 text. Unpack it if it is compressed, or save it as UTF-8."
        ) from None


def nested_past(value: object, levels: int) -> bool:
    """Whether JSON data has more levels than that."""
    found = [value]
    for _ in range(levels + 1):
        containers = (
            part.values() if isinstance(part, dict) else part for part in found if isinstance(part, dict | list)
        )
        found = [item for container in containers for item in container]
    return bool(found)


def oversized(seen: Observation) -> str | None:
    """What is too large about an observation, in words that follow "returned"."""
    choices = seen.choices if isinstance(seen.choices, Collection) else ()
    if len(choices) > MAX_CHOICES:
        return f"{len(choices):,} choices, and the limit is {MAX_CHOICES:,}. Offer fewer, or none."
    size = len(seen.text) + len(seen.goal or "") + sum(len(choice) for choice in choices if isinstance(choice, str))
    if size > MAX_OBSERVATION:
        return f"an observation of {size:,} characters, and the limit is {MAX_OBSERVATION:,}. Shorten it or page it."
    return None
