"""A task's container as the environment uses it. The calls go to the process that owns the containers."""

import pickle
import secrets
import threading
import weakref
from contextlib import suppress
from typing import Any

from envrig.core.errors import EnvrigError, EpisodeError
from envrig.envs.harbor._commands import WrappedCommand
from envrig.envs.harbor._messages import CLEANUP_SECONDS, ContainerConfig, TestRun
from envrig.envs.harbor._server import serve
from envrig.sandbox.workspace import Result
from envrig.system.child_process import ChildProcess


class _ServerProcess:
    """The process that owns the containers. It ends when no client refers to it any more, or with envrig."""

    def __init__(self) -> None:
        self.child = ChildProcess(serve, CLEANUP_SECONDS, own_session=True)
        weakref.finalize(self, self.child.close, True)


_running: weakref.WeakSet[_ServerProcess] = weakref.WeakSet()
_lock = threading.Lock()


class Client:
    """One instance's connection to that process, which all instances share. It connects at its first call."""

    def __init__(self) -> None:
        self._server: _ServerProcess | None = None

    def call(self, container: str, method: str, *args: object) -> Any:
        with _lock:
            self._server = next(iter(_running), None) or _ServerProcess()
            _running.add(self._server)
        try:
            answer = pickle.loads(self._server.child.send(pickle.dumps((container, method, args))).result())
        except ConnectionError as error:
            with _lock:
                _running.discard(self._server)
            raise EpisodeError(
                f"The process that runs Harbor ended, with {error}. Remove the container {container}-main-1 by hand."
            ) from None
        if isinstance(answer, EnvrigError):
            raise answer
        return answer

    def close(self) -> None:
        self._server = None


class Container:
    """Starts at its first command. `solution` is the command that stands for the task's own solution."""

    def __init__(self, config: ContainerConfig, solution: str | None, client: Client) -> None:
        self._config, self._solution, self._client = config, solution, client
        self._name: str | None = None

    def run(self, command: str) -> Result:
        if command == self._solution:
            self._call("solve")
            return Result("", 0)
        wrapped = WrappedCommand(command, self._config.command_seconds)
        return wrapped.result(self._call("execute", wrapped.script))

    def test(self) -> TestRun:
        """Upload the tests and run them. They stay in the container, so it must be reset before another command."""
        run: TestRun = self._call("test")
        return run

    def reset(self) -> None:
        name, self._name = self._name, None
        if name:
            with suppress(EpisodeError):  # the episode's result stands, and the process has printed a warning
                self._client.call(name, "stop")

    def _call(self, method: str, *args: object) -> Any:
        if self._name is None:
            self._name = f"envrig-{secrets.token_hex(8)}"
            try:
                self._client.call(self._name, "start", self._config)
            except EnvrigError:
                self.reset()
                raise
        return self._client.call(self._name, method, *args)
