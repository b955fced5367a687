"""`envrig duel run`: models write environments, and play each other's."""

from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic_core import to_json

from envrig.api.authoring import INVALID, UpToMost, WritingSettings, commission, phase, run_settings, save_source
from envrig.api.blocking import blocking
from envrig.api.duelling_players import cast_players, enter_players, enter_pool, read_pool
from envrig.api.keywords import Option, takes
from envrig.api.run import prepare
from envrig.api.settings import AgentArg, Count, PathArg, Several, Whole, Word, WorkerSettings, listed
from envrig.core.args import arg
from envrig.core.errors import InputError, RunStopped
from envrig.duels.author import Author
from envrig.duels.record import POOL, Record
from envrig.duels.result import DuelResult, duel_result
from envrig.duels.tables import csv_tables
from envrig.duels.tournament import Rules, Tournament
from envrig.envs.authored.env import SPLITS
from envrig.runtime.store import FILE_NAME
from envrig.system.files import write_whole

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
    briefs, stored = commission(settings, count)
    stored |= settings.stored()
    given, models, others = read_pool(listed(settings.pool)), listed(settings.model), listed(settings.solver)
    names = [
        getattr(one, "__name__", None) or (one.name if hasattr(one, "complete") else one) for one in (*models, *others)
    ]
    run = run_settings("duel", settings, [stored, given, author_options, names], "action_format", "max_steps")
    async with prepare(run) as ready, aclosing(cast_players(ready, models, others, author_options or {})) as players:
        if not (players.writers and count) and not given and not _holds_a_run(run.out):
            raise InputError(f"There is nothing to play. Give {arg('model')}, to write environments, or {arg('pool')}.")
        # `enter_players` keeps the models' options, so that a tournament without models binds none that enter later.
        stored |= {"action_format": settings.action_format, "model_options": None}
        with ready.run("duel", stored, free=False) as (runner, folder):
            record = Record(runner.store)
            enter_players(record, players, authoring=bool(count), pool=bool(given))
            await enter_pool(record, given)
            authors = [Author(writer, judge, runner) for writer, judge in players.writers] if count else []
            rules = Rules(briefs, settings.rounds, settings.seeds, settings.countermoves, settings.judgements)
            tournament = Tournament(rules, authors, players.solvers, runner, record, partial(phase, ready.reporter))
            try:
                await tournament.run()
            except RunStopped as stop:
                raise RunStopped(str(stop), _published(tournament, folder, list(ready.reporter.warnings))) from None
            return _published(tournament, folder, list(ready.reporter.warnings))


duel = blocking(duel_async)


def _holds_a_run(out: PathArg | None) -> bool:
    return out is not None and Path(out, FILE_NAME).is_file()


def _published(tournament: Tournament, folder: Path | None, warnings: list[str]) -> DuelResult:
    record, result = tournament.record, duel_result(tournament.record.store)
    present = {solver.name for solver in tournament.solvers}
    if (result.missing or result.unwritten) and (absent := [name for name in result.solvers if name not in present]):
        warnings.append(f"Not in this command, so any cells that they lack stay empty: {', '.join(absent)}.")
    if refused := [entry.name for entry in result.environments if entry.author == POOL and not entry.valid]:
        warnings.append(f"The audit refused {', '.join(refused)} of the pool. `envrig duel audit` says why.")
    result = replace(
        result,
        errors=result.errors + len(tournament.outages),
        error_messages=(*sorted(set(tournament.outages)), *result.error_messages),
        warnings=(*warnings, *result.warnings),
        run=str(folder) if folder else None,
    )
    if folder:
        for entry in record.entries():
            save_source(entry, folder / "environments" / ("" if entry.valid else INVALID) / f"{entry.stem}.py")
        write_whole(folder / "result.json", to_json(result, indent=2))
        for name, text in csv_tables(result).items():
            write_whole(folder / name, text.encode())
    return result
