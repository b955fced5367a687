"""The curriculum's loop: draw a harness for a group, and take the group's episodes back."""

import asyncio
import json
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from envrig.core.episode import Episode
from envrig.core.errors import EpisodeError, InputError
from envrig.curriculum.certifier import TaskCertifier
from envrig.curriculum.config import RigConfig
from envrig.curriculum.outcome import Outcome
from envrig.curriculum.rigger import OtherTasks, measure_partner, rig_task
from envrig.curriculum.rollouts import Setting
from envrig.curriculum.rules.staircase import Staircase
from envrig.curriculum.schedule import Pick, Rig, Scheduler, waves
from envrig.curriculum.state import FORMAT, SharedState, Snapshot, TaskState
from envrig.curriculum.storage import Group, Storage, key_of
from envrig.curriculum.task import Task, Traits
from envrig.curriculum.toolbox import Toolbox
from envrig.design.brief import Neighbour
from envrig.harness.spec import Harness
from envrig.runtime.runner import harness_id

_NEIGHBOURS = 24


class Reported(NamedTuple):
    """A group with its episodes, by their ids in the run store."""

    key: str
    group: Group
    task: Task
    setting: Setting
    played: Mapping[str, Episode]
    is_stored: bool


class BaseCurriculum:
    """The curriculum inside a run that is already open. `envrig.Curriculum` adds only the opening of one."""

    def __init__(
        self,
        config: RigConfig,
        tasks: Mapping[str, Harness],
        storage: Storage,
        *,
        seed: int = 0,
        partners: Sequence[Harness] = (),
    ) -> None:
        """`tasks` are bare. `partners` are tasks of further environments, which only Chains use."""
        self._config, self._storage, self._seed = config, storage, seed
        self._shared = SharedState()
        self._toolbox = Toolbox(config.envs, config.profile)
        self._traits: dict[str, Traits] = {}
        self._tasks = {name: self._task(name, bare) for name, bare in tasks.items()}
        self._partners = {task.name: task for task in (self._task(harness_id(bare), bare) for bare in partners)}
        self._waves = [list(self._partners.values()), *waves(list(self._tasks.values()))]
        self._scheduler = Scheduler(config, self._tasks, self._shared, seed)
        self._groups: dict[str, Group] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        """For each group that is being drawn or reported, and each setting that is being certified by a win."""
        self._latest: dict[str, Task] = {}
        """The tasks that were reported last, oldest first."""
        self._load(storage.snapshot())
        for task in self._tasks.values():
            task.outcome = storage.outcome(task.bare) if config.rule.settles else None

    @property
    def tasks(self) -> list[str]:
        """The names that `draw` takes as `task`."""
        return list(self._tasks)

    @property
    def done(self) -> bool:
        """Whether every task has its final outcome. Under the staircase rule, none ever has."""
        return self._config.rule.settles and all(task.ended for task in self._tasks.values())

    @property
    def harnesses(self) -> list[Harness]:
        """For each task that has one, its accepted harness, or the last certified one that was trained on."""
        settles = self._config.rule.settles
        found = [task.outcome and task.outcome.harness if settles else task.state.harness for task in self._all()]
        return [harness for harness in found if harness]

    async def draw(self, group: Hashable, *, task: str | None = None, design: bool = True) -> Harness:
        """The harness that a group should play. It may have no components. The same key always gives the same one.

        `group` is a key of your own: a string, a number or a tuple of them. With `task`, you choose the task. With
        `design=False`, no new draft is written for it.
        """
        key = key_of(group)
        if task is not None:
            self._named(task)
        async with self._locks.setdefault(key, asyncio.Lock()):
            if (drawn := self._group(key)) is None:
                number = self._shared.turn = self._shared.turn + 1
                pick = await self._choose(task, design)
                drawn = self._groups[key] = Group(
                    number=number, task=pick.task.name, harness=pick.setting.harness, helped=pick.helped
                )
                self._save_draw(key, drawn, pick.task)
        return drawn.harness

    async def report(self, group: Hashable, episodes: Iterable[Episode] | Mapping[str, Episode]) -> list[Episode]:
        """Take a group's episodes back, and return those that may be trained on.

        That leaves out episodes that ended in an error, and all of them if the harness has no certificate. Groups may
        be reported in any order, or never. A second report of a group changes nothing.
        """
        reported = self._reported(group, episodes)
        trainable = await self._take(reported)
        return [episode for episode in reported.played.values() if episode.verdict and trainable]

    def state(self) -> dict[str, Any]:
        """What the staircase rule has learnt, as JSON data to keep with a checkpoint of the agent."""
        snapshot = Snapshot(shared=self._shared, tasks={task.name: task.state for task in self._all()})
        return {"format": FORMAT, **snapshot.model_dump(mode="json", exclude_defaults=True)}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Go on from what `state` returned. Tasks that it does not know start afresh.

        Draws and reports that came after that state are forgotten, so that their keys can be used again.
        """
        snapshot = Snapshot.read(state)
        if self._config.rule.settles:  # a frozen agent's episodes still hold, and their ids must not be used again
            snapshot.shared.turn = max(snapshot.shared.turn, self._shared.turn)
            snapshot.shared.steps = max(snapshot.shared.steps, self._shared.steps)
        self._load(snapshot)
        self._groups = {key: was for key, group in self._groups.items() if (was := group.as_of(self._shared))}
        self._storage.rewind(self._shared, self._all())

    async def _stop(self) -> None:
        for task in (*self._tasks.values(), *self._partners.values()):
            await task.stop()

    def _all(self) -> Iterable[Task]:
        return self._tasks.values()

    def _named(self, name: str) -> Task:
        if task := self._tasks.get(name) or self._partners.get(name):
            return task
        raise InputError(f"{name!r:.100} is no task of this curriculum. Its `tasks` lists them.")

    def _task(self, name: str, bare: Harness) -> Task:
        env = json.dumps([bare.env, bare.options], sort_keys=True)
        if env not in self._traits:
            self._traits[env] = Traits.of(bare, self._config.envs)
        return Task(name, bare, self._config, self._shared, self._traits[env], self._storage.reported, self._toolbox)

    def _reopen(self, name: str) -> None:
        """Forget a settled task's rollouts and outcome, because the agent has changed."""
        old = self._tasks[name]
        new = self._tasks[name] = self._task(name, old.bare.harness)
        self._waves = [[new if task.name == name else task for task in wave] for wave in self._waves]

    def _group(self, key: str) -> Group | None:
        if key not in self._groups and (stored := self._storage.group(key)):
            if stored.trainable is not None:  # nothing changes it any more, so it need not stay in memory
                return stored
            self._groups[key] = stored
        return self._groups.get(key)

    def _reported(self, group: Hashable, episodes: Iterable[Episode] | Mapping[str, Episode]) -> Reported:
        key = key_of(group)
        if (drawn := self._group(key)) is None:
            raise InputError(f"The group {group!r:.100} was never drawn. Call draw() with that key first.")
        task, setting = self._named(drawn.task), Setting.of(drawn.harness)
        if isinstance(episodes, Mapping):  # from the run's own runner, which has stored them under those ids
            return Reported(key, drawn, task, setting, episodes, is_stored=True)
        return Reported(key, drawn, task, setting, self._storage.identify(drawn, setting, episodes), is_stored=False)

    def _load(self, snapshot: Snapshot) -> None:
        for name, value in snapshot.shared:
            setattr(self._shared, name, value)
        for task in () if self._config.rule.settles else self._all():
            task.state, task.outcome = snapshot.tasks.get(task.name) or TaskState(), None
        reported = sorted((task for task in self._all() if task.state.rate), key=lambda task: task.state.reported_at)
        self._latest = {task.name: task for task in reported[-_NEIGHBOURS:]}

    async def _choose(self, name: str | None, design: bool) -> Pick:
        return await self._pick(name, partial(self._rig, design=design))

    def _save_draw(self, key: str, drawn: Group, task: Task) -> None:
        self._storage.save_state(self._shared, [task], {key: drawn})

    async def _pick(self, name: str | None, rig: Rig) -> Pick:
        if name is not None:
            return await self._scheduler.pick_for(self._named(name), rig)
        for wave in self._waves if self._config.rule.settles else ():
            while waiting := [task for task in wave if not task.ended]:
                task = waiting[self._shared.turn % len(waiting)]
                setting = await rig(task)
                if not task.ended:
                    return Pick(task, setting)
        return await self._scheduler.pick(rig)

    async def _rig(self, task: Task, design: bool = True) -> Setting:
        """Let the rigger go as far as the reported episodes allow, and give what it wants played next."""
        settles = self._config.rule.settles
        if not settles and not (task.outcome and task.outcome.harness):
            task.outcome = task.error = None  # this draw may be allowed to design, or have more to go by
        ended = task.ended
        if task.name in self._partners:
            await task.advance(partial(measure_partner, task))
        else:
            await task.advance(lambda: rig_task(task, self._others(task), design or settles))
            if settles and task.ended and not ended:
                self._keep([] if task.second_look else [task])
                await self._look_again()
        if request := task.rollouts.request:
            return request.setting
        if task.error and not settles:
            self._config.warn(f"{task.name} is played without a harness, since rigging it failed. {task.error}")
        return Setting.of(task.outcome.harness) if task.outcome and task.outcome.harness else task.bare

    async def _look_again(self) -> None:
        """Once every task has ended, pool the evidence of all for those that lacked only that."""
        if not self.done:
            return
        waiting = {task: task.second_look for task in self._all() if task.second_look}
        outcomes = {task: task.outcome for task in self._all() if task.outcome}
        for task in waiting:
            task.second_look = None
        for task, look in waiting.items():
            try:
                task.outcome = await look([outcome for other, outcome in outcomes.items() if other.name != task.name])
            except EpisodeError as error:
                task.outcome, task.error = None, str(error)
        # All at once: a run that stops before this rigs these tasks again from the same earlier outcomes.
        self._keep(waiting)

    def _keep(self, settled: Collection[Task]) -> None:
        self._storage.save_outcomes(settled)
        for task in settled:
            task.rollouts.forget()

    async def _take(self, reported: Reported) -> bool:
        """Learn from a group and store it, once. Returns whether its harness may be trained on."""
        key, drawn, task, setting, played, is_stored = reported
        async with self._locks.setdefault(key, asyncio.Lock()):
            if drawn.trainable is None:
                drawn.trainable = await self._record(task, setting, played, drawn.helped)
                drawn.steps_at_report = self._shared.steps
                self._storage.save(key, drawn, self._shared, task, {} if is_stored else played)
                if self._storage.keeps_groups:
                    self._groups.pop(key, None)
                if self._config.rule.settles:
                    await self._rig(task)
        return drawn.trainable

    async def _certified(self, task: Task, setting: Setting, episodes: Collection[Episode]) -> bool | None:
        """Whether a setting has a certificate, given these episodes of it. None until a win can serve as witness."""
        if setting.is_bare:
            return True
        if any(episode.error and episode.harness_broke for episode in episodes):
            return False
        if setting.id not in task.state.checks and (wins := [episode for episode in episodes if episode.won]):
            try:
                async with self._locks.setdefault(f"check {setting.id}", asyncio.Lock()):
                    await TaskCertifier(task).check(setting, [min(wins, key=lambda episode: len(episode.steps))])
            except EpisodeError:  # the environment crashed in a check, which a later win may pass
                return False
        check = task.state.checks.get(setting.id)
        return None if check is None else check.ok

    async def _may_train(self, group: Hashable, episode: Episode) -> bool:
        """Whether one episode may be trained on, before the rest of its group is known.

        Until a harness has a witness, only episodes without reward may: a later win needs them as its baseline.
        """
        _, _, task, setting, *_ = self._reported(group, [episode])
        certified = await self._certified(task, setting, [episode])
        return episode.verdict is not None and (
            not episode.reward(self._config.metric) if certified is None else certified
        )

    def _is_recorded(self, group: Hashable) -> bool:
        return (drawn := self._group(key_of(group))) is not None and drawn.trainable is not None

    async def _record(self, task: Task, setting: Setting, played: Mapping[str, Episode], helped: bool) -> bool:
        shared, rule = self._shared, self._config.rule
        steps = sum(len(episode.steps) for episode in played.values())
        shared.steps += steps
        shared.helped_steps += steps * helped
        shared.just_helped = False
        shared.offers_choices |= any(episode.first.choices for episode in played.values())
        if self._config.designer is None:
            return True
        if not isinstance(rule, Staircase):
            if not task.ended:
                task.rollouts.add(setting, played)
            check = task.state.checks.get(setting.id)
            return setting.is_bare or setting.harness.certificate is not None or bool(check and check.ok)
        trainable = await task.update(partial(rule.record, task, setting, played))
        if task.state.rate:
            shared.reports += 1
            task.state.reported_at = shared.reports
            self._latest.pop(task.name, None)
            self._latest = dict([*self._latest.items(), (task.name, task)][-_NEIGHBOURS:])
        return trainable

    def _others(self, task: Task) -> OtherTasks:
        if not self._config.rule.settles:
            states = [(other.bare.harness, other.state) for other in self._latest.values() if other.name != task.name]
            return OtherTasks([Neighbour(b, s.goal, s.rate.rate, s.findings, s.reference) for b, s in states if s.rate])
        earlier = takewhile(lambda wave: task not in wave, self._waves[1:])
        outcomes = [other.outcome for wave in (*earlier, self._waves[0]) for other in wave if other.outcome]
        neighbours = [_neighbour(outcome) for outcome in outcomes[-_NEIGHBOURS:]]
        return OtherTasks(neighbours, outcomes)


def _neighbour(outcome: Outcome) -> Neighbour:
    return Neighbour(outcome.bare, outcome.goal, outcome.before.rate, outcome.findings, outcome.reference or ())
