"""Gives each episode a server in its starting state, which no other episode can reach meanwhile."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from envrig.core.errors import EpisodeError
from envrig.envs.mcp._file import EPISODE_DIR, FILE_DIR, McpFile
from envrig.envs.mcp._processes import Finished, run_shell
from envrig.envs.mcp._server import Server, Target
from envrig.envs.mcp._tools import SHOWN_DIR, with_shown_path
from envrig.system.yaml_text import Place

_WAIT_SECONDS = 500
"""For the lock. It is below the default time-out of an environment's calls, so that the error names the cause."""
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_CANNOT_RUN, _LAST_ORDINARY_CODE = (126, 127), 128  # git fails with 128, and a shell reports a signal as 128 + N


class ServerState:
    """One instance's folder and server. If the file has `reset`, the state is elsewhere too, and a lock guards it."""

    def __init__(self, file: McpFile) -> None:
        self._file, self._settings = file, file.settings
        self._temporary = tempfile.TemporaryDirectory(prefix="envrig-mcp-", ignore_cleanup_errors=True)
        self.folder = Path(self._temporary.name).resolve() / Path(SHOWN_DIR).name
        self._cwd = file.directory if self._settings.url else self.folder
        self._variables = {name: self._expanded(value) for name, value in self._settings.env.items()}
        self._variables |= {EPISODE_DIR: str(self.folder), FILE_DIR: str(file.directory)}
        self._of_task: dict[str, str] = {}
        self._lock = FileLock(self._lock_path(), thread_local=False) if self._settings.reset else None
        self._server: Server | None = None

    def begin(self, number: int, seed: int) -> Server:
        """Bring about the starting state of the task with that number, and return its server."""
        settings, task = self._settings, self._settings.tasks[number]
        self._of_task = {"ENVRIG_TASK": task.id, "ENVRIG_SEED": str(seed)}
        if not settings.keep_server:
            self.stop_server()
        self._take_lock()
        self._refill_folder()
        for place, scripts, cwd in (
            (("reset",), settings.reset, self._file.directory),
            (("setup",), settings.setup, self._cwd),
            (("tasks", number, "setup"), task.setup, self._cwd),
        ):
            for n, script in enumerate(scripts):
                if (finished := self._run(script, cwd)).code != 0:
                    raise EpisodeError(self._described((*place, n), finished))
        try:
            self._server = self._server or Server(self._target(), settings.timeout)
        except EpisodeError as error:
            message = f"{self._file.where('url' if settings.url else 'command')}: {error}"
            if any(word[:1] != "/" and (self._file.directory / word).is_file() for word in settings.command[1:]):
                message += f"\nIt starts in the episode's folder, so write ${{{FILE_DIR}}}/ before a file of your own."
            raise EpisodeError(message) from None
        return self._server

    def failed_check(self, number: int) -> str | None:
        """Run the task's checks, and describe the first that fails. One that cannot run raises EpisodeError."""
        for n, script in enumerate(self._settings.tasks[number].check):
            if (finished := self._run(script, self._cwd)).code != 0:
                message = self._described(("tasks", number, "check", n), finished)
                if finished.code is None or finished.code in _CANNOT_RUN or finished.code > _LAST_ORDINARY_CODE:
                    raise EpisodeError(message)
                return message
        return None

    def release(self) -> None:
        """Let the next episode have the shared state, if there is any."""
        if self._lock:
            if not self._settings.keep_server:
                self.stop_server()
            self._lock.release(force=True)

    def stop_server(self) -> None:
        server, self._server = self._server, None
        if server:
            server.close()

    def close(self) -> None:
        self.stop_server()
        self.release()
        self._temporary.cleanup()

    def _take_lock(self) -> None:
        try:
            if self._lock and not self._lock.is_locked:
                self._lock.acquire(_WAIT_SECONDS)
        except Timeout:
            raise EpisodeError(f"Other episodes on this machine have used the server for {_WAIT_SECONDS} s.") from None

    def _lock_path(self) -> Path:
        """The same for every file and process of this user that names this server, or else this `reset`."""
        if self._settings.url:
            address = urlsplit(self._expanded(self._settings.url))
            key = repr(("localhost" if address.hostname in _LOOPBACK else address.hostname, address.port))
        else:
            key = repr(self._settings.reset)
        name = hashlib.blake2b(key.encode(), digest_size=8).hexdigest()
        return Path(tempfile.gettempdir(), f"envrig-mcp-{os.getuid()}-{name}.lock")

    def _refill_folder(self) -> None:
        """The folder itself stays, since it is the working directory of a server that is kept."""
        try:
            self.folder.mkdir(exist_ok=True)
            self.folder.chmod(0o700)
            with tempfile.TemporaryDirectory(dir=self.folder.parent) as discarded:  # it deletes read-only files too
                for entry in list(self.folder.iterdir()):
                    if entry.is_dir() and not entry.is_symlink():
                        entry.chmod(0o700)
                    entry.rename(Path(discarded, entry.name))
            if source := self._file.folder:
                shutil.copytree(source, self.folder, symlinks=True, dirs_exist_ok=True)
        except OSError as error:
            raise EpisodeError(
                f"{self._file.where('folder')}: the folder could not be copied: {error!s:.300}"
            ) from None

    def _target(self) -> Target:
        settings = self._settings
        if settings.url:
            headers = {name: self._expanded(value) for name, value in settings.headers.items()}
            return Target(url=self._expanded(settings.url), headers=headers)
        program, *args = (os.path.expanduser(self._expanded(word)) for word in settings.command)  # noqa: PTH111
        program = str(self._file.directory / program) if "/" in program else program
        return Target([program, *args], self._variables, self.folder, self.folder.parent)

    def _expanded(self, text: str) -> str:
        return self._file.expanded(text, self.folder)

    def _run(self, script: str, cwd: Path) -> Finished:
        self.folder.mkdir(exist_ok=True)  # the agent may have deleted it
        return run_shell(script, cwd, self._variables | self._of_task, self.folder.parent, self._settings.timeout)

    def _described(self, place: Place, finished: Finished) -> str:
        code, output = finished
        ending = f"ran past the `timeout` of {self._settings.timeout:g} s" if code is None else f"exited with {code}"
        printed = f" It printed:\n{with_shown_path(output, self.folder)}" if output else ""
        return f"{self._file.where(*place)}: `{place[-2]}` {ending}.{printed}"
