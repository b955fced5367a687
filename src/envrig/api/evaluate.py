"""`envrig eval`: measure an agent."""

from collections import Counter
from dataclasses import replace
from typing import Annotated, Self

from pydantic import model_validator

from envrig.api.blocking import blocking
from envrig.api.environments import bare_tasks, chosen_harnesses
from envrig.api.keywords import Option, takes
from envrig.api.run import prepare
from envrig.api.settings import Count, HarnessArg, RunSettings, Several
from envrig.core.args import arg
from envrig.core.errors import InputError, RunStopped
from envrig.runtime.codec import Ending
from envrig.runtime.eval_result import EvalResult, stored_episodes, summarize
from envrig.runtime.pass_k import with_pass_k
from envrig.runtime.runner import harness_id


class EvalSettings(RunSettings):
    STORED = ("rollouts",)
    harness: Annotated[
        Several[HarnessArg] | None,
        Option(
            "play these harnesses: files, or folders or runs of them", action="extend", nargs="+", metavar="FILE_OR_DIR"
        ),
    ] = None
    rollouts: Annotated[Count, Option("episodes for each task or harness")] = 1
    pass_k: Annotated[Count | None, Option("also give the chance of winning a task K times of K", metavar="K")] = None
    keep_episodes: Annotated[bool, Option("return the episodes, as the result's `played`", cli=False)] = False

    @model_validator(mode="after")
    def _enough_rollouts(self) -> Self:
        if self.pass_k and self.pass_k > self.rollouts:
            raise InputError(f"{arg('pass_k', self.pass_k)} needs at least {arg('rollouts', self.pass_k)}.")
        return self


@takes(EvalSettings)
async def evaluate_async(settings: EvalSettings) -> EvalResult:
    """Play `rollouts` episodes of each task, or of each harness (a file, a folder of them, or a `Harness`)."""
    rollouts = settings.rollouts
    chosen = chosen_harnesses(settings.harness, settings)
    async with prepare(settings, [h for _, h in chosen]) as ready:
        chosen = chosen or [(None, bare) for bare in bare_tasks(ready.envs, ready.envs.main, settings)]
        if ready.workers and settings.agent == "learner" and not settings.concurrency:  # they start while it trains
            ready.workers.start()
        player = ready.agents.player(settings.agent)
        harnesses = [harness for _, harness in chosen]
        names = [f"{h.task} ({harness_id(h)})" if h.components or h.seed else h.task for h in harnesses]
        stored = {"agent": player.name, "tasks": names}
        endings: list[Counter[Ending]] = [Counter() for _ in chosen]
        if seen := ready.skill_source.sources_among(h.task for h in harnesses):
            ready.reporter.warn(f"The skills came from {len(seen):,} of these tasks, so this is no held-out result.")
        with ready.run("eval", stored, free=True) as (runner, folder):
            player = ready.skill_source.given_to(player, runner)

            def count(place: int, ending: Ending) -> None:
                endings[place][ending] += 1
                ready.reporter.advance()

            def result() -> EvalResult:
                run = str(folder) if folder else None
                kept = (
                    stored_episodes(runner.store, harnesses, player.variant, rollouts) if settings.keep_episodes else ()
                )
                summary = summarize(
                    chosen, endings, tuple(ready.reporter.warnings), runner.ledger.rows, run, runner.store
                )
                return replace(with_pass_k(summary, settings.pass_k), played=tuple(kept))

            try:
                with ready.reporter.counting("episodes", len(chosen) * rollouts):
                    await runner.measure(harnesses, player, rollouts, count)
            except RunStopped as stop:
                raise RunStopped(str(stop), result()) from None
            return result()


evaluate = blocking(evaluate_async)
