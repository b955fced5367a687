"""`envrig.Curriculum`: the curriculum, in a run of its own, for a training loop that you write."""

import logging
from collections.abc import Hashable, Iterable, Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from envrig.api.environments import bare_tasks
from envrig.api.keywords import Option, Settings, signature_of, takes
from envrig.api.progress import plain
from envrig.api.rig import PAID_ROLLOUTS
from envrig.api.rigger import Rigger, RiggerSettings, require_clean_resets, rule_for
from envrig.api.run import prepare
from envrig.api.settings import BudgetSettings, Count, FolderSettings, Metric, RunSettings, Several, TaskSettings, Word
from envrig.core.args import arg
from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.core.rates import seed_of
from envrig.curriculum.background import BackgroundCurriculum
from envrig.curriculum.metered import MeteredPool
from envrig.curriculum.rollouts import Setting
from envrig.curriculum.storage import Storage
from envrig.curriculum.task import Task
from envrig.design.brief import KINDS, Kind
from envrig.harness.spec import Harness
from envrig.runtime.runner import all_of

_log = logging.getLogger("envrig.curriculum")
_NOT_OPEN = "The Curriculum is not open. Use it inside `async with envrig.Curriculum(...) as curriculum:`."


class CurriculumSettings(RiggerSettings, TaskSettings, FolderSettings, BudgetSettings):
    rule: Annotated[
        Word[Literal["staircase", "curve", "paper"]],
        Option("staircase follows an agent that is learning; curve and paper settle each task for a frozen one"),
    ] = "staircase"
    max_rollouts: Annotated[
        Count, Option("that a draft may stay out of the band; under the other rules, for each task")
    ] = PAID_ROLLOUTS
    components: Annotated[Several[Word[Kind]], Option("the kinds that harnesses may use")] = KINDS
    solutions: Annotated[bool, Option("whether rigging may call solution()")] = True
    metric: Annotated[Metric, Option("what rates and bands measure")] = "success"
    background: Annotated[
        bool, Option("draft and certify between your calls, while draw() hands out each task's last harness")
    ] = False


class _PlaySettings(Settings):
    rollouts: Count


_STORED = ("rule", "objective", "band", "metric", "solutions", "components", "focus", "task_seed")


@takes(CurriculumSettings)
def _checked(settings: CurriculumSettings) -> CurriculumSettings:
    """Decides what an agent should play next, and learns from the episodes that you report. Use `async with`.

    It diagnoses, drafts, certifies and turns dials from those episodes alone. With `out`, it resumes after a restart.
    """
    return settings


class Curriculum(BackgroundCurriculum):
    __doc__ = _checked.__doc__
    __signature__ = signature_of(CurriculumSettings)

    def __init__(self, **settings: Any) -> None:
        self._settings = _checked(**settings)
        self._closing = AsyncExitStack()
        self._plays = 0
        self._is_open = False

    async def __aenter__(self) -> Self:
        await self._open(None)
        return self

    async def __aexit__(self, *error: Any) -> None:
        self._is_open = False
        await self._closing.__aexit__(*error)

    def __getattr__(self, name: str) -> Any:
        if name in ("_config", "_tasks", "_groups", "_shared", "_ready"):
            raise InputError(_NOT_OPEN)
        raise AttributeError(name)

    @property
    def warnings(self) -> tuple[str, ...]:
        """What went wrong without stopping the curriculum, such as a task that could not be rigged."""
        return tuple(self._ready.reporter.warnings)

    async def draw(self, group: Hashable, *, task: str | None = None, design: bool = True) -> Harness:
        self._require_open()
        return await super().draw(group, task=task, design=design)

    async def report(self, group: Hashable, episodes: Iterable[Episode] | Mapping[str, Episode]) -> list[Episode]:
        self._require_open()
        # A caller's keys are not ids in the run store, so its episodes still have to be checked and stored.
        return await super().report(group, episodes.values() if isinstance(episodes, Mapping) else episodes)

    def restore(self, state: Mapping[str, Any]) -> None:
        self._require_open()
        super().restore(state)

    async def play(self, harness: Harness, agent: Any, rollouts: int = 8) -> list[Episode]:
        """Play a group in the curriculum's environments, for you to report. `agent` is what `evaluate` takes.

        The episodes share one seed for the contracts, so that their rewards can be compared.
        """
        self._require_open()
        if not isinstance(harness, Harness):
            raise InputError(f"play() takes the Harness that `await draw()` returned, not {harness!r:.100}.")
        rollouts = _PlaySettings.of({"rollouts": rollouts}).rollouts
        self._plays += 1
        seed = seed_of(self._settings.seed, self._shared.turn, self._plays)
        runner, player = self._config.runner, self._ready.agents.player(agent)
        return await all_of(runner.play_unstored(harness, player, seed, seed_of(seed, n)) for n in range(rollouts))

    def _require_open(self) -> None:
        if not self._is_open:
            raise InputError(_NOT_OPEN)

    def _warn(self, warning: str) -> None:
        """Without `progress` a warning is logged, since there is no result that would carry it."""
        reporter = self._ready.reporter
        if not self._settings.progress and warning not in reporter.warnings:
            _log.warning("%s", plain(warning))
        reporter.warn(warning)

    async def _rig(self, task: Task, design: bool = True) -> Setting:
        setting = await super()._rig(task, design)
        for one in self._all() if self.done else [task]:  # the last task to end gives others their second look
            if one.error and self._config.rule.settles:
                self._warn(f"{one.name} is left unfinished, and is played without a harness. {one.error}")
        return setting

    async def _open(self, tasks: Mapping[str, Harness] | None, agent: str = "agent") -> None:
        """Given `tasks`, the caller keeps `state()`, and the run's folder holds only what that refers to."""
        settings, keeps = self._settings, tasks is None and bool(self._settings.out or self._settings.runs)
        rule = rule_for(settings.rule, settings.objective)
        if settings.background and rule.settles:
            raise InputError(f"{arg('background')} needs the staircase rule, with {arg('objective', 'band')}.")
        async with AsyncExitStack() as stack:
            playing = settings.as_a(RunSettings).replace(agent="idle")
            ready = self._ready = await stack.enter_async_context(prepare(playing, list((tasks or {}).values())))
            envs = ready.envs if settings.solutions else MeteredPool(ready.envs, solutions=False)
            tasks = tasks or {bare.task: bare for bare in bare_tasks(ready.envs, ready.envs.main, settings)}
            require_clean_resets(envs, list(tasks.values()))
            rigger = self._rigger = Rigger.of(settings, ready, list(tasks.values()))
            stored = {**rigger.stored(), **{name: getattr(settings, name) for name in _STORED}, "tasks": list(tasks)}
            runner, self._folder = stack.enter_context(ready.run("curriculum", stored, free=False))
            limits = {"max_rollouts": settings.max_rollouts, "components": settings.components}
            config = rigger.config(runner, envs, rule, agent, **limits)
            config = replace(config, warn=self._warn)
            super().__init__(config, tasks, Storage(runner.store, groups=keeps, outcomes=keeps), seed=settings.seed)
            if settings.background:
                self._work_in_background()
            stack.push_async_callback(self._stop)
            self._closing, self._is_open = stack.pop_all(), True
