"""`envrig.Curriculum`: the curriculum, in a run of its own, for a training loop that you write."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Annotated, Any, Literal, Self

from envrig.api.environments import bare_tasks
from envrig.api.keywords import Option, signature_of, takes
from envrig.api.rigger import Rigger, RiggerSettings, require_clean_resets, rule_for
from envrig.api.rigging import PAID_ROLLOUTS
from envrig.api.run import prepare
from envrig.api.settings import BudgetSettings, Count, FolderSettings, Metric, RunSettings, Several, TaskSettings, Word
from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.core.rates import seed_of
from envrig.curriculum.loop import BaseCurriculum
from envrig.curriculum.metered import MeteredPool
from envrig.curriculum.storage import Storage
from envrig.design.brief import KINDS, Kind
from envrig.harness.spec import Harness
from envrig.runtime.runner import all_of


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


_STORED = ("rule", "objective", "band", "metric", "solutions", "components", "focus", "task_seed")


@takes(CurriculumSettings)
def _checked(settings: CurriculumSettings) -> CurriculumSettings:
    """Decides what an agent should play next, and learns from the episodes that you report. Use `async with`.

    It diagnoses, drafts, certifies and turns dials from those episodes alone. With `out`, it resumes after a restart.
    """
    return settings


class Curriculum(BaseCurriculum):
    __doc__ = _checked.__doc__
    __signature__ = signature_of(CurriculumSettings)

    def __init__(self, **settings: Any) -> None:
        self._settings = _checked(**settings)
        self._closing = AsyncExitStack()
        self._plays = 0

    async def __aenter__(self) -> Self:
        await self._open(None)
        return self

    async def __aexit__(self, *error: Any) -> None:
        await self._closing.__aexit__(*error)

    def __getattr__(self, name: str) -> Any:
        if name in ("_config", "_tasks", "_groups", "_drawing", "_shared", "_ready"):
            raise InputError("The Curriculum is not open. Write `async with envrig.Curriculum(...) as curriculum:`.")
        raise AttributeError(name)

    async def play(self, harness: Harness, agent: Any, rollouts: int = 8) -> list[Episode]:
        """Play a group in the curriculum's environments, for you to report. `agent` is what `evaluate` takes.

        The episodes share one seed for the contracts, so that their rewards can be compared.
        """
        self._plays += 1
        seed = seed_of(self._settings.seed, self._shared.turn, self._plays)
        runner, player = self._config.runner, self._ready.agents.player(agent)
        return await all_of(runner.play_unstored(harness, player, seed, seed_of(seed, n)) for n in range(rollouts))

    async def _open(self, tasks: Mapping[str, Harness] | None, agent: str = "agent") -> None:
        """Given `tasks`, the caller keeps `state()`, and the run's folder holds only what that refers to."""
        settings, keeps = self._settings, tasks is None and bool(self._settings.out or self._settings.runs)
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
            config = rigger.config(runner, envs, rule_for(settings.rule, settings.objective), agent, **limits)
            super().__init__(config, tasks, Storage(runner.store, groups=keeps, outcomes=keeps), seed=settings.seed)
            stack.push_async_callback(self._stop)
            self._closing = stack.pop_all()
