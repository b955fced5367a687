"""`envrig export`: a run's episodes in other tools' formats."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from envrig.api.keywords import Option, Settings, takes
from envrig.api.settings import ActionFormat, EnvArg, PathArg, RunFolder, Several, Word, listed
from envrig.interop.export import EpisodeFilter, ExportResult, export_run
from envrig.runtime.lookup import Source
from envrig.runtime.store import run_folder


class ExportSettings(Settings):
    run: RunFolder = Field(kw_only=False)
    format: Annotated[Word[Literal["atif", "chat"]] | None, Option("default: chat for a .jsonl file, else atif")] = None
    out: Annotated[
        PathArg | None, Option("default: the folder RUN/atif, or the file RUN/chat.jsonl", metavar="PATH")
    ] = None
    overwrite: Annotated[bool, Option("replace files that have other content")] = False
    wins: Annotated[bool, Option("only episodes that were won")] = False
    task: Annotated[Several[str], Option("only this task")] = ()
    purpose: Annotated[Several[str], Option("only this purpose, such as eval, baseline, measure or held-out")] = ()
    secret_solutions: Annotated[bool, Option("also episodes that play an environment's secret solution")] = False
    action_format: Annotated[ActionFormat | None, Option("of chats (default: the run's, else tools)")] = None
    env: Annotated[
        Several[EnvArg] | None,
        Option("reset each task to learn its tools, where the run lacks them", metavar="NAME[:WHERE]"),
    ] = None


@takes(ExportSettings)
def export_episodes(settings: ExportSettings) -> ExportResult:
    """Write what the agent saw and did: ATIF as a folder of JSON files, or chats as one JSONL file."""
    return export_run(
        run_folder(Path(settings.run)),
        None if settings.out is None else str(settings.out),
        EpisodeFilter(settings.wins, listed(settings.task), listed(settings.purpose), settings.secret_solutions),
        [Source.of(target) for target in listed(settings.env)],
        form=settings.format,
        action_format=settings.action_format,
        overwrite=settings.overwrite,
    )
