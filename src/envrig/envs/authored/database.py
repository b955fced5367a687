"""An episode's own SQLite database: in memory, bounded and deterministic, whoever writes the query."""

import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from random import Random
from typing import Any, TypeAlias

from envrig.sandbox.interpreter import Refusal

Statement: TypeAlias = tuple[str, Sequence[Any] | dict[str, Any]]

MAX_LENGTH = 20_000
MAX_ROWS = 5_000
_MAX_RESULT = 1_000_000
_MAX_PAGES = 1_000
_TICK = 1_000
_MAX_TICKS = 2_000
_MAX_SECONDS = 0.25
"""Only for statements whose few instructions are each slow; the count of ticks stops the others first."""
_LIMITS = {
    sqlite3.SQLITE_LIMIT_LENGTH: MAX_LENGTH,
    sqlite3.SQLITE_LIMIT_SQL_LENGTH: MAX_LENGTH,
    sqlite3.SQLITE_LIMIT_COLUMN: 100,
    sqlite3.SQLITE_LIMIT_ATTACHED: 0,
    sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH: 200,
    sqlite3.SQLITE_LIMIT_TRIGGER_DEPTH: 20,
    sqlite3.SQLITE_LIMIT_VDBE_OP: 20_000,
}
_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_DENIED = {sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_DETACH, sqlite3.SQLITE_CREATE_VTABLE}
_DENIED_FUNCTIONS = {"load_extension", "fts3_tokenizer"}
_PRAGMAS = {"table_info", "table_xinfo", "table_list", "index_list", "index_info"}
_PRAGMAS |= {"foreign_keys", "foreign_key_list", "foreign_key_check"}
_DATED = {"date": 0, "time": 0, "datetime": 0, "julianday": 0, "unixepoch": 0, "strftime": 1, "timediff": 0}
"""Functions that read the clock, with the place of their time argument."""
_SLOW = ("trim", "ltrim", "rtrim", "replace", "instr", "like", "glob", "printf", "format")
"""Functions that can work long inside one instruction, where the progress handler is never asked."""


class Database:
    """Its snapshot is the `log` of statements that changed it, which also brings back open transactions and draws."""

    def __init__(self, seed: str, now: datetime, log: Sequence[Statement] = ()) -> None:
        self.log: list[Statement] = []
        self._now = now.isoformat(" ", "seconds")
        self._random = Random(seed)
        self._ticks, self._deadline, self._changed = 0, 0.0, False
        self._plain = _connected()
        self._db = self._guarded(_connected())
        for statement in log:
            try:
                self.query(*statement)
            except Refusal:  # as it did the first time
                continue

    def query(self, query: str, params: Sequence[Any] | dict[str, Any] = ()) -> list[tuple[Any, ...]]:
        """The rows of one statement. Whatever is wrong with it raises a `Refusal`."""
        self._ticks, self._deadline, self._changed = 0, time.thread_time() + _MAX_SECONDS, False
        rows, size, cursor = [], 0, self._db.cursor()
        try:
            for row in cursor.execute(query, params):
                rows.append(row)
                size += sum(len(cell) if isinstance(cell, str | bytes) else 8 for cell in row)
                if len(rows) > MAX_ROWS or size > _MAX_RESULT:
                    raise Refusal("the result is too large")
        except (sqlite3.Error, ValueError, TypeError, OverflowError, MemoryError) as error:
            raise Refusal("the query does too much work" if self._over_budget() else f"{error!s:.300}") from None
        finally:
            cursor.close()
            if self._changed:
                self.log.append((query, params))
        return rows

    def tables(self) -> dict[str, list[tuple[Any, ...]]]:
        """The rows of each table that can be read."""
        found = {}
        for (name,) in self.query("select name from sqlite_master where type = 'table' limit 20"):
            with suppress(Refusal):
                found[name] = self.query(f"select * from {quoted_name(name)} limit 500")
        return found

    def schema(self) -> dict[str, tuple[list[str], str]]:
        """The column names and the CREATE statement of each table and view that can be read."""
        found = {}
        for name, created in self.query("select name, sql from sqlite_master where type in ('table', 'view') limit 20"):
            with suppress(Refusal):
                found[name] = [row[1] for row in self.query(f"pragma table_info({quoted_name(name)})")], str(created)
        return found

    def close(self) -> None:
        self._db.close()
        self._plain.close()

    def _guarded(self, db: sqlite3.Connection) -> sqlite3.Connection:
        for schema in "main", "temp":
            db.execute(f"pragma {schema}.max_page_count = {_MAX_PAGES}")
        db.set_authorizer(self._authorize)
        db.set_progress_handler(self._tick, _TICK)
        functions: dict[str, Callable[..., Any]] = {name: partial(self._built_in, name) for name in _SLOW}
        functions |= {name: partial(self._dated, name) for name in _DATED}
        functions |= {f"current_{name}": partial(self._dated, name) for name in ("date", "time")}
        functions["current_timestamp"] = partial(self._dated, "datetime")
        for name, function in functions.items():
            db.create_function(name, -1, function, deterministic=True)
        db.create_function("random", 0, lambda: int.from_bytes(self._draw(8), signed=True))
        db.create_function("randomblob", 1, self._draw)
        return db

    def _authorize(self, action: int, first: str | None, second: str | None, *_: str | None) -> int:
        if (
            action in _DENIED
            or (action == sqlite3.SQLITE_PRAGMA and str(first).lower() not in _PRAGMAS)
            or (action == sqlite3.SQLITE_FUNCTION and str(second).lower() in _DENIED_FUNCTIONS)
        ):
            return sqlite3.SQLITE_DENY
        self._changed |= action not in _READS
        return sqlite3.SQLITE_OK

    def _tick(self) -> bool:
        self._ticks += 1
        return self._over_budget()

    def _over_budget(self) -> bool:
        return self._ticks > _MAX_TICKS or time.thread_time() > self._deadline

    def _draw(self, size: int) -> bytes:
        self._changed = True
        return self._random.randbytes(min(max(1, int(size)), MAX_LENGTH + 1))

    def _dated(self, name: str, *args: object) -> Any:
        words = [arg.strip().lower() if isinstance(arg, str) else None for arg in args]
        fixed = [self._now if word == "now" else arg for arg, word in zip(args, words, strict=True)]
        fixed = [arg for arg, word in zip(fixed, words, strict=True) if word not in ("localtime", "utc")]
        return self._built_in(name, *fixed, *[self._now] * (len(fixed) == _DATED[name]))

    def _built_in(self, name: str, *args: object) -> Any:
        if self._over_budget():
            raise TimeoutError
        return self._plain.execute(f"select {name}({', '.join('?' * len(args))})", args).fetchone()[0]


def quoted_name(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def _connected() -> sqlite3.Connection:
    # Without a cache of statements, the authorizer is called for each one.
    db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False, cached_statements=0)
    for limit, value in _LIMITS.items():
        db.setlimit(limit, value)
    return db
