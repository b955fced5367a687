"""`envrig duel author`: have a model write environments, and repair them from the audit's faults."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from envrig.api.agents import AgentFactory, name_of_model
from envrig.api.blocking import blocking
from envrig.api.keywords import Option, takes
from envrig.api.progress import Reporter
from envrig.api.run import prepare
from envrig.api.settings import (
    BudgetSettings,
    Count,
    FolderSettings,
    ModelArg,
    PathArg,
    RunSettings,
    Several,
    Timeout,
    Whole,
    Word,
    listed,
)
from envrig.core.args import arg
from envrig.core.errors import InputError, RunStopped
from envrig.core.rates import seed_of
from envrig.duels.author import Author
from envrig.duels.contest import Contest
from envrig.duels.output import AuthoringResult, authoring_result, save_written
from envrig.duels.prompting import Brief
from envrig.duels.record import FORMAT, Record
from envrig.duels.tournament import Rules, Tournament
from envrig.runtime.pool import DEFAULT_TIMEOUT
from envrig.runtime.recorded_model import RecordedModel
from envrig.runtime.runner import Runner, all_of
from envrig.runtime.store import FILE_NAME

_MOST = 10_000
_LONGEST_TOPIC = 4000
UpToMost: TypeAlias = Annotated[Whole, Field(ge=0, le=_MOST)]


class WritingSettings(FolderSettings, BudgetSettings):
    """What `duel author` and `duel run` share."""

    kind: Annotated[
        Several[Word[Literal["sql", "cli", "service"]]], Option("sql, cli or service (default: each in turn)")
    ] = ()
    topic: Annotated[
        str | None, Option("what the environments are about (default: another everyday topic for each)", metavar="TEXT")
    ] = None
    rounds: Annotated[UpToMost, Option("repairs from the audit's faults, after the first try")] = 2
    reviewer: Annotated[
        ModelArg | None, Option("a model that also compares each file's tests with its goal, as in `duel audit`")
    ] = None
    timeout: Timeout = DEFAULT_TIMEOUT


class AuthorSettings(WritingSettings):
    model: Annotated[ModelArg, Option("the model that writes", "--author", "--agent")]
    count: Annotated[Count, Field(le=_MOST), Option("environments to write; may grow on resuming", "--limit")] = 1
    out: Annotated[
        PathArg | None,
        Option("gets the valid files, and the others in DIR/invalid (default: under runs/)", metavar="DIR"),
    ] = None


@takes(AuthorSettings)
async def author_async(settings: AuthorSettings) -> AuthoringResult:
    """Write `count` environments into `out`, each with up to `rounds` repairs. `authored:OUT` serves the valid ones."""
    briefs, stored = briefs_of(settings, settings.count)
    run = run_settings(
        "author",
        settings,
        [settings.model if isinstance(settings.model, str) else name_of_model(settings.model), stored],
    )
    folder = None if run.out is None else Path(run.out)
    if folder and not (folder / FILE_NAME).exists() and (taken := next(folder.glob("env-*.py"), None)):
        raise InputError(f"{arg('out', folder)} already holds {taken.name}, from elsewhere. Choose another folder.")
    async with prepare(run) as ready:
        writer = ready.agents.model(settings.model, scope="author")
        reviewer_in = open_reviewer(ready.agents, settings)
        with ready.run("author", {**stored, "model": writer.name}, free=False) as (runner, _):
            record, authors = Record(runner.store), [Author(writer, writer, runner, reviewer_in(runner))]
            record.enter("authors", [writer.name])
            rules, show = Rules(briefs, settings.rounds), partial(phase, ready.reporter)
            writing = Tournament(rules, authors, (), runner, record, show, partial(save_written, folder))
            try:
                await writing.write()
            except RunStopped as stop:
                raise RunStopped(str(stop), authoring_result(writing, folder)) from None
            return authoring_result(writing, folder)


author = blocking(author_async)


def briefs_of(settings: WritingSettings, count: int) -> tuple[list[Brief], dict[str, Any]]:
    """The briefs, and what a resumed run must keep the same about them."""
    kinds, rounds = listed(settings.kind), settings.rounds
    if len(topic := (settings.topic or "").strip()) > _LONGEST_TOPIC:
        raise InputError(f"{arg('topic')} has {len(topic):,} characters, and may have {_LONGEST_TOPIC:,}.")
    briefs = [Brief.of(number, kinds, topic, settings.seed) for number in range(1, count + 1)]
    stored = {"duel_format": FORMAT, "env": ["authored"], "kind": kinds, "topic": topic or None, "rounds": rounds}
    # Left out when there is none, since these settings also name the default folder.
    return briefs, stored | ({} if settings.reviewer is None else {"reviewer": name_of_model(settings.reviewer)})


def open_reviewer(agents: AgentFactory, settings: WritingSettings) -> Callable[[Runner], RecordedModel | None]:
    """Opens the model before the run begins, so that a bad name is refused before anything is stored."""
    model = None if settings.reviewer is None else agents.model(settings.reviewer, "reviewer", scope="judge")
    return lambda runner: None if model is None else RecordedModel(model, runner, "judge", variant=model.name)


def run_settings(command: str, settings: FolderSettings, identity: object, *also: str) -> RunSettings:
    """Without `out`, the folder is named for `identity`, such as the players, and for the fields in `also`."""
    out, given = settings.out, settings.given()
    if out is None and settings.runs is not None:
        shaping = [given.get(name) or None for name in ("seed", "model_options", *also)]
        out = Path(settings.runs, f"{command}-{seed_of(identity, shaping):08x}")
    # Nobody plays as `agent`, and a free one keeps the run from warning that it reports no tokens.
    return settings.as_a(RunSettings).replace(env=Contest, agent="idle", out=out)


async def phase(reporter: Reporter, what: str, jobs: Sequence[Awaitable[None]]) -> None:
    async def counted(job: Awaitable[None]) -> None:
        await job
        reporter.advance()

    with reporter.counting(what, len(jobs)):
        await all_of(map(counted, jobs))
