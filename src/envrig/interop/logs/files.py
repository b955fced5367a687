"""Finds log files and reads the JSON values in them, unpacking what is compressed."""

import bz2
import gzip
import io
import json
import lzma
import re
import struct
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from envrig.core.errors import InputError
from envrig.system.limits import read_bytes, read_text

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BYTES = 500_000_000
TOO_DEEP = "what starts here is nested past the limit of Python's recursion. Mend or remove it."
_JSON = (".json", ".jsonl", ".ndjson")
_COMPRESSED: dict[str, Callable[[IO[bytes]], io.BufferedIOBase]] = {
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".bz2": bz2.open,
    ".zst": zstd.open,
}
_PLAIN = (*_JSON, ".traj")
LOG_SUFFIXES = (*_PLAIN, *(plain + packed for plain in _PLAIN for packed in _COMPRESSED), ".eval")
_DAMAGED = (OSError, EOFError, RuntimeError, ValueError, struct.error, zipfile.BadZipFile)
_UNPACKING_ERRORS = (*_DAMAGED, zlib.error, lzma.LZMAError, zstd.ZstdError)
_BETWEEN = re.compile(r"[\s\ufeff]*")
_ZIP_ZSTANDARD = 93
_CHUNK = 2**20


class ByteBudget:
    """How many more bytes may be read, counted after unpacking."""

    def __init__(self) -> None:
        self.left = MAX_BYTES

    def spend(self, size: int, file: Path) -> None:
        self.left -= size
        if self.left < 0:
            raise InputError(f"{file}: unpacked, the logs pass {MAX_BYTES:,} bytes, which is the limit. Give a part.")


def files_in(root: Path, suffixes: tuple[str, ...] = _JSON) -> list[Path]:
    """The file itself, or the files in a folder. A compressed copy of a file that is also there is left out."""
    if not root.exists():
        raise InputError(f"{root}: no such file or folder. Give a JSON or JSONL file, or a folder of them.")
    files = [root]
    if root.is_dir():
        visible = (f for f in root.rglob("*") if not any(part[0] == "." for part in f.relative_to(root).parts))
        found = {file for file in visible if file.name.lower().endswith(suffixes) and file.is_file()}
        files = sorted(f for f in found if f.suffix.lower() not in _COMPRESSED or f.with_suffix("") not in found)
    if (size := sum(file.stat().st_size for file in files)) > MAX_BYTES:
        raise InputError(f"{root} holds {size // 10**6} MB of logs; the limit is {MAX_BYTES // 10**6}. Give a part.")
    return files


def values_in(file: Path, budget: ByteBudget | None = None) -> Iterator[tuple[int, object]]:
    """Each JSON value in the file with its line, whether there is one, one a line, or several over many lines.

    Inspect's `.eval` archive gives one value, in the shape of Inspect's JSON log.
    """
    budget, suffix = budget or ByteBudget(), file.suffix.lower()
    if suffix not in (*_COMPRESSED, ".eval"):
        text = read_text(file, MAX_BYTES)
        budget.spend(len(text), file)
        return _values(text, file)
    content = read_bytes(file, MAX_BYTES)
    try:
        if suffix == ".eval":
            return iter([(1, _inspect_log(content, file, budget))])
        return _values(_unpacked(_COMPRESSED[suffix](io.BytesIO(content)), file, budget), file)
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{file}: what it unpacks to is not UTF-8 text.") from None
    except _UNPACKING_ERRORS as error:
        raise InputError(f"{file}: cannot be unpacked ({error}). It is damaged, or is no {suffix} file.") from None


def _values(text: str, file: Path | str) -> Iterator[tuple[int, object]]:
    decoder, line, counted, end = json.JSONDecoder(strict=False), 1, 0, 0
    while (gap := _BETWEEN.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise InputError(f"{file}:{line}: {TOO_DEEP}") from None
        except ValueError as error:
            raise InputError(f"{file}:{line}: what starts here is not JSON ({error}). Mend or remove it.") from None
        yield line, value


def _unpacked(stream: io.BufferedIOBase | IO[bytes], file: Path, budget: ByteBudget) -> str:
    content = bytearray()
    with stream:
        while chunk := stream.read(_CHUNK):
            budget.spend(len(chunk), file)
            content += chunk
    return content.decode("utf-8-sig")


def _inspect_log(content: bytes, file: Path, budget: ByteBudget) -> dict[str, object]:
    """The archive has a member for each sample. A run that has not ended has no `header.json` yet."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:

        def member(name: str) -> object:
            text = _unpacked(_open_member(archive, content, archive.getinfo(name)), file, budget)
            return next((value for _, value in _values(text, f"{file}:{name}")), None)

        names = dict.fromkeys(archive.namelist())  # a sample that was run again is listed twice
        header = next((member(name) for name in ("header.json", "_journal/start.json") if name in names), None)
        if not isinstance(header, dict):
            raise ValueError("it has no header.json")
        return header | {"samples": [member(name) for name in names if re.fullmatch(r"samples/.+\.json", name)]}


def _open_member(archive: zipfile.ZipFile, content: bytes, member: zipfile.ZipInfo) -> io.BufferedIOBase | IO[bytes]:
    """`zipfile` bounds what one read unpacks only for Deflate, and before Python 3.14 it lacks Zstandard."""
    if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return archive.open(member)
    if member.compress_type != _ZIP_ZSTANDARD:
        raise ValueError(f"{member.filename} is compressed in a way that Inspect does not use")
    # The data follows the member's local header: 30 bytes that end with the lengths of a name and an extra field.
    start = member.header_offset + 30 + sum(struct.unpack_from("<HH", content, member.header_offset + 26))
    return zstd.ZstdFile(io.BytesIO(content[start : start + member.compress_size]))
