"""A run's SQLite file: its settings, episodes, spending, and whatever else it must not pay for twice."""

import errno
import json
import platform
import shutil
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import lru_cache
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from envrig.core.args import arg
from envrig.core.episode import Episode
from envrig.core.errors import InputError, RunStopped
from envrig.core.types import Verdict
from envrig.runtime.codec import Ending, decode, encode, read_head
from envrig.runtime.keys import EpisodeKey

FORMAT = 1
NOTE_FORMAT = 1
"""Of the notes that state one: saved calls, counts of errors and the user's files."""
FILE_NAME = "run.sqlite"
_LEAST_ROOM = 64 * 1024
_FULL = "{}: the disk is full. What was written before is kept: make room, and repeat the command."
_SCHEMA = f"""
BEGIN;
CREATE TABLE notes (kind TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (kind, key));
CREATE TABLE episodes (
    id TEXT PRIMARY KEY, harness TEXT NOT NULL, purpose TEXT NOT NULL, task TEXT NOT NULL,
    success INTEGER, score REAL, steps INTEGER NOT NULL, error TEXT, record BLOB NOT NULL
);
CREATE INDEX episodes_by_harness ON episodes (harness);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Entry(NamedTuple):
    """An episode's row in the store, without its encoded record, which is `size` bytes long."""

    id: str
    harness: str
    purpose: str
    task: str
    success: bool | None
    score: float | None
    steps: int
    error: str | None
    size: int

    @property
    def kind(self) -> str:
        """The purpose without its arm, seed or bank of skills."""
        return EpisodeKey.parse(self.id).purpose.partition(".")[0]

    @property
    def hunts_witness(self) -> bool:
        """Whether it was played to find a witness. Such an episode is not the agent's, and may play a solution."""
        return self.kind in ("demonstration", "replay", "prove")


class Store:
    """Every write is committed at once, so a killed run keeps all that had finished."""

    def __init__(self, path: Path | str, *, read_only: bool = False) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._release: Any = None
        try:
            # The last connection removes SQLite's two side files, unless it is read-only.
            mode = "ro" if Path(f"{path}-wal").exists() else "rw"
            address = f"{Path(path).resolve().as_uri()}?mode={mode}" if read_only else path
            self._db = sqlite3.connect(address, uri=read_only, check_same_thread=False, isolation_level=None)
            self._db.execute(f"PRAGMA query_only = {read_only}")
            found = self._db.execute("PRAGMA user_version").fetchone()[0]
            empty = not self._db.execute("SELECT 1 FROM sqlite_master").fetchone()
            if empty and not read_only:
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.executescript(_SCHEMA)
            elif found > FORMAT:
                raise InputError(
                    f"{path}: this run has format {found}, and this envrig reads {FORMAT}. Upgrade envrig."
                )
            elif found != FORMAT:
                raise InputError(f"{path}: this is no envrig run.")
            self._db.execute("PRAGMA synchronous = NORMAL")
        except sqlite3.Error as error:
            _stop_if_full(path)
            raise InputError(f"{path}: cannot open the run ({error}).") from None

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Open a run, finished or not, without changing it."""
        if not (folder / FILE_NAME).is_file():
            raise InputError(f"{folder}: this is no run; it holds no {FILE_NAME}.")
        return cls(folder / FILE_NAME, read_only=True)

    @classmethod
    def begin(
        cls, folder: Path | None, settings: Mapping[str, Any], code: Mapping[str, Mapping[str, str]] | None = None
    ) -> Self:
        """Start a run, or resume one with the same settings and `own_code`. With no folder, it lives in memory."""
        lock = None if folder is None else _lock(folder)
        try:
            store = cls(":memory:" if folder is None else folder / FILE_NAME)
        except (InputError, RunStopped):
            if lock:
                lock.release()
            raise
        store._release = lock and lock.release
        settings = json.loads(json.dumps(settings))
        try:
            changes = differences(store.note("run", "settings") or settings, settings)
            changes += [f"{name}: edited since the run began" for name in store.edited(code or {})]
        except InputError:
            store.close()
            raise
        if changes and store._holds_nothing():  # a try that failed at once, say on a misspelt model, may be replaced
            store._run("DELETE FROM episodes")
            store._run("DELETE FROM notes WHERE kind IN ('errors', 'code')")
        elif changes:
            store.close()
            raise InputError(
                f"{folder} was started with other settings, which would change its results:\n  "
                + "\n  ".join(changes)
                + f"\nRepeat the first command to resume it, or choose another {arg('out')}."
            )
        store.put_note("run", "settings", settings)
        for name, files in (code or {}).items():
            store.put_versioned("code", name, {"files": dict(files)})
        versions = {name: version(name) for name in ("envrig", "openai", "pydantic-monty")}
        store.put_note("try", datetime.now(UTC).isoformat(), {"python": platform.python_version(), **versions})
        return store

    def note(self, kind: str, key: str) -> Any:
        """The JSON value stored under a key, or None."""
        rows = self._run("SELECT value FROM notes WHERE kind = ? AND key = ?", kind, key)
        return json.loads(rows[0][0]) if rows else None

    def notes(self, kind: str) -> dict[str, Any]:
        rows = self._run("SELECT key, value FROM notes WHERE kind = ? ORDER BY key", kind)
        return {key: json.loads(value) for key, value in rows}

    def put_note(self, kind: str, key: str, value: object) -> None:
        self._run("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", kind, key, json.dumps(value))

    def versioned(self, kind: str, key: str) -> Any:
        """As `note`, for a note that `put_versioned` wrote."""
        return (note := self.note(kind, key)) and self._readable(note)

    def put_versioned(self, kind: str, key: str, value: Mapping[str, object]) -> None:
        self.put_note(kind, key, {"format": NOTE_FORMAT, **value})

    def edited(self, code: Mapping[str, Mapping[str, str]]) -> list[str]:
        """The files of `own_code` that the run did not begin with. It cannot tell where it has no list to compare."""
        known = {owner: note["files"] for owner in code if (note := self.versioned("code", owner))}
        return sorted({name for owner in known for digest, name in code[owner].items() if digest not in known[owner]})

    def add_errors(self, key: str, count: int = 1) -> None:
        """Count errors that no row of `episodes` holds, under an episode's id or another key."""
        earlier = self.versioned("errors", key) or {"count": 0}
        self.put_versioned("errors", key, {"count": earlier["count"] + count})

    def errors(self) -> Counter[str]:
        """By episode id or other key, the errors of all the run's tries."""
        counts = Counter({key: self._readable(note)["count"] for key, note in self.notes("errors").items()})
        counts.update(row[0] for row in self._run("SELECT id FROM episodes WHERE error IS NOT NULL"))
        return counts

    def drop_note(self, kind: str, key: str) -> None:
        self._run("DELETE FROM notes WHERE kind = ? AND key = ?", kind, key)

    def drop_notes(self, kind: str, first_word: str) -> None:
        """Delete the notes whose key is this word, a space and anything."""
        self._run("DELETE FROM notes WHERE kind = ? AND key > ? AND key < ?", kind, f"{first_word} ", f"{first_word}!")

    def episode(self, episode_id: str) -> Episode | None:
        """A finished episode. One that ended in an error is not finished, and is played again."""
        rows = self._run("SELECT record FROM episodes WHERE id = ? AND error IS NULL", episode_id)
        return decode(rows[0][0]) if rows else None

    def episodes(self, *, harness: str | None = None, purposes: Sequence[str] = ()) -> dict[str, Episode]:
        """The finished episodes by id, of one harness or of some purposes."""
        where = " AND harness = ?" * (harness is not None)
        where += f" AND purpose IN ({', '.join('?' * len(purposes))})" * bool(purposes)
        values = [harness] * (harness is not None) + list(purposes)
        rows = self._run(f"SELECT id, record FROM episodes WHERE error IS NULL{where} ORDER BY id", *values)
        return {episode_id: decode(record) for episode_id, record in rows}

    def entries(self) -> list[Entry]:
        """Every episode by id, with those that ended in an error."""
        columns = "id, harness, purpose, task, success, score, steps, error, length(record)"
        query = f"SELECT {columns} FROM episodes WHERE id > ? ORDER BY id LIMIT 1000"
        same: Callable[[Any], Any] = lru_cache(1024, typed=True)(lambda value: value)  # one object for equal values
        return [Entry._make((row[0], *map(same, row[1:]))) for row in self._by_id(query)]

    def record(self, entry: Entry) -> Episode:
        return decode(self._run("SELECT record FROM episodes WHERE id = ?", entry.id)[0][0])

    def index(self) -> Iterator[tuple[str, str, str, str, bool | None]]:
        """(id, harness, purpose, task, success) of every episode by id, in little memory. An error has no success."""
        query = "SELECT id, harness, purpose, task, success FROM episodes WHERE id > ? ORDER BY id LIMIT 1000"
        for episode_id, harness, purpose, task, success in self._by_id(query):
            yield episode_id, harness, purpose, task, None if success is None else bool(success)

    def endings(self, episode_ids: Sequence[str]) -> dict[str, Ending]:
        """Return the endings of those episodes that are finished. Pass at most a few hundred ids."""
        where = f"error IS NULL AND id IN ({', '.join('?' * len(episode_ids))})"
        rows = self._run(f"SELECT id, success, score, steps, record FROM episodes WHERE {where}", *episode_ids)
        endings = {}
        for episode_id, success, score, steps, record in rows:
            stop, warnings, cut_offs = read_head(record)
            endings[episode_id] = Ending(Verdict(bool(success), score), steps, stop, None, warnings, cut_offs)
        return endings

    def each_ending(self, episode_ids: Iterable[str] | None = None) -> Iterator[Ending]:
        """How the finished episodes ended, of any number of ids or of the whole run, in little memory."""
        ids = (row[0] for row in self.index()) if episode_ids is None else iter(episode_ids)
        while batch := list(islice(ids, 500)):
            yield from self.endings(batch).values()

    def put_episode(self, episode_id: str, harness: str, purpose: str, episode: Episode) -> None:
        self.put_record(episode_id, harness, purpose, episode.task, Ending.of(episode), encode(episode))

    def put_record(self, episode_id: str, harness: str, purpose: str, task: str, ending: Ending, record: bytes) -> None:
        verdict = ending.verdict
        error = ending.error and ending.error.encode(errors="replace").decode()
        judged = (verdict and verdict.success, verdict and verdict.score, ending.steps, error)
        row = (episode_id, harness, purpose, task, *judged, record)
        if self._run("SELECT 1 FROM episodes WHERE id = ? AND error IS NOT NULL", episode_id):
            self.add_errors(episode_id)
        self._run("INSERT OR REPLACE INTO episodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *row)

    def count(self, *, errors: bool = False) -> int:
        """How many episodes finished, or how many ended in an error."""
        return int(self._run("SELECT count(*) FROM episodes WHERE (error IS NOT NULL) = ?", errors)[0][0])

    @contextmanager
    def together(self) -> Iterator[None]:
        """Make the writes inside the block one transaction."""
        with self._lock, self._db:
            self._run("BEGIN")
            yield
            self._run("COMMIT")

    def close(self) -> None:
        with self._lock:
            self._db.close()
        if self._release:
            self._release()

    def _by_id(self, query: str) -> Iterator[Any]:
        """Page through a query that returns a limited number of rows after a given id."""
        last = ""
        while rows := self._run(query, last):
            yield from rows
            last = rows[-1][0]

    def _holds_nothing(self) -> bool:
        kept = "SELECT 1 FROM notes WHERE kind NOT IN ('run', 'try', 'harness', 'errors', 'code')"
        return not self.count() and not self._run(kept)

    def _readable(self, note: dict[str, Any]) -> dict[str, Any]:
        if note["format"] > NOTE_FORMAT:
            raise InputError(
                f"{self._path}: this run has a note of format {note['format']}, and this envrig reads {NOTE_FORMAT}. "
                "Upgrade envrig."
            )
        return note

    def _run(self, query: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._db.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            _stop_if_full(self._path)
            raise RunStopped(f"{self._path}: {error}. What was written before is kept.") from None


def run_folder(path: Path) -> Path:
    """A run may be named by its folder or by the store in it."""
    return path.parent if path.name == FILE_NAME else path


def differences(was: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """One line for each setting that differs."""
    lines = []
    for name in dict.fromkeys([*was, *now]):
        old, new = was.get(name), now.get(name)
        if old == new:
            continue
        if isinstance(old, list) and isinstance(new, list) and max(len(old), len(new)) > 2:
            odd = [item for item in old + new if item not in old or item not in new]
            lines.append(f"{name}: was {len(old)}, now {len(new)}; " + (f"{odd[0]} differs" if odd else "reordered"))
        else:
            lines.append(f"{name}: was {json.dumps(old)}, now {json.dumps(new)}")
    return lines


def _stop_if_full(path: Path | str) -> None:
    """SQLite says only "disk I/O error" when it is its shared-memory file that finds no room."""
    with suppress(OSError):
        if isinstance(path, Path) and shutil.disk_usage(path.parent).free < _LEAST_ROOM:
            raise RunStopped(_FULL.format(path)) from None


def _lock(folder: Path) -> Any:
    from filelock import FileLock, Timeout

    lock = FileLock(folder / "run.lock", blocking=False, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise RunStopped(
            f"{folder} is in use by another process. Wait for it, or choose another {arg('out')}."
        ) from None
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise RunStopped(_FULL.format(folder)) from None
        raise InputError(f"{arg('out', folder)}: cannot write there ({error.strerror}).") from None
    return lock
