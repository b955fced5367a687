"""Harbor's Podman backend, made to call `podman exec` itself.

Harbor sends every command through podman-compose, whose start costs about five times as much as the call that it makes.
"""

import asyncio
import subprocess
from typing import Any

from harbor.constants import MAIN_SERVICE_NAME
from harbor.environments.podman import PodmanEnvironment

from envrig.sandbox.workspace._container import UNWRITABLE


def container_name(session: str) -> str:
    """A name of the form by which Harbor finds a container."""
    return f"{session}-{MAIN_SERVICE_NAME}-1"


class DirectPodman(PodmanEnvironment):  # type: ignore[misc]
    """For a session whose name is new, and whose compose file gives the container its `container_name`."""

    @classmethod
    def _detect_daemon_os(cls) -> str:
        return "linux"  # Harbor would block every container's calls at each start, to ask `podman info`

    def _compose_env_vars(self, include_os_env: bool = True) -> dict[str, str]:
        # Otherwise podman-compose runs in the task's own folder, where Podman may write a file.
        variables: dict[str, str] = super()._compose_env_vars(include_os_env)
        return variables | ({"COMPOSE_PROJECT_DIR": UNWRITABLE} if UNWRITABLE else {})

    async def _run_docker_compose_command(
        self,
        command: list[str],
        check: bool = True,
        timeout_sec: int | None = None,
        stdin_data: bytes | None = None,
        on_output: Any = None,
    ) -> Any:
        if command == ["down", "--remove-orphans"]:  # before a start, for an earlier container of this name
            return None
        if command[0] == "cp" and not self.runtime().supports_compose_cp:
            raise RuntimeError("podman-compose has no cp.")  # Harbor then sends a tar stream
        if command[0] != "exec":
            return await super()._run_docker_compose_command(command, check, timeout_sec, stdin_data, on_output)
        options, program = _split(command[1:])
        options += ["--interactive"] if stdin_data else []
        process = await asyncio.create_subprocess_exec(
            *("podman", "exec", *options, container_name(self.session_id), *program),
            cwd=UNWRITABLE,
            stdin=subprocess.PIPE if stdin_data else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        result = await self._collect_buffered_output(process, timeout_sec=timeout_sec, stdin_data=stdin_data)
        if check and result.return_code:
            raise RuntimeError(f"{program[0]} failed in the container: {result.stdout}")
        return result


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """The options and the program of `compose exec`. Every option but -T, for no terminal, takes a value."""
    options, rest = [], iter(words)
    while (word := next(rest)) != MAIN_SERVICE_NAME:
        if word != "-T":
            options += [word, next(rest)]
    return options, list(rest)
