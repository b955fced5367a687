"""`envrig report`: a run as one HTML file."""

from collections.abc import Callable, Sequence
from pathlib import Path

from envrig.api.options import PathArg, listed, require_positive
from envrig.report import EPISODES, write_page
from envrig.runtime.store import run_folder


def write_report(run: PathArg, *, task: str | Sequence[str] = (), episodes: int = EPISODES) -> Path:
    """Write `report.html` into a run's folder, finished or not. `task` and `episodes` choose what its viewer holds."""
    require_positive("episodes", episodes)
    return write_page(run_folder(Path(run)), listed(task), episodes)


def leave_report(folder: Path, say: Callable[[str], None]) -> None:
    """At the end of a run, whose results stand whether or not its report can be written."""
    try:
        say(f"Report: {write_page(folder)}")
    except Exception as error:
        say(f"The report was not written; `envrig report {folder}` tries again. {type(error).__name__}: {error}")
