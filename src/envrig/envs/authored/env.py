"""Authored files as an ordinary environment, whose tasks are seeds."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from envrig.core.env import Env
from envrig.core.errors import EpisodeError, InputError
from envrig.core.types import Action, Observation, Verdict
from envrig.envs.authored.faults import ProgramError
from envrig.envs.authored.menu import Menu
from envrig.envs.authored.program import SUBMIT, Program
from envrig.envs.authored.solving import solve
from envrig.envs.authored.world import Call, Snapshot, World

SPLITS = {"train": range(32), "held_out": range(32, 48)}
_OPENING = "Reach the goal with the tools, then call submit."
_TASK = re.compile(r"(?:(.+)/)?([0-9]{1,18})")


class _Task:
    """What every episode of a seed shares."""

    def __init__(self, program: Program, seed: int) -> None:
        self.program, self.seed = program, seed
        with World(program, seed) as world:
            self.start = world.snapshot()

    @cached_property
    def reference(self) -> tuple[Call, ...]:
        with World(self.program, self.seed, self.start) as world:
            return solve(self.program, world.call).calls

    @cached_property
    def menu(self) -> Menu:
        return Menu(self.program, self.reference)


_task = lru_cache(maxsize=256)(_Task)


@dataclass(frozen=True, slots=True)
class _Episode:
    program: Program
    seed: int
    calls: tuple[Call, ...] = ()
    submitted: bool = False


class Authored(Env):
    """With one program a task is a seed, "7"; with a list it is "NAME/7". The task alone decides the world."""

    about = (
        "A small simulated system (a SQL database, a command line or a service) that is worked through its tools, "
        "which answer in text. Hidden tests judge it when the agent calls submit or runs out of steps. The state has "
        "`calls` (how often each tool was called) and `submitted`."
    )
    splits = tuple(SPLITS)
    held_out = ("held_out",)
    runs_in = "inline"
    tools_by_task = True

    def __init__(self, programs: Program | Sequence[Program], *, hint: bool = False, choices: bool = False) -> None:
        for name, value in ("hint", hint), ("choices", choices):
            if value not in (True, False):
                raise InputError(f"authored: the option {name} is true or false, not {value!r:.40}.")
        self._named = not isinstance(programs, Program)
        self._programs = {p.name: p for p in ([programs] if isinstance(programs, Program) else programs)}
        self._hint, self._choices = hint, choices
        self._world: World | None = None
        self._snapshot: Snapshot | None = None
        """The world as it stands, if it has been taken since the last step. At least one of the two is set."""
        self._current: _Episode | None = None
        self._end_lease()

    def tasks(self, split: str) -> list[str]:
        if split not in SPLITS:
            raise InputError(f"authored has no split {split!r}. Choose from {', '.join(SPLITS)}.")
        # Seed by seed, so that --limit takes from every file.
        return [f"{name}/{seed}" if self._named else str(seed) for seed in SPLITS[split] for name in self._programs]

    def reset(self, task: str, seed: int) -> Observation:
        program, number = self._found(task)
        self.close()
        self._declare(program)
        self._current = _Episode(program, number)
        try:
            self._snapshot = _task(program, number).start
        except ProgramError as error:
            raise self._redacted("its setup", error) from None
        hint = f"\nHint: {program.hint}" if self._hint and program.hint else ""
        return Observation(_OPENING, self._menu(), goal=program.goal + hint)

    def step(self, action: Action) -> Observation:
        episode = self._episode
        if episode.submitted or action.tool == SUBMIT.tool:
            self._current = replace(episode, submitted=True)
            return Observation("Submitted.", done=True)
        world = self._world = self._world or World(episode.program, episode.seed, self._snapshot)
        self._snapshot = None
        try:
            call = world.call(action)
        except ProgramError as error:
            raise self._redacted(f"its tool {action.tool}", error) from None
        self._current = replace(episode, calls=(*episode.calls, call))
        return Observation("Done." if call.is_json and call.text == "null" else call.text, self._menu())

    def evaluate(self) -> Verdict:
        try:
            won = self._wins(())
        except ProgramError as error:
            raise self._redacted("a test", error) from None
        return Verdict(won, float(won))

    def state(self) -> dict[str, Any]:
        # The file's own state holds the tests' expected values among the rest, and nothing tells them apart.
        calls = Counter(call.action.tool for call in self._episode.calls)
        return {"calls": dict(calls), "submitted": self._episode.submitted}

    def solution(self) -> list[Action] | None:
        episode = self._episode
        done = [call.action for call in episode.calls]
        try:
            if self._wins(()):
                return [] if episode.submitted else [SUBMIT]
            if episode.submitted:
                return None
            planned = [call.action for call in _task(episode.program, episode.seed).reference]
            if planned[: len(done)] == done and self._wins(rest := planned[len(done) :]):
                return [*rest, SUBMIT] if len(planned) < episode.program.max_steps else rest
            with World(episode.program, episode.seed, self._current_snapshot()) as copy:
                afresh = solve(episode.program, copy.call).actions
            left = [action for action in planned if action not in done]
            return next(([*plan, SUBMIT] for plan in sorted([afresh, left], key=len) if self._wins(plan)), None)
        except ProgramError:
            return None

    def snapshot(self) -> object:
        return self._episode, self._current_snapshot()

    def restore(self, snapshot: Any) -> None:
        self.close()
        self._current, self._snapshot = snapshot
        self._declare(self._episode.program)

    def close(self) -> None:
        if self._world:
            self._world.close()
        self._world = self._snapshot = self._current = None

    @property
    def _episode(self) -> _Episode:
        if self._current is None:
            raise EpisodeError("The environment has no episode in progress: call reset() first.")
        return self._current

    def _end_lease(self) -> None:
        """Between episodes `max_steps` is an upper bound, which those who plan a budget of steps rely on."""
        self.tools = next(iter(self._programs.values())).tools
        self.max_steps = max(program.max_steps for program in self._programs.values())

    def _declare(self, program: Program) -> None:
        self.tools, self.max_steps = program.tools, program.max_steps

    def _found(self, task: str) -> tuple[Program, int]:
        if found := _TASK.fullmatch(task):
            name = found[1] or (next(iter(self._programs)) if len(self._programs) == 1 else "")
            if name in self._programs:
                return self._programs[name], int(found[2])
        form = f"NAME/SEED, with a NAME from {', '.join(self._programs):.400}" if self._named else "a seed"
        raise InputError(f"authored has no task {task!r:.80}. A task is {form}, such as {self.tasks('train')[0]}.")

    def _current_snapshot(self) -> Snapshot:
        if self._snapshot is None:
            if self._world is None:
                raise EpisodeError("The episode's setup failed.")
            self._snapshot = self._world.snapshot()
        return self._snapshot

    def _wins(self, actions: Sequence[Action]) -> bool:
        """Judged on a copy, since tests may change what they look at."""
        with World(self._episode.program, self._episode.seed, self._current_snapshot()) as copy:
            for action in actions:
                copy.call(action)
            return not copy.judge()

    def _menu(self) -> list[Action] | None:
        episode = self._episode
        try:
            return _task(episode.program, episode.seed).menu.after(episode.calls) if self._choices else None
        except ProgramError as error:
            raise self._redacted("its solution", error) from None

    def _redacted(self, part: str, error: ProgramError) -> EpisodeError:
        """Servers and trainers may pass an error on to the agent, so this one quotes neither code nor state."""
        episode, raised = self._episode, re.match(r"[\w.]*Error\b", error.raised)
        return EpisodeError(
            f"The authored environment {episode.program.name} broke on seed {episode.seed}: {part} "
            f"{f'raised {raised[0]}' if raised else 'failed'}{f' at line {error.number}' if error.number else ''}."
        )
