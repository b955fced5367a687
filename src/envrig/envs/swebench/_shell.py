"""The agent's shell. A sequence of commands that this process has run before gets its cached output."""

import hashlib
import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

from envrig.core.errors import EpisodeError
from envrig.envs.swebench._git import CHANGES, WRITE_CHANGES
from envrig.envs.swebench._testbed import Testbed
from envrig.sandbox.workspace import Result

T = TypeVar("T")
_MOST_ANSWERS = 4096
_PATCH_BYTES = 8 << 20
_answers: OrderedDict[tuple[Testbed, bytes], Any] = OrderedDict()
_lock = threading.Lock()


class AgentShell:
    """Output may contain the time of day, so only a cache makes a replay exact. The cache also makes it free."""

    def __init__(self, testbed: Testbed, remembers: bool) -> None:
        self._testbed, self._remembers = testbed, remembers
        self._workspace = testbed.workspace(for_agent=True)
        self.commands: list[str] = []
        self._done = 0
        """How many of the commands the workspace has really run."""
        self._history = hashlib.sha256()

    def run(self, command: str) -> Result:
        self._history.update(repr(command).encode())
        result = self._cached(b"output", lambda: self._run(command))
        self.commands.append(command)
        return result

    def judged(self, judge: Callable[[bytes], bool]) -> bool:
        """What `judge` says of the patch that the commands so far have made."""
        return self._cached(b"verdict", lambda: judge(self._patch() if self.commands else b""))

    def reset(self) -> None:
        self._workspace.reset()
        self.commands, self._done, self._history = [], 0, hashlib.sha256()

    def _run(self, command: str) -> Result:
        self._catch_up()
        self._done += 1
        result = self._workspace.run(command)
        if result.stopped == "broken":  # possibly transient, so neither this output nor what follows is cached
            self._history.update(secrets.token_bytes())
        return result

    def _patch(self) -> bytes:
        """The agent's patch. It is empty if the repository is broken, or the changes are too large for a fix."""
        self._catch_up()
        written = self._workspace.run(WRITE_CHANGES, seconds=120)
        if written.stopped in ("broken", "time"):  # none of the agent's processes is still running
            raise EpisodeError("The workspace died or hung before the agent's changes could be read.")
        return b"" if written.exit_code else self._workspace.read(CHANGES, _PATCH_BYTES) or b""

    def _catch_up(self) -> None:
        for command in self.commands[self._done :]:
            if self._workspace.run(command).stopped == "broken":
                raise EpisodeError("The workspace died while it caught up with the agent's commands.")
            self._done += 1

    def _key(self, question: bytes) -> tuple[Testbed, bytes]:
        return self._testbed, question + self._history.digest()

    def _cached(self, question: bytes, find: Callable[[], T]) -> T:
        with _lock:
            if self._remembers and (key := self._key(question)) in _answers:
                _answers.move_to_end(key)
                known: T = _answers[key]
                return known
        answer = find()
        with _lock:
            _answers.setdefault(self._key(question), answer)
            if len(_answers) > _MOST_ANSWERS:
                _answers.popitem(last=False)
        return answer
