"""`envrig eval`: measure an agent."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, Unpack

from envrig.api.blocking import blocking
from envrig.api.environments import bare_tasks, read_harnesses
from envrig.api.options import Options, PathArg, Setup, listed, require_positive
from envrig.api.run import prepare
from envrig.core.episode import Stop
from envrig.core.errors import InputError, RunStopped
from envrig.core.nouns import Verdict
from envrig.core.rates import clustered, wilson
from envrig.harness.spec import Harness
from envrig.rollout.ledger import Spending
from envrig.rollout.runner import all_of, harness_id


@dataclass(frozen=True, slots=True)
class TaskResult:
    """Rates are None where every episode ended in an error."""

    task: str
    harness: str | None
    episodes: int
    errors: int
    success_rate: float | None
    interval: tuple[float, float] | None
    mean_score: float | None
    mean_steps: float | None


@dataclass(frozen=True, slots=True)
class EvalResult:
    """`episodes` counts those that reached a verdict. The `errors` are in no rate; a resumed run replays them."""

    episodes: int
    errors: int
    success_rate: float | None
    interval: tuple[float, float] | None
    mean_score: float | None
    score_interval: tuple[float, float] | None
    mean_steps: float | None
    stops: dict[str, int]
    tasks: tuple[TaskResult, ...]
    error_messages: tuple[str, ...]
    warnings: tuple[str, ...]
    spending: tuple[Spending, ...]
    run: str | None


class _Played(NamedTuple):
    verdict: Verdict | None
    steps: int
    stop: Stop
    error: str | None


async def evaluate_async(
    *,
    harness: Harness | PathArg | Sequence[Harness | PathArg] | None = None,
    rollouts: int = 1,
    **options: Unpack[Options],
) -> EvalResult:
    """Play `rollouts` episodes of each task, or of each harness (a file, a folder of them, or a `Harness`)."""
    setup = Setup.of(options)
    require_positive("rollouts", rollouts)
    chosen = chosen_harnesses(harness, setup)
    async with prepare(setup, [h for _, h in chosen]) as ready:
        chosen = chosen or [(None, bare) for bare in bare_tasks(ready.envs, ready.envs.main, setup)]
        player = ready.cast.player(setup.agent)
        names = [f"{h.task} ({harness_id(h)})" if h.components or h.seed else h.task for _, h in chosen]
        settings = {"agent": player.name, "tasks": names, "rollouts": rollouts}
        played: list[list[_Played]] = [[] for _ in chosen]
        jobs = ((place, number) for place in range(len(chosen)) for number in range(rollouts))
        if seen := ready.shelf.sources_among(h.task for _, h in chosen):
            ready.reporter.warn(f"The skills came from {len(seen):,} of these tasks, so this is no held-out result.")
        with ready.run("eval", settings, free=True) as (runner, folder):
            player = ready.shelf.given_to(player, runner)

            async def work() -> None:
                for place, number in jobs:
                    (episode,) = (await runner.play(chosen[place][1], player, "eval", [number])).values()
                    played[place].append(_Played(episode.verdict, len(episode.steps), episode.stop, episode.error))
                    ready.reporter.advance()

            def result() -> EvalResult:
                run = str(folder) if folder else None
                return _summary(chosen, played, tuple(ready.reporter.warnings), runner.ledger.rows, run)

            try:
                with ready.reporter.counting("episodes", len(chosen) * rollouts):
                    await all_of(work() for _ in range(runner.concurrency))
            except RunStopped as stop:
                raise RunStopped(str(stop), result()) from None
            return result()


evaluate = blocking(evaluate_async)


def chosen_harnesses(
    harness: Harness | PathArg | Sequence[Harness | PathArg] | None, setup: Setup
) -> list[tuple[str | None, Harness]]:
    """The distinct harnesses that the options leave; empty if none were given."""
    read = read_harnesses(listed(harness))
    if read and setup.split:
        raise InputError("A harness names its own task, so --split cannot go with --harness.")
    tasks = listed(setup.task)
    distinct = {harness_id(h): (file, h) for file, h in reversed(read) if not tasks or h.task in tasks}
    if read and not distinct:
        raise InputError(f"No harness given is for --task {tasks[0]}.")
    return list(reversed(distinct.values()))[: setup.limit]


def _summary(
    chosen: Sequence[tuple[str | None, Harness]],
    played: Sequence[Sequence[_Played]],
    warnings: tuple[str, ...],
    spending: tuple[Spending, ...],
    run: str | None,
) -> EvalResult:
    verdicts = [[p.verdict for p in group if p.verdict] for group in played]
    everything = [p for group in played for p in group]
    whole = _task("", None, everything)
    scores = [(sum(min(max(v.score, 0), 1) for v in group), len(group)) for group in verdicts]
    return EvalResult(
        episodes=whole.episodes,
        errors=whole.errors,
        success_rate=whole.success_rate,
        interval=whole.interval and clustered([(sum(v.success for v in group), len(group)) for group in verdicts]),
        mean_score=whole.mean_score,
        score_interval=whole.interval and clustered(scores),
        mean_steps=whole.mean_steps,
        stops=dict(sorted(Counter(p.stop.value for p in everything).items())),
        tasks=tuple(_task(h.task, file, group) for (file, h), group in zip(chosen, played, strict=True)),
        error_messages=tuple(sorted({p.error for p in everything if p.error}))[:10],
        warnings=warnings,
        spending=spending,
        run=run,
    )


def _task(task: str, file: str | None, played: Sequence[_Played]) -> TaskResult:
    judged = [(p.verdict, p.steps) for p in played if p.verdict]
    if not judged:
        return TaskResult(task, file, 0, len(played), None, None, None, None)
    wins, count = sum(verdict.success for verdict, _ in judged), len(judged)
    score, steps = fmean(verdict.score for verdict, _ in judged), fmean(steps for _, steps in judged)
    return TaskResult(task, file, count, len(played) - count, wins / count, wilson(wins, count), score, steps)
