"""`envrig evolve`: rig, learn, repeat, and compare the arms on held-out tasks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

from envrig.agents.learner import Learner
from envrig.api.blocking import blocking
from envrig.api.environments import open_envs
from envrig.api.estimating import Estimate, estimate
from envrig.api.evolving_generated import add_generated
from envrig.api.evolving_result import EvolveResult, Finished, figures
from envrig.api.evolving_settings import EvolveSettings
from envrig.api.evolving_skills import SKILL_SETTINGS, by_skills, learning_calls
from envrig.api.evolving_tasks import divide
from envrig.api.keywords import takes
from envrig.api.progress import Reporter
from envrig.api.rig_result import harness_path
from envrig.api.run import RunContext, prepare
from envrig.api.settings import listed
from envrig.core.args import arg
from envrig.core.band import Band
from envrig.core.errors import InputError, RunStopped
from envrig.harness.file import save_harness
from envrig.harness.spec import Harness
from envrig.runtime.conformance import reset_problem
from envrig.runtime.pool import EnvPool
from envrig.runtime.runner import Runner
from envrig.train.experiment import budgets, checkpoints
from envrig.train.metered import Metered
from envrig.train.study import KINDS, Arm, Method, Study
from envrig.train.weights import RATES, Weights

_RESET_TESTS = 2
_MESSAGES = 10


@dataclass(frozen=True, slots=True)
class Way:
    """A way of learning, before its run is open."""

    settings: dict[str, Any]
    """What a resumed run must keep the same."""
    method: Callable[[Runner], Method]
    free: bool


@takes(EvolveSettings)
async def evolve_async(settings: EvolveSettings) -> EvolveResult:
    """Train on the original tasks and on rigged ones, with equal budgets, and examine both on held-out tasks."""
    band = Band(*map(float, settings.band))
    async with prepare(settings) as ready:
        train, held_out = divide(ready.envs, settings)
        _test_resets(Metered(ready.envs, settings.solutions), train)
        generated, kept = add_generated(ready.envs, settings, train, held_out)
        study = Study(
            *(train, held_out, range(settings.seed, settings.seed + settings.seeds), settings.steps),
            checkpoints=settings.checkpoints,
            rollouts=settings.rollouts,
            solutions=settings.solutions,
            rerig=settings.rerig,
            metric=settings.metric,
            band=band,
            components=[kind for kind in KINDS if kind in settings.components],
            generated=generated,
        )
        way = _way(ready, settings, study)
        with ready.run("evolve", {**_stored(study), **way.settings, **kept}, way.free) as (runner, folder):
            return await _conduct(study, way.method(runner), runner, folder, ready.reporter)


evolve = blocking(evolve_async)


def estimate_evolve(settings: EvolveSettings) -> Estimate:
    """`--dry-run`. Training is priced as held-out episodes that use up its steps."""
    with open_envs(settings) as envs, envs.lease() as acquire:
        train, held_out = divide(envs, settings)
        max_steps = acquire(envs.main.name).max_steps
        add_generated(envs, settings, train, held_out)
    tasks = [*train, *(bare for split in held_out.values() for bare in split)]
    arms = settings.trained_arms
    examined = (len(tasks) - len(train)) * settings.rollouts * (1 + arms * settings.checkpoints)
    fewest, most = (examined + arms * settings.steps / steps for steps in (max_steps, max(max_steps // 4, 1)))
    per_task = settings.seeds / len(tasks)
    learning = learning_calls(settings, max_steps)
    return estimate(settings, tasks, (ceil(fewest * per_task), ceil(most * per_task)), learning=learning)


def _way(ready: RunContext, settings: EvolveSettings, study: Study) -> Way:
    agent = settings.agent
    # Plain `learner` has practised, perhaps on what this experiment holds out.
    player = ready.agents.player(Learner() if agent == "learner" else agent)
    if not isinstance(start := player.agent, Learner):
        return Way(*by_skills(ready, settings, study, player), free=False)
    if unused := [name for name in SKILL_SETTINGS if getattr(settings, name) not in (None, "search")]:
        raise InputError(f"{arg(unused[0])} is for a model or your own agent, not for the learner.")
    rates = RATES
    if given := listed(settings.learning_rate):
        rates = {"original": given[0], "rigged": given[-1]}
    stored = {"agent": player.name, "learning_rate": rates}
    return Way(stored, lambda runner: Weights(study, runner, start, rates), free=True)


def _stored(study: Study) -> dict[str, Any]:
    """The number of seeds is not among them, so a finished run can be given more."""
    return {
        "tasks": [bare.task for bare in study.train],
        "task_seed": study.train[0].seed,
        **{f"held-out {split}": [bare.task for bare in tasks] for split, tasks in study.held_out.items()},
        "band": [study.band.low, study.band.high],
        "components": study.components,
    }


def _test_resets(envs: EnvPool, tasks: Sequence[Harness]) -> None:
    with envs.lease() as acquire:
        for bare in tasks[:_RESET_TESTS]:
            if problem := reset_problem(acquire(bare.env), bare.task, bare.seed):
                raise InputError(f"The environment {bare.env} fails the reset test, so nothing was run. {problem}")


async def _conduct(
    study: Study, method: Method, runner: Runner, folder: Path | None, reporter: Reporter
) -> EvolveResult:
    finished: list[Finished] = []
    messages: set[str] = set()

    async def train(arm: Arm, seed: int, into: Finished) -> None:
        pupil = method.pupil(arm, seed)
        into.checkpoints[arm] = []
        async for checkpoint in checkpoints(study, pupil, arm, seed, runner.store, runner.concurrency, messages.add):
            into.checkpoints[arm].append(checkpoint)
            reporter.advance()
        if folder and arm != "none":
            into.learned[arm] = pupil.save(folder, f"{arm}-seed{seed}")
            for harness in pupil.harnesses():
                path = harness_path(folder, harness.model_copy(update={"components": (), "dial": 1.0}))
                save_harness(harness, path.with_name(f"seed{seed}-{path.name}"))

    def result() -> EvolveResult:
        return EvolveResult(
            **figures(study, finished),  # type: ignore[arg-type]
            method=method.name,
            error_messages=tuple(sorted(messages))[:_MESSAGES],
            warnings=tuple(reporter.warnings),
            spending=runner.ledger.rows,
            run=str(folder) if folder else None,
        )

    try:
        with reporter.counting("checkpoints", len(study.seeds) * sum(len(budgets(study, arm)) for arm in study.arms)):
            for seed in study.seeds:
                one = Finished()
                for arm in study.arms:
                    await train(arm, seed, one)
                finished.append(one)
    except RunStopped as stop:
        raise RunStopped(str(stop), result() if finished else None) from None
    return result()
