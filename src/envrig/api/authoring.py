"""`envrig duel author`: have a model write environments, and repair them from the audit's faults."""

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

from envrig.api.blocking import blocking
from envrig.api.options import PathArg, Setup, listed, require_one_of
from envrig.api.progress import Reporter
from envrig.api.run import prepare
from envrig.core.errors import InputError, RunStopped
from envrig.core.rates import seed_of
from envrig.duels.author import Author
from envrig.duels.contest import Contest
from envrig.duels.prompting import KINDS, Brief
from envrig.duels.record import FORMAT, Entry, Record, StoredFinding
from envrig.duels.result import fault_kinds
from envrig.duels.tournament import Rules, Tournament
from envrig.runtime.ledger import Spending
from envrig.runtime.runner import all_of
from envrig.runtime.store import FILE_NAME
from envrig.system.files import write_whole

ROUNDS = 2
INVALID = "invalid"
"""The subfolder for refused files, which `authored:` does not read."""
_MOST = 10_000
_LONGEST_TOPIC = 4000


class ModelOptions(TypedDict, total=False):
    """The shared options that apply where models bring the environments."""

    model_options: Mapping[str, Any]
    timeout: float
    seed: int
    concurrency: int | None
    max_tokens: int | None
    max_cost: float | None
    out: PathArg | None
    runs: PathArg | None
    progress: bool


@dataclass(frozen=True, slots=True)
class WrittenEnvironment:
    """Its last draft. `file` is None for a run that is kept in memory."""

    name: str
    file: str | None
    ok: bool
    repairs: int
    kind: str | None
    goal: str | None
    faults: tuple[StoredFinding, ...]
    warnings: tuple[StoredFinding, ...]
    source: str


@dataclass(frozen=True, slots=True)
class AuthoringResult:
    """`ok` says that every environment asked for is valid. The `errors` met an outage, and are in no other count."""

    ok: bool
    model: str
    environments: tuple[WrittenEnvironment, ...]
    valid_first_try: int
    valid_after_repair: int
    first_try_faults: dict[str, int]
    faults_after_repair: dict[str, int]
    errors: int
    error_messages: tuple[str, ...]
    spending: tuple[Spending, ...]
    run: str | None


async def author_async(
    *,
    model: str,
    kind: str | Sequence[str] = (),
    topic: str | None = None,
    rounds: int = ROUNDS,
    count: int = 1,
    **options: Unpack[ModelOptions],
) -> AuthoringResult:
    """Write `count` environments into `out`, each with up to `rounds` repairs. `authored:OUT` serves the valid ones."""
    briefs, settings = commission(kind, topic, rounds, count, options.get("seed", 0))
    setup = setup_for("author", options, [model, settings])
    folder = None if setup.out is None else Path(setup.out)
    if folder and not (folder / FILE_NAME).exists() and (taken := next(folder.glob("env-*.py"), None)):
        raise InputError(f"--out {folder} already holds {taken.name}, from elsewhere. Choose another folder.")
    async with prepare(setup) as ready:
        writer = ready.cast.model(model)
        with ready.run("author", {**settings, "model": writer.name}, free=False) as (runner, _):
            record, authors = Record(runner.store), [Author(writer, writer, runner)]
            record.enter("authors", [writer.name])
            writing = Tournament(Rules(briefs, rounds), authors, (), runner, record, partial(phase, ready.reporter))

            def result() -> AuthoringResult:
                entries = [entry for brief in briefs if (entry := record.entry(writer.name, brief.name))]
                first, last = ([entry.drafts[place] for entry in entries] for place in (0, -1))
                valid = sum(draft.ok for draft in last)
                return AuthoringResult(
                    ok=valid == count,
                    model=writer.name,
                    environments=tuple(_written(entry, folder) for entry in entries),
                    valid_first_try=sum(draft.ok for draft in first),
                    valid_after_repair=valid,
                    first_try_faults=fault_kinds(first),
                    faults_after_repair=fault_kinds(last),
                    errors=len(writing.outages),
                    error_messages=tuple(sorted(set(writing.outages))),
                    spending=runner.ledger.rows,
                    run=str(folder) if folder else None,
                )

            try:
                await writing.write()
            except RunStopped as stop:
                raise RunStopped(str(stop), result()) from None
            return result()


author = blocking(author_async)


def commission(
    kind: str | Sequence[str], topic: str | None, rounds: int, count: int, seed: int, fewest: int = 1
) -> tuple[list[Brief], dict[str, Any]]:
    """The briefs, and what a resumed run must keep the same about them."""
    kinds = [str(name).strip().lower() for name in listed(kind)]
    for name in kinds:
        require_one_of("kind", name, *KINDS)
    require_within("rounds", rounds, 0, _MOST)
    require_within("count", count, fewest, _MOST)
    if len(topic := (topic or "").strip()) > _LONGEST_TOPIC:
        raise InputError(f"--topic has {len(topic):,} characters, and may have {_LONGEST_TOPIC:,}.")
    briefs = [Brief.of(number, kinds, topic, seed) for number in range(1, count + 1)]
    return briefs, {"duel_format": FORMAT, "env": ["authored"], "kind": kinds, "topic": topic or None, "rounds": rounds}


def require_within(name: str, value: int, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise InputError(f"--{name} is a whole number from {least} to {most:,}, not {value!r}.")


def setup_for(command: str, options: Mapping[str, Any], identity: object, *also: str) -> Setup:
    """Without `out`, the folder is named for the players too, though they are no settings of the run."""
    if unknown := options.keys() - {*ModelOptions.__annotations__, *also}:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    out, runs = options.get("out"), options.get("runs")
    if out is None and runs is not None:
        shaping = [options.get(name) or None for name in ("seed", "model_options", *also)]
        out = Path(runs, f"{command}-{seed_of(identity, shaping):08x}")
    # Nobody plays as `agent`, and a free one keeps the run from warning that it reports no tokens.
    return Setup.of({**options, "env": Contest, "agent": "idle", "out": out})


async def phase(reporter: Reporter, what: str, jobs: Sequence[Awaitable[None]]) -> None:
    async def counted(job: Awaitable[None]) -> None:
        await job
        reporter.advance()

    with reporter.counting(what, len(jobs)):
        await all_of(map(counted, jobs))


def save_source(entry: Entry, path: Path) -> None:
    write_whole(path, entry.standing.source.encode())


def _written(entry: Entry, folder: Path | None) -> WrittenEnvironment:
    draft = entry.standing
    path = folder and (folder if draft.ok else folder / INVALID) / f"{entry.name}.py"
    if path and not path.exists():  # the user may have edited it since
        save_source(entry, path)
    return WrittenEnvironment(
        *(entry.name, str(path) if path else None, draft.ok, len(entry.drafts) - 1, draft.kind, draft.goal),
        faults=draft.faults,
        warnings=draft.warnings,
        source=draft.source,
    )
