"""`envrig report`: a run as one HTML file."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from pydantic import Field

from envrig.api.keywords import Option, Settings, takes
from envrig.api.settings import Count, PathArg, RunFolder, Several, listed
from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.report import EPISODES, write_page
from envrig.runtime.store import run_folder


class ReportSettings(Settings):
    run: RunFolder = Field(kw_only=False)
    task: Annotated[Several[str], Option("show only this task's episodes")] = ()
    episodes: Annotated[Count, Option("the most episodes to show")] = EPISODES


@takes(ReportSettings)
def write_report(settings: ReportSettings) -> Path:
    """Write `report.html` into a run's folder, finished or not. `task` and `episodes` choose what its viewer holds."""
    return write_page(run_folder(Path(settings.run)), listed(settings.task), settings.episodes)


def report_file(given: PathArg | None) -> Path | None:
    """The file of a `report` option. Call it before the work, so that a wrong name costs nothing."""
    path = None if given is None else Path(given)
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{arg('report', path)}: it should be a file whose name ends in .html.")
    return path


def leave_report(folder: Path, say: Callable[[str], None]) -> None:
    """Write the report at the end of a run. A failure is only reported, since the results are valid without it."""
    try:
        say(f"Report: {write_page(folder)}")
    except Exception as error:
        say(f"The report was not written; `envrig report {folder}` tries again. {type(error).__name__}: {error}")
