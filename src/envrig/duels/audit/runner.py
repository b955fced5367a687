"""Plays an authored file for the audit's checks, and keeps count of the work."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import TypeVar

from envrig.core.types import Action
from envrig.envs.authored.faults import ProgramError
from envrig.envs.authored.program import Program
from envrig.envs.authored.solving import Attempt, solve
from envrig.envs.authored.world import Call, Snapshot, World
from envrig.sandbox.interpreter import Interpreter

T = TypeVar("T")

SOFT_LIMIT_SECONDS = 4.0
"""CPU time of the file's own code and queries, scaled to a reference machine, after which each check does its least."""
MAX_SECONDS = 10.0
_CALIBRATION = "sum([len(str(n)) for n in range(20_000)])"
_CALIBRATION_SECONDS = 0.0036
_CHARACTERS_PER_WORK = 500
_BYTES_PER_WORK = 50_000


class TooSlow(Exception):
    """The file's code has used its CPU time."""


class Crashed(Exception):
    """The file's code failed after `calls`; in `action`, or else in setup or the tests."""

    def __init__(self, error: ProgramError, seed: int, calls: Sequence[Call], action: Action | None) -> None:
        self.error, self.seed, self.calls, self.action = error, seed, tuple(calls), action


@dataclass(slots=True)
class Play:
    """An episode that remembers its calls."""

    runner: "ProbeRunner"
    world: World
    calls: list[Call] = field(default_factory=list)
    pending: Action | None = None

    def call(self, action: Action) -> Call:
        self.pending = action
        self.calls.append(self.world.call(action))
        self.pending = None
        self.runner.work += (len(str(action)) + len(self.calls[-1].text)) // _CHARACTERS_PER_WORK
        return self.calls[-1]


@dataclass(frozen=True, slots=True)
class Run:
    """A judged episode. `failed` has the error of each test that failed."""

    seed: int
    calls: tuple[Call, ...]
    failed: dict[str, str]

    @property
    def actions(self) -> list[Action]:
        return [call.action for call in self.calls]


class ProbeRunner:
    """Plays episodes of one file. `playing` is the audit's only replay loop: it is synchronous, and sees the state."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.solved: list[Run] = []
        """The solution's episodes, won or lost."""
        self.random_runs: list[Run] = []
        self.random_rate: float | None = None
        self.work = 0
        """Runs of code, queries and stretches of text so far. It bounds each check alike on every machine."""
        self._starts: dict[int, Snapshot] = {}
        self._seconds, self._slowness = 0.0, slowness()

    @property
    def wins(self) -> list[Run]:
        return [run for run in self.solved if not run.failed]

    @property
    def short_of_time(self) -> bool:
        return self._seconds > SOFT_LIMIT_SECONDS

    def within(self, work: int, items: Iterable[T], fewest: int = 1) -> Iterator[T]:
        """The items, for as long as this much further work lasts."""
        limit = self.work + work
        for count, item in enumerate(items, 1):
            yield item
            if (self.work >= limit or self.short_of_time) and count >= fewest:
                return

    @contextmanager
    def playing(self, seed: int, actions: Iterable[Action] = (), noise: int = 0) -> Iterator[Play]:
        """An episode in which `actions` have been played. Raises Crashed."""
        play = None
        try:
            start = None if noise else self._starts.get(seed)
            self.work += 2 + (len(start.log) // 4 if start else 0 if noise else 2)
            with World(self.program, seed, start, noise=noise, meter=self._meter) as world:
                if not (noise or start):
                    self._starts[seed] = world.snapshot()
                self.work += len(self._starts[seed].dump) // _BYTES_PER_WORK if seed in self._starts else 0
                play = Play(self, world)
                for action in actions:
                    play.call(action)
                yield play
        except ProgramError as error:
            raise Crashed(error, seed, play.calls if play else (), play.pending if play else None) from None

    def replay(self, seed: int, actions: Iterable[Action], noise: int = 0) -> Run:
        with self.playing(seed, actions, noise) as play:
            return Run(seed, tuple(play.calls), play.world.judge())

    def solve(self, seed: int, program: Program | None = None, function: str = "solve") -> tuple[Run, Attempt]:
        """Play the solution, that of an altered `program`, or a near miss."""
        with self.playing(seed) as play:
            attempt = self.solve_against(play.call, program, function)
            return Run(seed, attempt.calls, play.world.judge()), attempt

    def solve_against(
        self, answer: Callable[[Action], Call], program: Program | None = None, function: str = "solve"
    ) -> Attempt:
        self.work += 2
        return solve(program or self.program, answer, self._meter, function)

    def states(self, seed: int, actions: Iterable[Action]) -> list[dict[str, str]]:
        """The state at the start, and after each action."""
        with self.playing(seed) as play:
            found = [play.world.contents()]
            for action in actions:
                play.call(action)
                found.append(play.world.contents())
            return found

    def _meter(self, seconds: float) -> None:
        self.work += 1
        self._seconds += seconds / self._slowness
        if self._seconds > MAX_SECONDS:
            raise TooSlow


@cache
def slowness() -> float:
    """How long this machine takes over a fixed loop, so that a slow one refuses no more files than a fast one."""
    seconds: list[float] = []
    with closing(Interpreter(meter=seconds.append)) as interpreter:
        for _ in range(3):
            interpreter.run(_CALIBRATION)
    return max(min(seconds) / _CALIBRATION_SECONDS, 0.5)


def changed(before: dict[str, str], after: dict[str, str]) -> list[str]:
    """The places in which two states differ."""
    return [place for place in before | after if before.get(place) != after.get(place)]


def always_changed(states: Sequence[dict[str, str]]) -> set[str]:
    """Places that every call changes, such as a log or a clock, and so say nothing of what a call achieved."""
    steps = [set(changed(*pair)) for pair in pairwise(states)]
    return set.intersection(*steps) if len(steps) > 2 else set()
