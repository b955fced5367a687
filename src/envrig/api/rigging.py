"""`envrig rig`: the main job."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from envrig.api.agents import is_free, names_model
from envrig.api.baseline import read_baseline
from envrig.api.blocking import blocking
from envrig.api.demonstrations import fitted, read_demonstrations
from envrig.api.environments import bare_tasks, env_settings
from envrig.api.keywords import Option, takes
from envrig.api.rig_result import RiggedTask, RigResult, harness_path
from envrig.api.run import prepare
from envrig.api.settings import AgentArg, Count, ModelArg, OutcomeArg, PathArg, Rates, RunSettings, TaskSettings, Word
from envrig.core.args import arg
from envrig.core.band import Band
from envrig.core.errors import InputError, RunStopped
from envrig.core.rates import seed_of
from envrig.curriculum.outcome import Outcome
from envrig.curriculum.plan import Plan
from envrig.curriculum.rig import rig_tasks
from envrig.design.brief import Designer
from envrig.design.search import SearchDesigner
from envrig.diagnosis import WEAKNESSES, focus_on
from envrig.harness.file import save_harness
from envrig.harness.spec import Harness
from envrig.models.chat import Model
from envrig.runtime.conformance import reset_problem
from envrig.runtime.pool import EnvPool
from envrig.runtime.recorded_model import RecordedModel
from envrig.runtime.runner import Runner
from envrig.runtime.stops import count_stops

ROUNDS = 5
_PAID_ROLLOUTS, _FREE_ROLLOUTS = 30, 400
_DEMO_TASKS = 16
_PARTNERS = 3
_RESET_TESTS, _HOSTED_RESET_TESTS = 50, 2
DesignerArg: TypeAlias = Annotated[
    ModelArg | None, Option("a model, or search (default: the agent's model, else search)")
]


class RigSettings(RunSettings):
    STORED = ("rounds", "rule", "objective", "metric", "focus", "band", "task_seed")
    designer: DesignerArg = None
    band: Annotated[Rates, Option("the rates to aim for", nargs=2, metavar=("LO", "HI"))] = (0.3, 0.7)
    max_rollouts: Annotated[
        Count | None, Option(f"for each task (default {_PAID_ROLLOUTS}, or {_FREE_ROLLOUTS} for agents that are free)")
    ] = None
    rounds: Annotated[Count, Option("drafts that the designer may write for a task")] = ROUNDS
    rule: Annotated[Word[Literal["curve", "paper"]], Option("paper: accept on five rollouts, for comparison")] = "curve"
    objective: Annotated[Word[Literal["band", "steps"]], Option("steps: shorten wasteful wins")] = "band"
    focus: Annotated[
        str | None, Option('the weakness to aim at, such as "submits without running tests"', metavar="TEXT")
    ] = None
    prover: Annotated[AgentArg | None, Option("a stronger agent that looks for witnesses", metavar="AGENT")] = None
    demos: Annotated[PathArg | None, Option("demonstrations to take witnesses from", metavar="FILE")] = None
    baseline: Annotated[
        PathArg | None, Option("an eval run or logs of this agent, whose episodes are reused", metavar="RUN_OR_LOGS")
    ] = None
    outcome: OutcomeArg = None


@takes(RigSettings)
async def rig_async(settings: RigSettings) -> RigResult:
    """Watch the agent on each task, and write a certified harness that brings its rate into the band."""
    settings = demo_sized(settings)
    designer, max_rollouts = designer_for(settings, settings.designer), rollouts_for(settings)
    target, weaknesses = Band(*settings.band), _focus(settings.focus, designer)
    prover, demos, baseline = settings.prover, settings.demos, settings.baseline
    demonstrations = read_demonstrations(Path(demos)) if demos else {}
    async with prepare(settings) as ready:
        envs, agents = ready.envs, ready.agents
        tasks = bare_tasks(envs, envs.main, settings)
        partners = [
            bare for other in envs.sources[1:] for bare in bare_tasks(envs, other, TaskSettings(limit=_PARTNERS))
        ]
        _test_resets(envs, tasks)
        if prover == "reference":
            _refuse_secret(envs)
        demonstrations = fitted(demonstrations, envs, tasks)
        player, proving = agents.player(settings.agent), agents.player(prover, "prover") if prover else None
        model = None if designer == "search" else agents.model(designer, "designer")
        names = {"agent": player.name, "designer": model.name if model else designer}
        compared = {**env_settings(envs), **agents.stored(), **ready.skill_source.stored(), **names}
        earlier = read_baseline(baseline, settings.outcome, envs, tasks, compared, max_rollouts)
        brought = {
            "prover": proving and proving.name,
            "demos": seed_of(demonstrations) if demonstrations else None,
            **earlier.stored(),
        }
        whole = {**names, **brought, "max_rollouts": max_rollouts, "tasks": [bare.task for bare in tasks]}
        with ready.run("rig", whole, free=model is None and prover is None) as (runner, folder):
            plan = Plan(
                *(runner, ready.skill_source.given_to(player, runner), make_designer(model, runner, envs)),
                *(target, max_rollouts),
                rounds=settings.rounds,
                rule=settings.rule,
                objective=settings.objective,
                metric=settings.metric,
                focus=settings.focus,
                focus_weaknesses=weaknesses,
                prover=proving,
                demonstrations=demonstrations,
                partners=partners,
                earlier=await earlier.episodes(runner, ready.reporter.warn),
            )
            ends: dict[str, Outcome | str] = {}

            def on_end(bare: Harness, end: Outcome | str) -> None:
                if folder and isinstance(end, Outcome) and end.harness:
                    (folder / "harnesses").mkdir(exist_ok=True)
                    save_harness(end.harness, harness_path(folder, bare))
                ends[bare.task] = end
                ready.reporter.advance()

            try:
                with ready.reporter.counting("tasks", len(tasks)):
                    await rig_tasks(plan, tasks, on_end)
            except RunStopped as stop:
                raise RunStopped(str(stop), _result(plan, tasks, ends, folder, list(ready.reporter.warnings))) from None
            return _result(plan, tasks, ends, folder, list(ready.reporter.warnings))


rig = blocking(rig_async)


def demo_sized(settings: RigSettings) -> RigSettings:
    """With no environment or task named, a few tasks of `house` show what `rig` does."""
    return (
        settings
        if settings.env or settings.split or settings.task or settings.limit
        else settings.replace(limit=_DEMO_TASKS)
    )


def designer_for(settings: RunSettings, designer: ModelArg | None) -> Any:
    if designer is None:
        return settings.agent if names_model(settings.agent) else "search"
    if designer != "search" and not names_model(designer):
        raise InputError(
            f"{arg('designer', str(designer).partition('://')[0])}: give search, or a model such as NAME@URL."
        )
    return designer


def rollouts_for(settings: RigSettings) -> int:
    return settings.max_rollouts or (_FREE_ROLLOUTS if is_free(settings.agent) else _PAID_ROLLOUTS)


def _focus(focus: str | None, designer: object) -> tuple[str, ...]:
    weaknesses = tuple(focus_on(focus)) if focus else ()
    if focus and not weaknesses and designer == "search":
        raise InputError(
            f"{arg('focus', focus)} points to no weakness that the search designer knows. Give a model as "
            f"{arg('designer')}, or name one of: {', '.join(WEAKNESSES)}."
        )
    return weaknesses


def _test_resets(envs: EnvPool, tasks: Sequence[Harness]) -> None:
    with envs.lease() as acquire:
        env = acquire(envs.main.name)
        for bare in tasks[: _RESET_TESTS if env.runs_in == "inline" else _HOSTED_RESET_TESTS]:
            if problem := reset_problem(env, bare.task, bare.seed):
                raise InputError(f"The environment {bare.env} fails the reset test, so nothing was run. {problem}")


def _refuse_secret(envs: EnvPool) -> None:
    """Stages, hints and diagnoses are cut from a prover's wins."""
    with envs.lease() as acquire:
        if acquire(envs.main.name).secret_solution:
            raise InputError(
                f"{arg('prover', 'reference')} would put the secret solution of {envs.main.name} into drafts. Leave it "
                "out: the certifier already uses that solution."
            )


def make_designer(model: Model | None, runner: Runner, envs: EnvPool) -> Designer:
    if model is None:
        return SearchDesigner(envs)
    from envrig.design.model import ModelDesigner

    return ModelDesigner(RecordedModel(model, runner, "designer"), envs)


def _result(
    plan: Plan, tasks: Sequence[Harness], ends: dict[str, Outcome | str], folder: Path | None, warnings: Sequence[str]
) -> RigResult:
    ordered = {bare.task: ends[bare.task] for bare in tasks if bare.task in ends}
    outcomes = [end for end in ordered.values() if isinstance(end, Outcome)]
    stops, cut_offs = count_stops(plan.runner.store.each_ending())
    return RigResult(
        stops=stops,
        cut_offs=cut_offs,
        tasks=tuple(RiggedTask.of(outcome, folder) for outcome in outcomes),
        harnesses=tuple(outcome.harness for outcome in outcomes if outcome.harness),
        unfinished={task: end for task, end in ordered.items() if isinstance(end, str)},
        band=(plan.band.low, plan.band.high),
        metric=plan.metric,
        objective=plan.objective,
        agent=plan.player.name,
        designer=plan.designer.name,
        same_model=plan.player.name.partition(" with skills")[0] == plan.designer.name,
        episodes=plan.runner.store.count(),
        errors=plan.runner.store.count(errors=True),
        warnings=tuple(warnings),
        spending=plan.runner.ledger.rows,
        run=str(folder) if folder else None,
    )
