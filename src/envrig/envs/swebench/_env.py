"""The environment: a shell in the repository, and a verdict on the changes made there."""

import logging
from functools import cache
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from envrig.core.args import arg, env_arg
from envrig.core.errors import InputError
from envrig.core.types import Action, Observation, Verdict
from envrig.envs._splits import divided
from envrig.envs.swebench._git import apply_published
from envrig.envs.swebench._grader import require_gradable, resolves
from envrig.envs.swebench._rows import GET_ROWS, read_data
from envrig.envs.swebench._shell import AgentShell
from envrig.envs.swebench._testbed import TESTBED, Testbed
from envrig.envs.typed_tools import ToolEnv, tool
from envrig.sandbox.workspace import Limits

_TRAIN_SHARE = 0.2  # as 100 of Lite are to the 407 that EnvHarness holds out
_GOAL = f"""\
Resolve this issue by changing the source code in {TESTBED}, then call submit. Hidden tests judge the result; your \
changes to tests and their settings are left out.

"""


class SweBench(ToolEnv):
    """`where` holds rows, or recipes with their rows beside them. `train` holds other rows to train on."""

    max_steps = 250
    secret_solution = True
    _self_timed = ("evaluate",)
    local_options = ("recipes", "train", "images", "engine", "test_seconds", "memory_mb")
    about = (
        f"The agent fixes a reported issue in a Python repository at {TESTBED}. bash runs a command there, with no "
        "network; files last between commands, and the shell's folder and variables do not. submit ends the episode, "
        "which is won if hidden tests pass on the changed files. They are judged even without a submit, unless the "
        "state's needs_submit is true. The fix and the hidden tests are secret. Agents go wrong by editing before they "
        "have reproduced the fault, by breaking what worked, and by submitting without running the tests."
    )

    def __init__(
        self,
        where: str | PathLike[str] | None = None,
        recipes: str | PathLike[str] | None = None,
        train: str | PathLike[str] | None = None,
        images: bool = False,
        engine: str = "auto",
        needs_submit: bool = False,
        deterministic: bool = True,
        command_seconds: float = 120,
        test_seconds: float = 1800,
        memory_mb: int = 4096,
    ) -> None:
        if where is None:
            raise InputError(f"Write {arg('env', 'swebench:FILE')}. {GET_ROWS}")
        if not all(map(find_spec, ("swebench", "unidiff", "pyarrow", "requests", "pip"))):
            raise InputError("swebench needs its extra. Run: pip install 'envrig[swebench]'")
        for name, flag in {"images": images, "needs_submit": needs_submit, "deterministic": deterministic}.items():
            if not isinstance(flag, bool):
                raise InputError(f"{env_arg(name, flag)}: give true or false.")
        limits = {"command_seconds": command_seconds, "test_seconds": test_seconds, "memory_mb": memory_mb}
        for name, limit in limits.items():
            if type(limit) not in (int, float) or not 1 <= limit <= 1e6:
                raise InputError(f"{env_arg(name, limit)}: give a number from 1 to 1000000.")
        self._files = tuple(Path(str(path)).expanduser() for path in (where, train) if path is not None)
        sets = [read_data(file, Path(str(recipes)).expanduser() if recipes else None) for file in self._files]
        self._rows = {key: row for data in reversed(sets) for key, row in data.rows.items()}
        self._private = tuple(path for data in sets for file in data.files for path in (file, file.parent))
        self._recipes = {} if images else {key: recipe for data in sets for key, recipe in data.recipes.items()}
        own, *others = ([key for key in data.rows if images or key in (data.recipes or data.rows)] for data in sets)
        self._listed = len({key for keys in (own, *others) for key in keys})
        self._splits = divided(own, _TRAIN_SHARE)
        for trained in others:
            parts = {"all": own, "train": trained, "test": [key for key in own if key not in trained]}
            self._splits = {name: tasks for name, tasks in parts.items() if tasks}
        self.splits = tuple(self._splits)
        self.held_out = ("test",) if "test" in self.splits else ()
        self.deterministic, self._needs_submit, self._engine = deterministic, needs_submit, engine
        self._limits, self._test_seconds = Limits(command_seconds, int(memory_mb)), test_seconds
        self._testbed: Testbed | None = None

    def tasks(self, split: str) -> list[str]:
        if split not in self._splits:
            raise InputError(f"{self._files[0]} has no split {split!r}. Choose from {', '.join(self.splits)}.")
        if self._listed < len(self._rows):
            _warn_of_left_out(len(self._rows) - self._listed, len(self._rows))
        return list(self._splits[split])

    def reset(self, task: str, seed: int) -> Observation:
        if (row := self._rows.get(task.strip())) is None:
            raise InputError(f"{self._files[0]} has no instance {task!r:.80}. One is {next(iter(self._rows))}.")
        self.close()
        recipe = self._recipes.get(row.instance_id)
        testbed = Testbed(row, recipe, self._engine, self._limits, self._test_seconds, self._private)
        if testbed != self._testbed:
            require_gradable(testbed)
            self._shell, self._testbed = AgentShell(testbed, self.deterministic), testbed
        self._exit_code: int | None = None
        self._submitted = False
        return Observation(
            f"{TESTBED} holds {row.repo}, ready to run. There is no network, and a command has "
            f"{self._limits.seconds:g} seconds. Run tests with: {testbed.runner()} TESTS",
            goal=_GOAL + row.problem_statement.strip(),
        )

    @tool
    def bash(self, command: str) -> str:
        """Run a command in the repository's folder. Files last; the shell's state and background processes do not."""
        result = self._shell.run(command)
        self._exit_code = result.exit_code
        return str(result)

    @tool
    def submit(self) -> Observation:
        """Hand in your changes and end the task."""
        self._submitted = True
        return Observation("Submitted.", done=True)

    def evaluate(self) -> Verdict:
        testbed = self._testbed
        if testbed is None or (self._needs_submit and not self._submitted):
            return Verdict(False, 0.0)
        resolved = self._shell.judged(lambda patch: resolves(testbed, patch))
        return Verdict(resolved, float(resolved))

    def state(self) -> dict[str, Any]:
        return {
            "commands": len(self._shell.commands),
            "exit_code": self._exit_code,
            "submitted": self._submitted,
            "needs_submit": self._needs_submit,
        }

    def solution(self) -> list[Action] | None:
        """It runs tests as well, so that it passes contracts that ask for them."""
        if self._testbed is None or self._submitted:
            return None
        fix = f"git reset -q --hard base && git clean -fdq && {apply_published(self._testbed.row.patch)}"
        commands, played = [fix, self._testbed.test_command()], self._shell.commands
        done = 2 if played[-2:] == commands else int(played[-1:] == [fix])
        return [*(Action("bash", {"command": command}) for command in commands[done:]), Action("submit")]

    def close(self) -> None:
        if self._testbed:
            self._shell.reset()


@cache
def _warn_of_left_out(left_out: int, rows: int) -> None:
    logging.getLogger(__name__).warning(
        "warning: %d of the %d instances have no recipe, and are left out of the splits. With Docker or Podman, "
        f"{env_arg('images', True)} runs them all in their official images.",
        left_out,
        rows,
    )
