"""`envrig import`: harness files from the checkpoints and corpus rows of Google's EnvHarness."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from envrig.api.keywords import Option, Settings, takes
from envrig.api.settings import EnvArg, PathArg, Several, listed
from envrig.interop.envharness_import import ImportResult, import_files
from envrig.runtime.lookup import Source


class ImportSettings(Settings):
    files: Annotated[
        Several[PathArg], Option("checkpoints (JSON) and corpus rows (JSONL)", nargs="+", metavar="FILE_OR_DIR")
    ] = Field(kw_only=False)
    out: Annotated[PathArg, Option("the folder for the harness files", metavar="DIR")]
    task: Annotated[Several[str], Option("apply every row to this task in place of its own")] = ()
    env: Annotated[
        EnvArg | None, Option("the environment to name in the files (default: each row's own)", metavar="NAME[:WHERE]")
    ] = None


@takes(ImportSettings)
def import_envharness(settings: ImportSettings) -> ImportResult:
    """Convert EnvHarness's checkpoints and corpus rows to harness files, and report the rows that do not convert."""
    env = _name_of(settings.env) if settings.env else None
    return import_files(list(map(Path, listed(settings.files))), Path(settings.out), env, listed(settings.task))


def _name_of(env: EnvArg) -> str:
    source = Source.of(env)
    if not source.is_own:
        source.factory()  # refuses a misspelt name, which would go into every file
    return source.name
