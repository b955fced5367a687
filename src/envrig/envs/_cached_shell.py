"""An agent's shell that can answer from a cache, and bring a fresh workspace up to date by replaying its commands."""

import hashlib
import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakValueDictionary

from envrig.core.errors import EpisodeError
from envrig.sandbox.workspace import Result

_CACHE_SIZE = 4096
_cache: OrderedDict[tuple[Hashable, bytes], Any] = OrderedDict()
_computing: WeakValueDictionary[tuple[Hashable, bytes], threading.Lock] = WeakValueDictionary()
_lock = threading.Lock()


class CommandRunner(Protocol):
    """A workspace or a container. It starts at its first command, and `reset` drops all that was written."""

    def run(self, command: str) -> Result: ...

    def reset(self) -> None: ...


T = TypeVar("T")
W = TypeVar("W", bound=CommandRunner)


class CachedShell(Generic[W]):
    """With `use_cache`, a sequence of commands that this process has run under the same `key` gets the same output.

    Output may contain the time of day, so only a cache makes a replay exact. Cached commands are really run only once
    a new command follows them.
    """

    def __init__(self, key: Hashable, workspace: W, use_cache: bool) -> None:
        self._key, self._workspace, self._use_cache = key, workspace, use_cache
        self.commands: list[str] = []
        self._executed = 0
        """How many of the commands the workspace has really run."""
        self._history = hashlib.sha256()

    def run(self, command: str) -> Result:
        self._history.update(repr(command).encode())
        result = self._cached(b"output", lambda: self._run(command))
        self.commands.append(command)
        return result

    def verdict(self, judge: Callable[[], T]) -> T:
        """What `judge` says of the commands so far. It is cached as their output is."""
        return self._cached(b"verdict", judge)

    def up_to_date(self) -> W:
        """The workspace, once it has really run every command so far."""
        for command in self.commands[self._executed :]:
            if self._workspace.run(command).stopped == "broken":
                raise EpisodeError("The workspace died while it caught up with the agent's commands.")
            self._executed += 1
        return self._workspace

    def discard_workspace(self) -> None:
        """Keep the commands, which a fresh workspace replays if the episode goes on."""
        self._executed = 0
        self._workspace.reset()

    def reset(self) -> None:
        self.commands, self._history = [], hashlib.sha256()
        self.discard_workspace()

    def _run(self, command: str) -> Result:
        result = self.up_to_date().run(command)
        self._executed += 1
        if result.stopped == "broken":  # possibly transient, so neither this output nor what follows is found again
            self._history.update(secrets.token_bytes())
        return result

    def _cache_key(self, kind: bytes) -> tuple[Hashable, bytes]:
        return self._key, kind + self._history.digest()

    def _cached(self, kind: bytes, compute: Callable[[], T]) -> T:
        if not self._use_cache:
            return compute()
        key = self._cache_key(kind)
        with _lock:
            computing = _computing.setdefault(key, threading.Lock())
        with computing:  # so that episodes that run at once get one answer, and pay for it once
            with _lock:
                if key in _cache:
                    _cache.move_to_end(key)
                    known: T = _cache[key]
                    return known
            answer = compute()
            with _lock:
                _cache[self._cache_key(kind)] = answer  # a broken workspace has changed the key
                if len(_cache) > _CACHE_SIZE:
                    _cache.popitem(last=False)
            return answer
