"""`authored:PATH`: audited files as an environment."""

import hashlib
import os
import sqlite3
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from os import PathLike
from pathlib import Path

from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.duels.audit import Finding, audit_source
from envrig.duels.audit.run import PLAYABLE
from envrig.envs.authored import Authored, Program
from envrig.envs.authored.engines import Engine, default_engine
from envrig.envs.authored.program import MAX_SOURCE
from envrig.system.machine import cache_folder

BUNDLED = "sound"
EASY = ("stock", "disk", "tickets")
"""The bundled environments with the shortest texts and solutions: one of SQL, one CLI and one service."""
_HERE = Path(__file__).parent
_MOST_FAULTS = 5


def open_authored(path: str | PathLike[str] = "", hint: bool = False, choices: bool = False) -> Authored:
    """A file, a folder of files, `sound` or `sound/NAME`. One unsound file is an error, and is never left out."""
    place, programs, refusals = located(path), [], []
    engine = default_engine()
    for name, text in read_sources(place).items():
        try:
            programs.append(_sound(text, name, engine))
        except InputError as refusal:
            refusals.append(str(refusal))
    if refusals:
        listed = "\n".join(refusals[:_MOST_FAULTS])
        raise InputError(
            f"authored:{path}: the audit refuses {len(refusals)} of {len(refusals) + len(programs)} files. Repair or "
            f"remove each; `envrig duel audit {path}` gives the replays.\n{listed}"
        )
    return Authored(programs if place.is_dir() else programs[0], hint=hint, choices=choices)


def located(path: str | PathLike[str]) -> Path:
    """The path itself if it exists, or else the bundled file or folder that it names."""
    if not path:
        raise InputError(
            f"authored: name a file or a folder, as in {arg('env', 'authored:PATH')}, or the bundled set, `sound`."
        )
    place = Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if not os.path.exists(place) and place.parts[:1] == (BUNDLED,):  # noqa: PTH110 (Path.exists may raise)
        if len(place.parts) == 1:
            return _HERE / BUNDLED
        if len(place.parts) == 2 and place.stem in sound_sources():
            return _HERE / BUNDLED / f"{place.stem}.py"
        raise InputError(f"{path}: no such file. The bundled environments are {', '.join(sound_sources())}.")
    return place


def files_at(path: str | PathLike[str]) -> list[Path]:
    """A file, or the Python files in a folder."""
    place = located(path)
    try:
        if not place.is_dir():
            return [place]
        found = sorted(p for p in place.iterdir() if p.suffix.lower() == ".py" and p.name[0] not in "._")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if not found:
        raise InputError(f"{path} holds no authored environments (.py files).")
    return found


def read_source(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            return stream.read(MAX_SOURCE + 1)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None


def read_sources(path: str | PathLike[str]) -> dict[str, str]:
    """The text of each of `files_at(path)`, by its name without `.py`."""
    files = files_at(path)
    sources = {file.stem: read_source(file) for file in files}
    if len(sources) < len(files):
        raise InputError(f"{path} holds two files whose names differ only in the letter case of .py. Rename one.")
    return sources


def read_pool(paths: Sequence[str | PathLike[str]]) -> dict[str, str]:
    """The text of each file, by its name."""
    pool: dict[str, str] = {}
    for path in paths:
        for name, source in read_sources(str(path).removeprefix("authored:")).items():
            if pool.setdefault(name, source) != source:
                raise InputError(f"{arg('pool', path)}: another file of the pool is also called {name}. Rename one.")
    return pool


def digest_of(path: str | PathLike[str] = "") -> str:
    """Of the files' names and texts, wherever they lie."""
    return hashlib.blake2b(repr(read_sources(path)).encode(), digest_size=4).hexdigest()


def sound_sources() -> dict[str, str]:
    """The bundled environments, all of which pass the audit."""
    return read_sources(_HERE / BUNDLED)


@cache
def _sound(text: str, name: str, engine: Engine) -> Program:
    """The file, if it can be played. Shortcuts and leaks are left to `duel audit`, so that a run on one can resume.

    A file that CPython refuses may have been written for Monty, whose sets keep their order, and is tried there too.
    A mark in the user's cache folder spares other processes, such as workers, the audit of the same text.
    """
    if text in sound_sources().values():
        return Program.of(text, name, engine)
    engines: tuple[Engine, ...] = (engine, "monty")
    digest = hashlib.sha256(f"{_auditor()} {engine}\n{text}".encode()).hexdigest()
    marks = {one: cache_folder() / "audited" / f"{digest}-{one}" for one in engines}
    if marked := [one for one, mark in marks.items() if os.path.exists(mark)]:  # noqa: PTH110 (Path.exists may raise)
        return Program.of(text, name, marked[0])
    faults: list[Finding] = []
    for one, mark in marks.items():
        audit = audit_source(text, name, one, PLAYABLE)
        if audit.ok and audit.program:
            with suppress(OSError):
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
            return audit.program
        faults += audit.faults
    raise InputError(f"{name}: {faults[0].kind}: {faults[0].message.splitlines()[0]}")


@cache
def _auditor() -> str:
    """Changes whenever a verdict might."""
    folders = (_HERE / "audit", _HERE.parent / "envs" / "authored")
    code = b"".join(file.read_bytes() for folder in folders for file in sorted(folder.glob("[!_]*.*")))
    return f"{hashlib.sha256(code).hexdigest()} {version('pydantic-monty')} {sqlite3.sqlite_version} {sys.version}"
