"""`envrig eval`: measure an agent."""

from collections import Counter
from dataclasses import replace
from typing import Annotated, Self

from pydantic import model_validator

from envrig.api.blocking import blocking
from envrig.api.environments import bare_tasks, chosen_harnesses, open_envs
from envrig.api.keywords import Option, takes
from envrig.api.run import prepare
from envrig.api.settings import Count, Dial, HarnessArg, RunSettings, Several, listed
from envrig.api.templates import TemplateRun, applied, read_templates
from envrig.core.args import arg
from envrig.core.errors import InputError, RunStopped
from envrig.harness.spec import Harness
from envrig.harness.stock import Template
from envrig.runtime.codec import Ending
from envrig.runtime.eval_result import EvalResult, stored_episodes, summarize
from envrig.runtime.pass_k import with_pass_k
from envrig.runtime.runner import harness_id


class EvalSettings(RunSettings):
    STORED = ("rollouts",)
    harness: Annotated[
        Several[HarnessArg] | None,
        Option(
            "play these harnesses or templates: files, folders or runs of them, `stock` or `stock:NAME`",
            action="extend",
            nargs="+",
            metavar="FILE_OR_DIR",
        ),
    ] = None
    dial: Annotated[Dial | None, Option("set the dial of every template, from 0 to 1")] = None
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
    """Play `rollouts` episodes of each task, or of each harness (a file, a folder of them, or a `Harness`).

    A template is played on each chosen task on which it can be certified, and compared with the bare tasks.
    """
    rollouts = settings.rollouts
    templates, chosen, leading = _given(settings)
    async with prepare(settings, leading) as ready:
        bares = bare_tasks(ready.envs, ready.envs.main, settings) if templates or not chosen else []
        known = {harness_id(harness) for _, harness in chosen}
        chosen += [(None, bare) for bare in bares if not known or harness_id(bare) not in known]
        if ready.workers and settings.agent == "learner" and not settings.concurrency:  # they start while it trains
            ready.workers.start()
        player = ready.agents.player(settings.agent)
        harnesses = [harness for _, harness in chosen]
        names = [f"{h.task} ({harness_id(h)})" if h.components or h.seed else h.task for h in harnesses]
        stored: dict[str, object] = {"agent": player.name, "tasks": names}
        if templates:
            stored["templates"] = [f"{t.name} ({harness_id(applied(t, bares[0]))})" for t in templates]
        endings: list[Counter[Ending]] = [Counter() for _ in chosen]
        if seen := ready.skill_source.sources_among(h.task for h in harnesses):
            ready.reporter.warn(f"The skills came from {len(seen):,} of these tasks, so this is no held-out result.")
        with ready.run("eval", stored, free=True) as (runner, folder):
            player = ready.skill_source.given_to(player, runner)

            async def play(start: int) -> None:
                def count(place: int, ending: Ending) -> None:
                    endings[start + place][ending] += 1
                    ready.reporter.advance()

                with ready.reporter.counting("episodes", (len(harnesses) - start) * rollouts):
                    await runner.measure(harnesses[start:], player, rollouts, count)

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
                pairings = TemplateRun(templates, bares, runner, player, rollouts)
                await play(0)
                if templates:
                    start, played = len(harnesses), set(map(harness_id, harnesses))
                    harnesses += [h for h in await pairings.certified(ready.reporter) if harness_id(h) not in played]
                    chosen += [(None, harness) for harness in harnesses[start:]]
                    endings += [Counter() for _ in harnesses[start:]]
                    await pairings.play_controls(ready.reporter)
                    await play(start)
                    pairings.count_changes()
            except RunStopped as stop:
                raise RunStopped(str(stop), result()) from None
            return result()


evaluate = blocking(evaluate_async)


def harnesses_at_most(settings: EvalSettings) -> list[Harness]:
    """What would be played if every pairing were certified. Empty stands for the bare tasks."""
    templates, chosen, leading = _given(settings)
    harnesses = [harness for _, harness in chosen]
    if templates:
        with open_envs(settings, leading) as envs:
            bares = bare_tasks(envs, envs.main, settings)
        harnesses += [*bares, *(applied(template, bare) for template in templates for bare in bares)]
    return harnesses


def _given(settings: EvalSettings) -> tuple[list[Template], list[tuple[str | None, Harness]], list[Harness]]:
    """The templates, the harnesses that have a task with their files, and those that pick the main environment."""
    templates, others = read_templates(listed(settings.harness), settings.dial)
    chosen = chosen_harnesses(others, settings.replace(split=None) if templates else settings)
    with_env = [] if settings.env else [template.harness for template in templates if template.harness.env]
    return templates, chosen, [harness for _, harness in chosen] or with_env
