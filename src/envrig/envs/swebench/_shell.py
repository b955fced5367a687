"""The agent's shell. Commands that this process has already run, in the same order, get the answers they had."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

from envrig.envs.swebench._git import CHANGES, WRITE_CHANGES
from envrig.envs.swebench._testbed import Testbed
from envrig.sandbox.workspace import Result

T = TypeVar("T")
_MOST_ANSWERS = 4096
_PATCH_BYTES = 8 << 20
_answers: OrderedDict[tuple[Testbed, bytes], Any] = OrderedDict()
_lock = threading.Lock()


class AgentShell:
    """A shell's output shows the clock, so only memory makes a replay exact. It also makes it free."""

    def __init__(self, testbed: Testbed, remembers: bool) -> None:
        self._testbed, self._remembers = testbed, remembers
        self._workspace = testbed.workspace(for_agent=True)
        self.commands: list[str] = []
        self._done = 0
        """How many of the commands the workspace has really run."""
        self._history = hashlib.sha256()

    def run(self, command: str) -> Result:
        self._history.update(repr(command).encode())
        result = self._recalled(b"output", lambda: self._run(command))
        self.commands.append(command)
        return result

    def judged(self, judge: Callable[[bytes], bool]) -> bool:
        """What `judge` says of the patch that the commands so far have made."""
        return self._recalled(b"verdict", lambda: judge(self._patch() if self.commands else b""))

    def reset(self) -> None:
        self._workspace.reset()
        self.commands, self._done, self._history = [], 0, hashlib.sha256()

    def _run(self, command: str) -> Result:
        self._catch_up()
        self._done += 1
        return self._workspace.run(command)

    def _patch(self) -> bytes:
        """Empty also where the agent has wrecked the repository, or has changed more than any fix would."""
        self._catch_up()
        if self._workspace.run(WRITE_CHANGES, seconds=120).exit_code:
            return b""
        return self._workspace.read(CHANGES, _PATCH_BYTES) or b""

    def _catch_up(self) -> None:
        for command in self.commands[self._done :]:
            self._workspace.run(command)
            self._done += 1

    def _recalled(self, question: bytes, find: Callable[[], T]) -> T:
        key = self._testbed, question + self._history.digest()
        with _lock:
            if self._remembers and key in _answers:
                _answers.move_to_end(key)
                known: T = _answers[key]
                return known
        answer = find()
        with _lock:
            _answers.setdefault(key, answer)
            if len(_answers) > _MOST_ANSWERS:
                _answers.popitem(last=False)
        return answer
