"""`envrig duel run`: models write environments, and play each other's."""

from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack

from pydantic_core import to_json

from envrig.api.authoring import (
    INVALID,
    ROUNDS,
    ModelOptions,
    commission,
    phase,
    require_within,
    save_source,
    setup_for,
)
from envrig.api.blocking import blocking
from envrig.api.duelling_players import cast_players, enter_players, enter_pool, read_pool
from envrig.api.options import PathArg, listed
from envrig.api.run import prepare
from envrig.core.errors import InputError, RunStopped
from envrig.core.session import Agent
from envrig.duels.author import Author
from envrig.duels.record import POOL, Record
from envrig.duels.result import DuelResult, duel_result
from envrig.duels.tables import csv_tables
from envrig.duels.tournament import Rules, Tournament
from envrig.envs.authored.env import SPLITS
from envrig.runtime.store import FILE_NAME
from envrig.system.files import write_whole

_AUDITED_SEEDS = sum(map(len, SPLITS.values()))


class DuelOptions(ModelOptions, total=False):
    action_format: Literal["tools", "text"]
    max_steps: int | None
    workers: int | None
    ray: str | None


async def duel_async(
    *,
    model: str | Agent | Sequence[str | Agent] = (),
    solver: str | Agent | Sequence[str | Agent] = (),
    pool: PathArg | Sequence[PathArg] = (),
    kind: str | Sequence[str] = (),
    topic: str | None = None,
    rounds: int = ROUNDS,
    count: int = 3,
    seeds: int = 4,
    countermoves: int = 1,
    judgements: int = 2,
    author_options: Mapping[str, Any] | None = None,
    **options: Unpack[DuelOptions],
) -> DuelResult:
    """Each `model` writes `count` environments and plays all valid ones; a `solver`, or any other agent, only plays.

    Called again with the same `out` and more players or a larger `pool`, it plays what is missing.
    """
    briefs, settings = commission(kind, topic, rounds, count, options.get("seed", 0), fewest=0)
    require_within("seeds", seeds, 1, _AUDITED_SEEDS)
    require_within("countermoves", countermoves, 0, 10_000)
    require_within("judgements", judgements, 0, 2 * _AUDITED_SEEDS)
    if options.get("action_format", "tools") not in ("tools", "text"):
        raise InputError("--action-format is tools or text in a tournament, whose environments list no choices.")
    settings |= {"count": count, "seeds": seeds, "countermoves": countermoves, "judgements": judgements}
    given, models, others = read_pool(listed(pool)), listed(model), listed(solver)
    identity = [settings, given, author_options, [getattr(agent, "__name__", agent) for agent in (*models, *others)]]
    workers, ray = options.pop("workers", None), options.pop("ray", None)  # they do not name the run
    setup = replace(setup_for("duel", options, identity, "action_format", "max_steps"), workers=workers, ray=ray)
    async with prepare(setup) as ready, aclosing(cast_players(ready, models, others, author_options or {})) as players:
        if not (players.writers and count) and not given and not _holds_a_run(setup.out):
            raise InputError("There is nothing to play. Give a --model that writes environments, or a --pool.")
        # `enter_players` keeps the models' options, so that a tournament without models binds none that enter later.
        settings |= {"action_format": setup.action_format, "model_options": None}
        with ready.run("duel", settings, free=False) as (runner, folder):
            record = Record(runner.store)
            enter_players(record, players, authoring=bool(count), pool=bool(given))
            await enter_pool(record, given)
            authors = [Author(writer, judge, runner) for writer, judge in players.writers] if count else []
            rules = Rules(briefs, rounds, seeds, countermoves, judgements)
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
