"""The environment: a server's tools, and tasks that the user's commands judge."""

import json
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from weakref import WeakValueDictionary

from envrig.core.env import Env
from envrig.core.errors import EpisodeError, InputError
from envrig.core.types import Action, Observation, Verdict
from envrig.core.wording import did_you_mean
from envrig.envs.mcp._file import read_file
from envrig.envs.mcp._state import ServerState
from envrig.envs.mcp._tools import SHOWN_DIR, Catalog, result_text, with_real_paths, with_shown_path

_CATALOGS: WeakValueDictionary[tuple[Path, str], Catalog] = WeakValueDictionary()
"""Listing the tools costs a start of the server, so the open instances of one file share the result."""
_LISTING = threading.Lock()


class Mcp(Env):
    """`where` is the file. It names commands, so it is no option: a harness file has no way to give it."""

    about = (
        "The tools are those of an MCP server. The agent does the task with them and then stops, or calls the tool "
        "that finishes. A hidden check then judges the server's state alone, and not what the agent said."
    )

    def __init__(self, where: str | PathLike[str] = "", /) -> None:
        self._file = read_file(where)
        settings = self._file.settings
        self._numbers = {task.id: number for number, task in enumerate(settings.tasks)}
        self.splits = tuple(sorted(dict.fromkeys(task.split for task in settings.tasks), key="train".__ne__))
        self.max_steps, self.deterministic = settings.max_steps, settings.deterministic
        self._instances_take_turns = self._one_episode_at_a_time = bool(settings.reset)
        self._state = ServerState(self._file)
        try:
            with _LISTING:
                key = (self._file.directory, self._file.digest)
                self._catalog = _CATALOGS[key] = _CATALOGS.get(key) or self._list_tools()
        except BaseException:
            self._state.close()
            raise
        self.tools, self.instructions = self._catalog.tools, self._catalog.instructions
        self._reads = {tool.name for tool in self.tools if tool.role in ("read", "check")}

    def tasks(self, split: str) -> list[str]:
        if split.lower() not in self.splits:
            raise InputError(f"{self._file.document.path} has no split {split!r}. It has: {', '.join(self.splits)}.")
        return [task.id for task in self._file.settings.tasks if task.split == split.lower()]

    def reset(self, task: str, seed: int) -> Observation:
        self._vet([task])
        self._number = self._numbers[task]
        self._remaining = self._catalog.references.get(task)
        """The reference calls that are still to be made. None if there are none, or the state has left their path."""
        self._called = self._finished = False
        with self._handling_faults():
            self._server = self._state.begin(self._number, seed)
        folder = "" if self._file.settings.url else f" Its working folder is {SHOWN_DIR}."
        return Observation(f"The server is ready.{folder}", goal=self._file.settings.tasks[self._number].goal)

    def step(self, action: Action) -> Observation:
        if action.tool == self._catalog.finish.name:
            self._finished = True
            return Observation("Finished.", done=True)
        if (name := self._catalog.server_names.get(action.tool)) is None:  # the file may have left it out
            return Observation(f"There is no tool {action.tool!r:.80}.", refused=True)
        try:
            json.dumps(action.args, ensure_ascii=False, allow_nan=False).encode()
        except ValueError:
            return Observation("The arguments hold a character or a number that JSON cannot carry.", refused=True)
        folder, self._called = self._state.folder, True
        with self._handling_faults():
            args = action.args if self._file.settings.url else with_real_paths(action.args, folder)
            result = self._server.call(name, args)
        if not result.is_error:
            self._remaining = self._remaining_after(action)
        return Observation(with_shown_path(result_text(result), folder), refused=result.is_error)

    def evaluate(self) -> Verdict:
        with self._handling_faults():
            failure = self._state.failed_check(self._number)
        task = self._file.settings.tasks[self._number].id
        if failure and self._remaining == []:
            warning = f"Task {task} was lost after its reference calls. {self._file.without_secrets(failure)}"
            warnings.warn(warning, stacklevel=1)
        if not failure and not self._called:
            warnings.warn(f"{self._file.where('tasks', self._number)}: doing nothing wins task {task}.", stacklevel=1)
        return Verdict(not failure, float(not failure))

    def solution(self) -> list[Action] | None:
        if self._remaining is None or (self._finished and self._remaining):
            return None
        return [] if self._finished else [*self._remaining, Action(self._catalog.finish.name)]

    def close(self) -> None:
        self._state.close()
        vars(self).pop("_catalog", None)  # the next run lists the tools again, in case the server was edited

    def _end_lease(self) -> None:
        self._state.release()

    def _vet(self, tasks: Sequence[str]) -> None:
        for task in tasks:
            if task not in self._numbers:
                advice = did_you_mean(task, self._numbers) or f" One is {next(iter(self._numbers))}."
                raise InputError(f"{self._file.document.path} has no task {task!r:.80}.{advice}")

    def _list_tools(self) -> Catalog:
        try:
            with self._handling_faults():
                server = self._state.begin(0, 0)
                return Catalog(self._file, server.list_tools(), server.instructions, self._state.folder)
        except EpisodeError as error:
            raise InputError(str(error)) from None
        finally:
            self._state.release()

    def _remaining_after(self, action: Action) -> list[Action] | None:
        """Reads may be added or skipped. After any other departure from the reference, no solution is known."""
        if (remaining := self._remaining) is None:
            return None
        for number, call in enumerate(remaining):
            if call == action:
                return remaining[number + 1 :]
            if call.tool not in self._reads:
                break
        return remaining if action.tool in self._reads else None

    @contextmanager
    def _handling_faults(self) -> Iterator[None]:
        """After a fault, the server is not used again, and the message is made fit to store."""
        try:
            yield
        except EpisodeError as error:
            self._state.stop_server()
            raise EpisodeError(self._file.without_secrets(str(error))) from None
