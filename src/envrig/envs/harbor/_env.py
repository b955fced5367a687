"""The environment: a shell in a task's container, and the verdict of the task's own tests."""

import json
import logging
from collections.abc import Mapping, Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from envrig.core.args import arg, env_arg
from envrig.core.errors import EpisodeError, InputError
from envrig.core.types import Action, Observation, Verdict
from envrig.envs._cached_shell import CachedShell
from envrig.envs._splits import divided
from envrig.envs.harbor._commands import MAX_COMMAND_BYTES
from envrig.envs.harbor._container import Client, Container
from envrig.envs.harbor._messages import ContainerConfig
from envrig.envs.harbor._tasks import Task, read_task, task_folders
from envrig.envs.harbor._verdicts import TaskCheck, check_task, verdict_of
from envrig.envs.typed_tools import ToolEnv, tool

_TRAIN_SHARE = 0.5
_MOST_NAMED = 20


class Harbor(ToolEnv):
    """`where` is a Harbor task's folder, or a folder of them."""

    max_steps = 100
    secret_solution = True
    local_options = ("where", "engine", "engine_options", "network", "pass_env", "check_tasks")
    _self_timed = ("reset", "step", "evaluate", "_end_lease")
    about = (
        "The agent does a task in a Linux container. bash runs a command there; files and background processes last "
        "between commands, and the shell's folder and variables do not. submit ends the episode, which is won if "
        "hidden tests then pass. They run even without a submit, unless the state's needs_submit is true. The tests "
        "and the solution are secret. Agents go wrong by overlooking part of the request, by ignoring a command that "
        "failed, and by submitting without checking their work."
    )

    def __init__(
        self,
        where: str | PathLike[str] | None = None,
        engine: str = "auto",
        engine_options: Mapping[str, Any] | None = None,
        network: bool = True,
        pass_env: str = "",
        reward: str | None = None,
        check_tasks: bool = True,
        needs_submit: bool = False,
        deterministic: bool = False,
        command_seconds: int = 300,
    ) -> None:
        if where is None:
            raise InputError(f"Write {arg('env', 'harbor:DIR')}, with a Harbor task's folder or a folder of them.")
        _require(bool, "true or false", network=network, check_tasks=check_tasks)
        _require(bool, "true or false", needs_submit=needs_submit, deterministic=deterministic)
        _require(str, "a name", engine=engine, reward=reward or "")
        _require(str, "names with commas between them", pass_env=pass_env)
        _require(Mapping, "a JSON object", engine_options={} if engine_options is None else engine_options)
        if type(command_seconds) is not int or not 1 <= command_seconds <= 1e6:
            raise InputError(f"{env_arg('command_seconds', command_seconds)}: give a whole number from 1 to 1000000.")
        self._engine, self._engine_options = _known_engine(engine), json.dumps(dict(engine_options or {}))
        self._network, self._reward, self._check_tasks = network, reward, check_tasks
        self._needs_submit, self.deterministic, self._command_seconds = needs_submit, deterministic, command_seconds
        self._root, passed = Path(where).expanduser(), [name.strip() for name in pass_env.split(",")]
        self._tasks = {name: read_task(name, folder, passed) for name, folder in task_folders(self._root).items()}
        self._refusals = _listed({name: why for name, why in self._tasks.items() if isinstance(why, str)})
        self._splits = divided([task.name for task in self._tasks.values() if isinstance(task, Task)], _TRAIN_SHARE)
        if not self._splits:
            raise InputError(f"{self._root} has no task that can be run.{self._refusals}")
        self.splits = tuple(self._splits)
        self.held_out = ("test",) if "test" in self.splits else ()
        self._shell: CachedShell[Container] | None = None
        self._client = Client()

    def tasks(self, split: str) -> list[str]:
        if split not in self._splits:
            raise InputError(f"{self._root} has no split {split!r}. Choose from {', '.join(self.splits)}.")
        if self._refusals:
            _warn_once(f"warning: these tasks of {self._root} are left out.{self._refusals}")
        return list(self._splits[split])

    def reset(self, task: str, seed: int) -> Observation:
        self._end_lease()
        found = self._task = self._find(task)
        config = ContainerConfig(
            found.folder, found.digest, self._engine, self._engine_options, self._network, self._command_seconds
        )
        container = Container(config, found.solution_command, self._client)
        self._shell = CachedShell((config, self._reward), container, self.deterministic)
        self._check = check_task(found, config, container, self._reward) if self._check_tasks else TaskCheck()
        if self._check.flaw:
            raise EpisodeError(
                f"The task {found.name} is flagged: {self._check.flaw}. To play it anyway: "
                f"{env_arg('check_tasks', 'false')}"
            )
        self._verdict = self._check.idle
        self._exit_code: int | None = None
        self._submitted = False
        text = f"You have a shell in a Linux container. A command has {self._command_seconds} seconds."
        text += "" if self._network and found.has_network else " There is no network."
        text += f" Skills are described in {found.skills_dir}/*/SKILL.md." if found.skills_dir else ""
        return Observation(text, goal=found.instruction)

    @tool
    def bash(self, command: str) -> str | Observation:
        """Run a command in the container. Files and background processes last; the shell's state does not."""
        assert self._shell
        if command != self._task.solution_command and len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
            return Observation(f"A command holds at most {MAX_COMMAND_BYTES} bytes. Send it in parts.", refused=True)
        self._verdict = None
        result = self._shell.run(command)
        self._exit_code = result.exit_code
        return str(result)

    @tool(role="finish")
    def submit(self) -> Observation:
        """Hand in your work and end the task."""
        self._submitted = True
        return Observation("Submitted.", done=True)

    def evaluate(self) -> Verdict:
        if (shell := self._shell) is None or (self._needs_submit and not self._submitted):
            return Verdict(False, 0.0)
        self._verdict = self._verdict or shell.verdict(lambda: self._judge(shell))
        return self._verdict

    def state(self) -> dict[str, Any]:
        return {
            "commands": len(self._shell.commands) if self._shell else 0,
            "exit_code": self._exit_code,
            "submitted": self._submitted,
            "needs_submit": self._needs_submit,
        }

    def solution(self) -> list[Action] | None:
        if self._shell is None or self._submitted or (command := self._task.solution_command) is None:
            return None
        return [*([] if command in self._shell.commands else [Action("bash", {"command": command})]), Action("submit")]

    def close(self) -> None:
        self._end_lease()
        self._client.close()

    def _end_lease(self) -> None:
        if self._shell:
            self._shell.discard_workspace()

    def _vet(self, tasks: Sequence[str]) -> None:
        for task in tasks:
            self._find(task)

    def _judge(self, shell: CachedShell[Container]) -> Verdict:
        try:
            verdict = verdict_of(shell.up_to_date().test(), self._reward)
        finally:
            shell.discard_workspace()  # it now holds the tests
        if isinstance(verdict, str):
            raise EpisodeError(f"The task {self._task.name} gave no verdict: {verdict}.")
        return verdict

    def _find(self, name: str) -> Task:
        if (task := self._tasks.get(name.strip())) is None:
            raise InputError(f"{self._root} has no task {name!r:.80}. One is {self._splits['all'][0]}.")
        if isinstance(task, str):
            raise InputError(f"The task {name} of {self._root} cannot be run: {task}.")
        return task


def _require(kind: type, wanted: str, **options: object) -> None:
    for name, value in options.items():
        if not isinstance(value, kind):
            raise InputError(f"{env_arg(name, value)}: give {wanted}.")


def _known_engine(name: str) -> str:
    try:
        from harbor.models.environment_type import EnvironmentType
    except ImportError:
        raise InputError(
            "harbor needs its extra, and Python 3.12 or later. Run: pip install 'envrig[harbor]'"
        ) from None
    known = ["auto", *(engine.value for engine in EnvironmentType)]
    if name.lower() not in known:
        raise InputError(f"{env_arg('engine', name)}: choose from {', '.join(known)}.")
    return name.lower()


def _listed(refusals: Mapping[str, str]) -> str:
    lines = [f"\n  {name}: {why}." for name, why in refusals.items()]
    more = len(lines) - _MOST_NAMED
    return "".join(lines[:_MOST_NAMED]) + (f"\n  and {more} more." if more > 0 else "")


@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning("%s", message)
