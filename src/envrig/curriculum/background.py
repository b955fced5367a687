"""A curriculum whose caller never waits for the rigger: picking, drafting and recording go on between its calls."""

import asyncio
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from itertools import count
from random import Random
from typing import Any

from envrig.curriculum.loop import BaseCurriculum, Reported
from envrig.curriculum.rollouts import Setting
from envrig.curriculum.schedule import Pick
from envrig.curriculum.storage import Group
from envrig.curriculum.task import Task
from envrig.design.brief import Aim

_MOST_AHEAD = 1024
_MOST_UNRECORDED = 2048
"""Reported groups that may wait to be recorded. Past that, `report` waits, or memory would grow without bound."""
_WATCHED = 1000
"""Draws in a row. The user is warned if most of them found no pick ready."""
_BEHIND = (
    "The curriculum cannot keep up, so most groups get a random task with its last harness, or with none. Use a "
    "quicker designer, or fewer groups a second."
)
_RECORDING, _PICKING = 0, 1
"""Priorities: the rigger should know every reported group before it drafts."""


class _Jobs:
    """Starts one job for each pass of the event loop, so that the loop's other work waits for at most one."""

    def __init__(self) -> None:
        self.error: BaseException | None = None
        """The latest that a job raised."""
        self._waiting: asyncio.PriorityQueue[tuple[int, int, Callable[[], Awaitable[object]]]] = asyncio.PriorityQueue()
        self._numbers = count()
        self._running: set[asyncio.Future[Any]] = set()
        self._starter = asyncio.create_task(self._start_each())

    def add(self, priority: int, job: Callable[[], Awaitable[object]]) -> None:
        self._waiting.put_nowait((priority, next(self._numbers), job))

    def raise_if_failed(self) -> None:
        if self.error:
            raise self.error

    def cancel(self) -> list[asyncio.Future[Any]]:
        """Drop the waiting jobs and cancel the others. Returns what has yet to end."""
        for running in (ending := [self._starter, *self._running]):
            running.cancel()
        return ending

    async def _start_each(self) -> None:
        while True:
            *_, job = await self._waiting.get()
            self._running.add(running := asyncio.ensure_future(job()))
            running.add_done_callback(self._finished)
            await asyncio.sleep(0)

    def _finished(self, running: asyncio.Future[Any]) -> None:
        self._running.discard(running)
        if not running.cancelled():
            self.error = running.exception() or self.error


class BackgroundCurriculum(BaseCurriculum):
    """Works as `BaseCurriculum` until `_work_in_background` is called. From then on, results depend on timing.

    The scheduler and the rigger prepare as many picks as there are groups out, and `draw` takes the oldest. If none is
    ready, it takes a task at random, with its last harness. A task that the caller names gets its last harness too.
    """

    _jobs: _Jobs | None = None

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        if self._jobs:
            self._work_in_background([*self._jobs.cancel(), *self._cancelled])

    def _work_in_background(self, cancelled: Sequence[asyncio.Future[Any]] = ()) -> None:
        """Needs a running event loop, and a rule that does not settle. No task is rigged until `cancelled` end."""
        self._jobs, self._cancelled = _Jobs(), [job for job in cancelled if not job.done()]
        self._random, self._listed = Random(f"{self._seed} {self._shared.turn}"), list(self._tasks.values())
        self._ahead: deque[Pick] = deque()
        self._preparing = 0
        self._groups_out = 0
        self._found_ready: list[bool] = []
        self._last: dict[str, Setting] = {}
        """The harness that the rigger last gave each task."""
        self._named_draws: dict[str, bool] = {}
        """The `design` of the latest draw of each task that the caller names."""
        self._rigging: Counter[str] = Counter()
        self._unrecorded: dict[str, Reported] = {}

    async def _choose(self, name: str | None, design: bool) -> Pick:
        if (jobs := self._jobs) is None:
            return await super()._choose(name, design)
        jobs.raise_if_failed()
        self._groups_out += 1
        if name is not None:
            if self._tasks[name].state.rate and self._named_draws.get(name) != design:
                jobs.add(_PICKING, partial(self._prepare_named, name))
            self._named_draws[name] = design
            return self._with_last_harness(self._tasks[name])
        self._warn_if_behind()
        pick = self._ahead.popleft() if self._ahead else self._with_last_harness(self._random.choice(self._listed))
        if len(self._ahead) + self._preparing < min(self._groups_out, _MOST_AHEAD):
            self._preparing += 1
            jobs.add(_PICKING, partial(self._prepare, design))
        return pick

    def _warn_if_behind(self) -> None:
        if self._shared.steps:  # before the first report there is nothing to prepare from
            self._found_ready.append(bool(self._ahead))
        if len(self._found_ready) == _WATCHED:
            if sum(self._found_ready) < _WATCHED / 2:
                self._config.warn(_BEHIND)
            self._found_ready.clear()

    def _save_draw(self, key: str, drawn: Group, task: Task) -> None:
        """In the background only jobs change a task, and they store it."""
        self._storage.save_state(self._shared, [] if self._jobs else [task], {key: drawn})

    def _with_last_harness(self, task: Task) -> Pick:
        state = task.state
        setting = self._last.get(task.name) or (state.harness and Setting.of(state.harness))
        check = setting and state.checks.get(setting.id)
        if not setting or state.aim is None or (check and not check.ok):
            return Pick(task, task.bare)
        return Pick(task, setting, helped=not setting.is_bare and state.aim is not Aim.HARDER)

    async def _prepare(self, design: bool) -> None:
        self._shared.turn += 1  # the scheduler's random choices follow from it
        self._ahead.append(await self._pick(None, partial(self._rig_in_job, design)))
        self._preparing -= 1

    async def _prepare_named(self, name: str) -> None:
        await self._pick(name, partial(self._rig_in_job, self._named_draws[name]))

    async def _rig_in_job(self, design: bool, task: Task) -> Setting:
        if self._cancelled:
            await asyncio.wait(self._cancelled)
        rigging = self._rigging
        rigging[task.name] += 1
        try:
            setting = self._last[task.name] = await self._rig(task, design)
        except asyncio.CancelledError:
            await task.stop()
            raise
        finally:
            rigging[task.name] -= 1
        self._storage.save_state(self._shared, [task], {})
        return setting

    async def _take(self, reported: Reported) -> bool:
        if (jobs := self._jobs) is None or reported.group.trainable is not None:
            return await super()._take(reported)
        jobs.raise_if_failed()
        certified = await self._certified(reported.task, reported.setting, reported.played.values())
        if reported.key not in self._unrecorded:
            self._unrecorded[reported.key] = reported
            self._groups_out = max(self._groups_out - 1, 0)
            # Recording waits for any draft of the same task, which the caller must not.
            if len(self._unrecorded) > _MOST_UNRECORDED and not self._rigging[reported.task.name]:
                await self._record_now(jobs, reported)
            else:
                jobs.add(_RECORDING, partial(self._record_now, jobs, reported))
        return bool(certified)

    async def _record_now(self, jobs: _Jobs, reported: Reported) -> None:
        await super()._take(reported)
        self._unrecorded.pop(reported.key, None)
        if reported.task.name in self._named_draws:
            jobs.add(_PICKING, partial(self._prepare_named, reported.task.name))

    async def _stop(self) -> None:
        """Drafts under way are given up, and every reported group is recorded."""
        if jobs := self._jobs:
            self._jobs = None
            await asyncio.wait([*jobs.cancel(), *self._cancelled])
            for reported in list(self._unrecorded.values()):
                await super()._take(reported)
        await super()._stop()
