"""The scheduler: which task a group is about, and whether it is played with a harness."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple, TypeAlias, TypeVar

from envrig.core.rates import seed_of
from envrig.curriculum.config import RigConfig
from envrig.curriculum.reference import knows_a_win
from envrig.curriculum.rollouts import Setting
from envrig.curriculum.rules.staircase import may_retry, seems_too_hard
from envrig.curriculum.state import SharedState
from envrig.curriculum.task import Task
from envrig.design.brief import Aim
from envrig.design.search import SearchDesigner

T = TypeVar("T")
Rig: TypeAlias = Callable[[Task], Awaitable[Setting]]
"""Runs the rigger on a task, and gives what it wants played."""

_FIRST_WAVE, _LARGEST_WAVE = 4, 32
_HELPED_SHARE = 0.3
"""Of the agent's steps, at most. The rest go to whole tasks, which is what it is examined on."""
_MOST_SCANNED = 256
"""Tasks that a draw looks through for one that needs help."""
_REVISITED = 0.2
"""The chance that the tour stops at a task whose rate is above the band."""


class Pick(NamedTuple):
    task: Task
    setting: Setting
    helped: bool = False
    """Whether its steps count against the share of help."""


class Scheduler:
    """Tours the tasks in shuffled rounds. For a learning agent it adds groups with help on tasks that it loses."""

    def __init__(self, config: RigConfig, tasks: Mapping[str, Task], shared: SharedState, seed: int) -> None:
        self._config, self._tasks, self._shared, self._seed = config, tasks, shared, seed
        self._tour: tuple[int, list[Task]] = (-1, [])
        # Only `search` can write a draft with no episode of the task to go by.
        self._guesses = isinstance(config.designer, SearchDesigner)

    async def pick(self, rig: Rig) -> Pick:
        shared = self._shared
        rng = Random(seed_of(self._seed, shared.turn))
        if self._config.designer is None or shared.queue:
            return Pick(task := self._next_stop(), task.bare)
        if self._config.rule.settles:
            return Pick(task := self._next_stop(), await rig(task))
        while shared.retries:
            lost = self._tasks.get(shared.retries.pop())
            if lost and not await knows_a_win(lost) and not (setting := await rig(lost)).is_bare:
                return Pick(lost, setting)
        # Steps count once they are reported, so help could fill a whole batch. It gets every other draw at most.
        may_help, shared.just_helped = self._may_help() and not shared.just_helped, False
        while may_help and (needy := list(filter(self._needs_help, self._some_tasks(rng)))):
            task = rng.choice(needy)
            if await knows_a_win(task) and not (setting := await rig(task)).is_bare:
                shared.just_helped = True
                return Pick(task, setting, helped=True)
            task.state.no_help = True
        while (task := self._next_stop()).state.aim is Aim.HARDER:
            if rng.random() < _REVISITED:
                return Pick(task, await rig(task))
        # A task that is always lost teaches nothing as it is. With partial scores it does, and without a win a
        # harness gets no certificate. Retries start from the losses of the task as it is.
        too_hard = task.state.aim is Aim.EASIER or (self._guesses and seems_too_hard(task))
        retried = may_retry(task)
        explores = too_hard and not retried and self._config.metric == "success" and not await knows_a_win(task)
        return Pick(task, await rig(task) if explores else task.bare)

    async def pick_for(self, task: Task, rig: Rig) -> Pick:
        """Where the caller chooses the task, it gets its harness whenever it has been seen to need one."""
        if self._config.rule.settles or task.state.rate:
            return Pick(task, await rig(task))
        helped = self._may_help() and self._guesses and seems_too_hard(task)
        return Pick(task, await rig(task) if helped else task.bare, helped)

    def _may_help(self) -> bool:
        return self._shared.helped_steps <= _HELPED_SHARE * self._shared.steps

    def _some_tasks(self, rng: Random) -> Sequence[Task]:
        tasks = list(self._tasks.values())
        return tasks if len(tasks) <= _MOST_SCANNED else rng.sample(tasks, _MOST_SCANNED)

    def _needs_help(self, task: Task) -> bool:
        if task.state.no_help:
            return False
        return task.state.aim is Aim.EASIER or (self._guesses and self._shared.has_solutions and seems_too_hard(task))

    def _next_stop(self) -> Task:
        shared, tasks = self._shared, list(self._tasks.values())
        if shared.queue:
            return self._tasks[shared.queue.pop(0)]
        lap, place = divmod(shared.toured, len(tasks))
        shared.toured += 1
        if lap != self._tour[0]:
            self._tour = lap, tour(tasks, self._seed, lap)
        return self._tour[1][place]


def tour(tasks: Sequence[T], seed: int, lap: int) -> list[T]:
    """The order of one round through the tasks."""
    return Random(seed_of(seed, "tour", lap)).sample(tasks, len(tasks))


def waves(tasks: Sequence[T]) -> Iterator[Sequence[T]]:
    """A frozen agent's tasks go in waves. Each learns from earlier waves only, so no result depends on timing."""
    start = 0
    while start < len(tasks):
        size = min(max(start, _FIRST_WAVE), _LARGEST_WAVE)
        yield tasks[start : start + size]
        start += size
