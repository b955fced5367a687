"""Finds task folders, reads them with Harbor's own parser, and says why one cannot be run."""

import codecs
import hashlib
import os
import re
import sys
import tomllib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from envrig.core.args import env_arg
from envrig.core.errors import InputError

_COMPOSE_FILES = ("docker-compose.yaml", "docker-compose.yml", "compose.yaml", "compose.yml")
_PARTS = ("task.toml", "instruction.md", "environment", "tests", "solution")


@dataclass(frozen=True)
class Task:
    name: str
    folder: Path
    instruction: str
    has_network: bool
    skills_dir: str | None
    solve_script: Path | None

    @cached_property
    def digest(self) -> str:
        return _digest([self.folder])

    @cached_property
    def solution_command(self) -> str | None:
        """The command that makes a container upload `solution/` and run it, as Harbor's oracle does.

        It holds the text of solve.sh, so that contracts see what the solution does. A digest of the whole task comes
        first, so that an agent cannot guess it, even where solve.sh only starts another file.
        """
        if self.solve_script is None:
            return None
        return f"# {self.digest}\n{self.solve_script.read_text(encoding='utf-8', errors='replace')}"


def task_folders(root: Path) -> dict[str, Path]:
    """The folder itself if it is a task, or else the tasks one or two levels below it, by their relative paths."""
    if not root.is_dir():
        raise InputError(f"{root}: is not a folder. Give a Harbor task's folder, or a folder of them.")
    if (root / "task.toml").is_file():
        return {root.resolve().name: root.resolve()}
    folders = {file.parent for pattern in ("*/task.toml", "*/*/task.toml") for file in root.glob(pattern)}
    found = {f.relative_to(root).as_posix(): f.resolve() for f in sorted(folders) if f.parent not in folders}
    if not found:
        raise InputError(f"{root}: holds no Harbor task. There is no task.toml in it, or up to two levels below.")
    return found


def digest_of(where: str) -> str:
    """A digest of every task's files, so that a run is not resumed on changed tasks."""
    return _digest(task_folders(Path(where).expanduser()).values())[:12]


def read_task(name: str, folder: Path, pass_env: Collection[str]) -> Task | str:
    """The task, or why it cannot be run."""
    from harbor.models.task.task import Task as HarborTask

    try:
        task = HarborTask(folder)
    except ValidationError as error:
        first = error.errors()[0]
        return f"task.toml, {'.'.join(map(str, first['loc'])) or 'top level'}: {first['msg']}"
    except tomllib.TOMLDecodeError as error:
        has_mark = (folder / "task.toml").read_bytes().startswith(codecs.BOM_UTF8)
        return f"task.toml: {'Harbor cannot read its byte order mark. Save it without' if has_mark else error}"
    except (OSError, ValueError, RuntimeError) as error:
        return f"Harbor cannot read it ({type(error).__name__}: {str(error).rstrip('.')})"
    if reason := next(_unsupported(task), None) or next(_variable_faults(task.config, pass_env), None):
        return reason
    environment, script = task.config.environment, task.paths.solve_path
    instruction = task.instruction.lstrip("\ufeff").strip()
    has_network = environment.network_mode != "no-network"
    return Task(name, folder, instruction, has_network, environment.skills_dir, script if script.is_file() else None)


def _unsupported(task: Any) -> Iterator[str]:
    from harbor.models.task.verifier_mode import resolve_task_verifier_mode

    config, environment = task.config, task.config.environment
    compose = next((name for name in _COMPOSE_FILES if (task.paths.environment_dir / name).exists()), None)
    phases = [phase.explicit_phase_policy() for phase in (config.agent, config.verifier)]
    needs = {
        f"compose (environment/{compose})": compose,
        "several steps ([[steps]])": config.steps,
        "MCP servers (mcp_servers)": environment.mcp_servers,
        "a separate container for its tests (environment_mode)": resolve_task_verifier_mode(config) != "shared",
        "an agent that starts from a trajectory (trajectory.json)": (task.task_dir / "trajectory.json").exists(),
        "Windows (os)": environment.os != "linux",
        "another network for the agent or the tests (network_mode)": any(
            policy not in (None, environment.resolve_baseline()) for policy in phases
        ),
    }
    yield from (f"it needs {what}, which envrig does not run" for what, needed in needs.items() if needed)
    if not environment.docker_image and not (task.paths.environment_dir / "Dockerfile").is_file():
        yield "it has neither environment/Dockerfile nor a docker_image in task.toml"
    for script in "tests/test.sh", "solution/solve.sh":
        file = task.task_dir / script
        # On Windows, Harbor converts them.
        if sys.platform != "win32" and file.is_file() and file.read_bytes().partition(b"\n")[0].endswith(b"\r"):
            yield f"{script} has Windows line endings, so the container cannot start it. Convert them to LF"


def _variable_faults(config: Any, pass_env: Collection[str]) -> Iterator[str]:
    """Harbor fills `${NAME}` from this machine's variables, which would hand a key to a downloaded task."""
    for section in config.environment, config.verifier, config.solution:
        for name, has_default in re.findall(r"\$\{([^}:]+)(:-)?", "\n".join(section.env.values())):
            if name in os.environ and name not in pass_env:
                yield f"task.toml reads your variable {name}. If you trust it, add {env_arg('pass_env', name)}"
            elif name not in os.environ and not has_default:
                yield f"task.toml reads the variable {name}, which is not set"


def _digest(folders: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for folder in folders:
        for part in _PARTS:
            for file in sorted([folder / part, *(folder / part).rglob("*")]):
                if file.is_file() and "__pycache__" not in file.parts:
                    with file.open("rb") as content:
                        digest.update(os.fsencode(file.relative_to(folder).as_posix()))
                        digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()
