"""`envrig rig`: the main job."""

from typing import Annotated, Literal

from envrig.api.agents import is_free
from envrig.api.baseline import read_baseline
from envrig.api.blocking import blocking
from envrig.api.environments import bare_tasks, env_settings
from envrig.api.keywords import Option, takes
from envrig.api.rig_result import RigResult, result_of, save_accepted
from envrig.api.rig_templates import save_templates
from envrig.api.rigger import Rigger, RiggerSettings, require_clean_resets, rule_for
from envrig.api.run import prepare
from envrig.api.settings import Count, OutcomeArg, PathArg, RunSettings, TaskSettings, Word
from envrig.core.errors import RunStopped
from envrig.curriculum.frozen import settle
from envrig.curriculum.loop import BaseCurriculum
from envrig.curriculum.storage import Storage
from envrig.curriculum.task import Task

PAID_ROLLOUTS, _FREE_ROLLOUTS = 30, 400
_DEMO_TASKS = 16
_PARTNERS = 3
_RESET_TESTS = 50


class RigSettings(RiggerSettings, RunSettings):
    STORED = ("rounds", "rule", "objective", "metric", "focus", "band", "task_seed")
    max_rollouts: Annotated[
        Count | None, Option(f"for each task (default {PAID_ROLLOUTS}, or {_FREE_ROLLOUTS} for built-in agents)")
    ] = None
    rule: Annotated[Word[Literal["curve", "paper"]], Option("paper: accept on five rollouts, for comparison")] = "curve"
    for_training: Annotated[bool, Option("write harnesses to train on: short episodes near the weak step")] = False
    baseline: Annotated[
        PathArg | None, Option("an eval run or logs of this agent, whose episodes are reused", metavar="RUN_OR_LOGS")
    ] = None
    outcome: OutcomeArg = None


@takes(RigSettings)
async def rig_async(settings: RigSettings) -> RigResult:
    """Watch the agent on each task, and write a certified harness that brings its rate into the band."""
    settings = demo_sized(settings)
    async with prepare(settings) as ready:
        envs, agents, reporter = ready.envs, ready.agents, ready.reporter
        tasks = {bare.task: bare for bare in bare_tasks(envs, envs.main, settings)}
        bares, others = list(tasks.values()), TaskSettings(limit=_PARTNERS)
        partners = [bare for other in envs.sources[1:] for bare in bare_tasks(envs, other, others)]
        require_clean_resets(envs, bares, _RESET_TESTS)
        rigger, player = Rigger.of(settings, ready, bares), agents.player(settings.agent)
        compared = {**env_settings(envs), **agents.stored(), **ready.skill_source.stored(), "agent": player.name}
        most = rollouts_for(settings)
        baseline = read_baseline(settings.baseline, settings.outcome, envs, bares, compared, most)
        stored = {
            "agent": player.name,
            **rigger.stored(),
            **baseline.stored(),
            "max_rollouts": most,
            "tasks": list(tasks),
            **({"for_training": True} if settings.for_training else {}),
        }
        with ready.run("rig", stored, rigger.is_free) as (runner, folder):
            agent, rule = ready.skill_source.given_to(player, runner), rule_for(settings.rule, settings.objective)
            baselines = await baseline.episodes(runner, reporter.warn)
            more = {"max_rollouts": most, "baselines": baselines, "for_training": settings.for_training}
            config = rigger.config(runner, envs, rule, agent.name, **more)
            curriculum = BaseCurriculum(config, tasks, Storage(runner.store, outcomes=True), partners=partners)

            def on_end(task: Task) -> None:
                if task.name in tasks:
                    save_accepted(task.outcome, folder)
                    reporter.advance()

            def result() -> RigResult:
                outcomes = [task.outcome for task in curriculum._all() if task.outcome]
                errors = {task.name: task.error for task in curriculum._all() if task.error}
                save_templates(outcomes, folder)
                return result_of(outcomes, errors, config, rigger, folder)

            try:
                with reporter.counting("tasks", len(tasks)):
                    await settle(curriculum, runner, agent, on_end)
            except RunStopped as stop:
                raise RunStopped(str(stop), result()) from None
            finally:
                await curriculum._stop()
            for task in curriculum._all():  # some are accepted only once all have ended
                save_accepted(task.outcome, folder)
            return result()


rig = blocking(rig_async)


def demo_sized(settings: RigSettings) -> RigSettings:
    """With no environment or task named, a few tasks of `house` show what `rig` does."""
    named = settings.env or settings.split or settings.task or settings.limit
    return settings if named else settings.replace(limit=_DEMO_TASKS)


def rollouts_for(settings: RigSettings) -> int:
    return settings.max_rollouts or (_FREE_ROLLOUTS if is_free(settings.agent) else PAID_ROLLOUTS)
