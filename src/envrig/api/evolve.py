"""`envrig evolve`: rig, learn, repeat, and compare the arms on held-out tasks."""

from math import ceil
from pathlib import Path
from typing import Any

from envrig.api.blocking import blocking
from envrig.api.dry_run import Estimate, estimate
from envrig.api.environments import open_envs
from envrig.api.evolve_generated import add_generated
from envrig.api.evolve_harnessed import for_training, read_given
from envrig.api.evolve_methods import learning_calls, method_for
from envrig.api.evolve_result import EvolveResult, Finished, figures
from envrig.api.evolve_settings import EvolveSettings
from envrig.api.evolve_tasks import divide
from envrig.api.keywords import takes
from envrig.api.progress import Reporter
from envrig.api.rig_result import harness_path
from envrig.api.rigger import require_clean_resets
from envrig.api.run import prepare
from envrig.core.errors import RunStopped
from envrig.curriculum.metered import MeteredPool
from envrig.design.brief import KINDS
from envrig.harness.file import save_harness
from envrig.runtime.runner import Runner, harness_id
from envrig.train.config import Arm, ExperimentConfig
from envrig.train.experiment import budgets, checkpoints
from envrig.train.loop import Method, Training

_MESSAGES = 10


@takes(EvolveSettings)
async def evolve_async(settings: EvolveSettings) -> EvolveResult:
    """Train on the original tasks and on rigged ones, with equal budgets, and examine both on held-out tasks."""
    settings, given = read_given(settings)
    async with prepare(settings, given) as ready:
        train, held_out = divide(ready.envs, settings)
        require_clean_resets(MeteredPool(ready.envs, settings.solutions), train)
        generated, kept = add_generated(ready.envs, settings, train, held_out)
        experiment = ExperimentConfig(
            *(train, held_out, range(settings.seed, settings.seed + settings.seeds), settings.steps),
            checkpoints=settings.checkpoints,
            rollouts=settings.rollouts,
            solutions=settings.solutions,
            metric=settings.metric,
            generated=generated,
            harnesses=for_training(given, train, held_out, ready.reporter.warn),
            arms=settings.all_arms,
            counts_all_steps=settings.charge == "all",
        )
        stored, free, method = method_for(ready, settings, experiment)
        with ready.run("evolve", {**_stored(settings, experiment), **stored, **kept}, free) as (runner, folder):
            runner.store.put_versioned("run", "arms", {"arms": list(experiment.arms)})  # for the report
            return await _run_arms(experiment, method(runner), runner, folder, ready.reporter)


evolve = blocking(evolve_async)


def estimate_evolve(settings: EvolveSettings) -> Estimate:
    """`--dry-run`. Training is priced as held-out episodes that use up its steps."""
    settings, given = read_given(settings)
    with open_envs(settings, given) as envs, envs.lease() as acquire:
        train, held_out = divide(envs, settings)
        max_steps = acquire(envs.main.name).max_steps
        add_generated(envs, settings, train, held_out)
    tasks = [*train, *(bare for split in held_out.values() for bare in split)]
    arms = settings.trained_arms
    examined = (
        (len(tasks) - len(train)) * settings.rollouts * (("none" in settings.all_arms) + arms * settings.checkpoints)
    )
    fewest, most = (examined + arms * settings.steps / steps for steps in (max_steps, max(max_steps // 4, 1)))
    per_task = settings.seeds / len(tasks)
    learning = learning_calls(settings, max_steps)
    return estimate(settings, tasks, (ceil(fewest * per_task), ceil(most * per_task)), learning=learning, trains=True)


def _stored(settings: EvolveSettings, experiment: ExperimentConfig) -> dict[str, Any]:
    """The number of seeds and the choice of arms are not among them, so a finished run can be given more."""
    harnesses = sorted(map(harness_id, experiment.harnesses))
    return {
        **({"harnesses": harnesses} if harnesses else {}),
        **({"charge": "all"} if experiment.counts_all_steps else {}),
        "tasks": [bare.task for bare in experiment.train],
        "task_seed": experiment.train[0].seed,
        **{f"held-out {split}": [bare.task for bare in tasks] for split, tasks in experiment.held_out.items()},
        "band": list(map(float, settings.band)),
        "components": [kind for kind in KINDS if kind in settings.components],
    }


async def _run_arms(
    experiment: ExperimentConfig, method: Method, runner: Runner, folder: Path | None, reporter: Reporter
) -> EvolveResult:
    finished: list[Finished] = []
    messages: set[str] = set()

    async def train(arm: Arm, seed: int, into: Finished) -> None:
        training = Training(experiment, method, runner, arm, seed)
        into.checkpoints[arm] = []
        async for checkpoint in checkpoints(
            experiment, training, arm, seed, runner.store, runner.concurrency, messages.add
        ):
            into.checkpoints[arm].append(checkpoint)
            reporter.advance()
        if folder and arm != "none":
            (folder / method.folder).mkdir(exist_ok=True)
            into.learned[arm] = training.trainer.save(folder / method.folder / f"{arm}-seed{seed}")
            for harness in training.curriculum.harnesses if arm == "rigged" else ():
                path = harness_path(folder, harness.model_copy(update={"components": (), "dial": 1.0}))
                save_harness(harness, path.with_name(f"seed{seed}-{path.name}"))

    def result() -> EvolveResult:
        return EvolveResult(
            **figures(experiment, finished),  # type: ignore[arg-type]
            method=method.name,
            error_messages=tuple(sorted(messages))[:_MESSAGES],
            warnings=tuple(reporter.warnings),
            spending=runner.ledger.rows,
            run=str(folder) if folder else None,
        )

    try:
        with reporter.counting(
            "checkpoints", len(experiment.seeds) * sum(len(budgets(experiment, arm)) for arm in experiment.arms)
        ):
            for seed in experiment.seeds:
                one = Finished()
                for arm in experiment.arms:
                    await train(arm, seed, one)
                finished.append(one)
    except RunStopped as stop:
        raise RunStopped(str(stop), result() if finished else None) from None
    return result()
