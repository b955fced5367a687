"""`envrig duel run`: models write environments, and play each other's."""

from collections.abc import Mapping
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from envrig.api.author import UpToMost, WritingSettings, briefs_of, open_reviewer, phase, run_settings
from envrig.api.blocking import blocking
from envrig.api.duel_players import enter_players, open_players
from envrig.api.keywords import Option, takes
from envrig.api.run import prepare
from envrig.api.settings import AgentArg, Count, PathArg, Several, Whole, Word, WorkerSettings, listed
from envrig.core.args import arg
from envrig.core.errors import InputError, RunStopped
from envrig.duels.author import Author
from envrig.duels.output import publish, save_entry
from envrig.duels.pool import read_pool
from envrig.duels.record import Record
from envrig.duels.result import DuelResult
from envrig.duels.tournament import Rules, Tournament
from envrig.envs.authored.env import SPLITS
from envrig.runtime.store import FILE_NAME

_AUDITED_SEEDS = sum(map(len, SPLITS.values()))
_LIST: dict[str, Any] = {"action": "extend", "nargs": "+"}


class DuelSettings(WritingSettings, WorkerSettings):
    STORED = ("count", "seeds", "countermoves", "judgements")
    model: Annotated[
        Several[AgentArg], Option("writes and plays; repeatable", "--models", "--author", "--agent", **_LIST)
    ] = ()
    solver: Annotated[
        Several[AgentArg],
        Option("only plays: a model, reference, random, idle or py:FILE:NAME", metavar="AGENT", **_LIST),
    ] = ()
    pool: Annotated[
        Several[PathArg],
        Option("files or folders to play too; `sound` is the built-in set", "--env", metavar="PATH", **_LIST),
    ] = ()
    count: Annotated[UpToMost, Option("environments that each model writes", "--limit")] = 3
    seeds: Annotated[
        Count, Field(le=_AUDITED_SEEDS), Option("of each environment, played without and with the hint")
    ] = 4
    countermoves: Annotated[UpToMost, Option("environments that an author revises, once each")] = 1
    judgements: Annotated[
        Whole, Field(ge=0, le=2 * _AUDITED_SEEDS), Option("episodes of each solver and environment to judge")
    ] = 2
    max_steps: Annotated[Count | None, Option("replace the environments' step budgets")] = None
    action_format: Annotated[Word[Literal["tools", "text"]], Option("how a model gives its actions")] = "tools"
    author_options: Annotated[Mapping[str, Any] | None, Option("extra fields of the requests that write files")] = None
    out: Annotated[
        PathArg | None,
        Option("the run's folder; name it again to resume or add players (default: under runs/)", metavar="RUN"),
    ] = None


@takes(DuelSettings)
async def duel_async(settings: DuelSettings) -> DuelResult:
    """Each `model` writes `count` environments and plays all valid ones; a `solver`, or any other agent, only plays.

    Called again with the same `out` and more players or a larger `pool`, it plays what is missing.
    """
    count, author_options = settings.count, settings.author_options
    briefs, stored = briefs_of(settings, count)
    stored |= settings.stored()
    given, models, others = read_pool(listed(settings.pool)), listed(settings.model), listed(settings.solver)
    names = [
        getattr(one, "__name__", None) or (one.name if hasattr(one, "complete") else one) for one in (*models, *others)
    ]
    run = run_settings("duel", settings, [stored, given, author_options, names], "action_format", "max_steps")
    async with prepare(run) as ready, aclosing(open_players(ready, models, others, author_options or {})) as players:
        if not (players.writers and count) and not given and not _holds_a_run(run.out):
            raise InputError(f"There is nothing to play. Give {arg('model')}, to write environments, or {arg('pool')}.")
        # `enter_players` keeps the models' options, so that a tournament without models binds none that enter later.
        stored |= {"action_format": settings.action_format, "model_options": None}
        reviewer_in = open_reviewer(ready.agents, settings)
        with ready.run("duel", stored, free=False) as (runner, folder):
            record, reviewer = Record(runner.store), reviewer_in(runner)
            enter_players(record, players, authoring=bool(count), pool=bool(given))
            authors = [Author(writer, judge, runner, reviewer) for writer, judge in players.writers] if count else []
            rules = Rules(briefs, settings.rounds, settings.seeds, settings.countermoves, settings.judgements)
            show, save = partial(phase, ready.reporter), partial(save_entry, folder)
            tournament = Tournament(rules, authors, players.solvers, runner, record, show, save)
            try:
                await tournament.enter_pool(given, reviewer)
                await tournament.run()
            except RunStopped as stop:
                raise RunStopped(str(stop), publish(tournament, folder, list(ready.reporter.warnings))) from None
            return publish(tournament, folder, list(ready.reporter.warnings))


duel = blocking(duel_async)


def _holds_a_run(out: PathArg | None) -> bool:
    return out is not None and Path(out, FILE_NAME).is_file()
