"""`envrig eval`: measure an agent."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import fsum
from typing import Annotated

from envrig.api.blocking import blocking
from envrig.api.environments import bare_tasks, read_harnesses
from envrig.api.keywords import Option, takes
from envrig.api.run import prepare
from envrig.api.settings import Count, HarnessArg, RunSettings, Several, TaskSettings, listed
from envrig.core.args import arg
from envrig.core.errors import InputError, RunStopped
from envrig.core.rates import clustered, wilson
from envrig.harness.spec import Harness
from envrig.runtime.codec import Ending
from envrig.runtime.ledger import Spending
from envrig.runtime.runner import harness_id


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


class EvalSettings(RunSettings):
    STORED = ("rollouts",)
    harness: Annotated[
        Several[HarnessArg] | None,
        Option(
            "play these harnesses: files, or folders or runs of them", action="extend", nargs="+", metavar="FILE_OR_DIR"
        ),
    ] = None
    rollouts: Annotated[Count, Option("episodes for each task or harness")] = 1


@takes(EvalSettings)
async def evaluate_async(settings: EvalSettings) -> EvalResult:
    """Play `rollouts` episodes of each task, or of each harness (a file, a folder of them, or a `Harness`)."""
    rollouts = settings.rollouts
    chosen = chosen_harnesses(settings.harness, settings)
    async with prepare(settings, [h for _, h in chosen]) as ready:
        chosen = chosen or [(None, bare) for bare in bare_tasks(ready.envs, ready.envs.main, settings)]
        if ready.workers and settings.agent == "learner" and not settings.concurrency:  # they start while it practises
            ready.workers.start()
        player = ready.agents.player(settings.agent)
        names = [f"{h.task} ({harness_id(h)})" if h.components or h.seed else h.task for _, h in chosen]
        stored = {"agent": player.name, "tasks": names}
        played: list[Counter[Ending]] = [Counter() for _ in chosen]
        if seen := ready.skill_source.sources_among(h.task for _, h in chosen):
            ready.reporter.warn(f"The skills came from {len(seen):,} of these tasks, so this is no held-out result.")
        with ready.run("eval", stored, free=True) as (runner, folder):
            player = ready.skill_source.given_to(player, runner)

            def count(place: int, ending: Ending) -> None:
                played[place][ending] += 1
                ready.reporter.advance()

            def result() -> EvalResult:
                run = str(folder) if folder else None
                return _summary(chosen, played, tuple(ready.reporter.warnings), runner.ledger.rows, run)

            try:
                with ready.reporter.counting("episodes", len(chosen) * rollouts):
                    await runner.measure([h for _, h in chosen], player, rollouts, count)
            except RunStopped as stop:
                raise RunStopped(str(stop), result()) from None
            return result()


evaluate = blocking(evaluate_async)


def chosen_harnesses(harness: Several[HarnessArg] | None, settings: TaskSettings) -> list[tuple[str | None, Harness]]:
    """The distinct harnesses that the options leave; empty if none were given."""
    read = read_harnesses(listed(harness))
    if read and settings.split:
        raise InputError(f"A harness names its own task, so {arg('split')} cannot go with {arg('harness')}.")
    tasks = listed(settings.task)
    distinct = {harness_id(h): (file, h) for file, h in reversed(read) if not tasks or h.task in tasks}
    if read and not distinct:
        raise InputError(f"No harness given is for {arg('task', tasks[0])}.")
    return list(reversed(distinct.values()))[: settings.limit]


def _summary(
    chosen: Sequence[tuple[str | None, Harness]],
    played: Sequence[Counter[Ending]],
    warnings: tuple[str, ...],
    spending: tuple[Spending, ...],
    run: str | None,
) -> EvalResult:
    everything: Counter[Ending] = Counter()
    wins: list[tuple[float, int]] = []
    scores: list[tuple[float, int]] = []
    for group in played:
        everything.update(group)
        verdicts = [p.verdict for p in group.elements() if p.verdict]
        wins.append((sum(v.success for v in verdicts), len(verdicts)))
        scores.append((fsum(v.reward("score") for v in verdicts), len(verdicts)))
    whole = _task("", None, everything)
    return EvalResult(
        episodes=whole.episodes,
        errors=whole.errors,
        success_rate=whole.success_rate,
        interval=whole.interval and clustered(wins),
        mean_score=whole.mean_score,
        score_interval=whole.interval and clustered(scores),
        mean_steps=whole.mean_steps,
        stops=dict(sorted(Counter(p.stop.value for p in everything.elements()).items())),
        tasks=tuple(_task(h.task, file, group) for (file, h), group in zip(chosen, played, strict=True)),
        error_messages=tuple(sorted({p.error for p in everything if p.error}))[:10],
        warnings=warnings,
        spending=spending,
        run=run,
    )


def _task(task: str, file: str | None, played: Counter[Ending]) -> TaskResult:
    verdicts = [p.verdict for p in played.elements() if p.verdict]
    if not verdicts:
        return TaskResult(task, file, 0, played.total(), None, None, None, None)
    wins, count = sum(verdict.success for verdict in verdicts), len(verdicts)
    score = fsum(verdict.score for verdict in verdicts) / count
    steps = sum(p.steps * times for p, times in played.items() if p.verdict) / count
    return TaskResult(task, file, count, played.total() - count, wins / count, wilson(wins, count), score, steps)
