"""`envrig import`: harness files from the checkpoints and corpus rows of Google's EnvHarness."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from envrig.api.keywords import Option, Settings, takes
from envrig.api.settings import EnvArg, PathArg, Several, listed
from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.harness.file import load_harness, save_harness
from envrig.harness.spec import Harness
from envrig.interop.envharness_convert import Remark, convert
from envrig.interop.envharness_rows import Row, rows_in
from envrig.interop.logs.files import files_in
from envrig.runtime.lookup import Source
from envrig.runtime.runner import harness_id

_NAME_LENGTH = 80


@dataclass(frozen=True, slots=True)
class Imported:
    """A harness file, and the `FILE:LINE` that it came from."""

    source: str
    file: str
    task: str


@dataclass(frozen=True, slots=True)
class ImportFault:
    """`kind` is dead_hook, reward or unknown_tool, which leave the rest of a row usable; or broken, empty or exists."""

    source: str
    kind: str
    message: str


@dataclass(frozen=True, slots=True)
class Import:
    ok: bool
    rows: int
    harnesses: tuple[Imported, ...]
    faults: tuple[ImportFault, ...]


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
def import_envharness(settings: ImportSettings) -> Import:
    """Convert every row that can be, and report on the rest. `task` applies each row to other tasks than its own."""
    folder, name, tasks = Path(settings.out), _name_of(settings.env) if settings.env else None, listed(settings.task)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{arg('out', folder)} is a file. Name a folder.")
    rows, faults = _read([file for given in listed(settings.files) for file in files_in(Path(given))])
    written: list[Imported] = []
    for file, line, row in rows:
        source = f"{file}:{line}"
        harnesses, remarks = ([], [Remark("broken", row)]) if isinstance(row, str) else convert(row, name, tasks)
        for harness in harnesses:
            stem = re.sub(r"[^a-z0-9_-]+", "-", file.stem.lower()).strip("-")[:_NAME_LENGTH]
            path = folder / f"{stem}-{line}-{harness_id(harness)[:8]}.yaml"
            if remark := _save(harness, path):
                remarks.append(remark)
            else:
                written.append(Imported(source, str(path), harness.task))
        faults += [ImportFault(source, *remark) for remark in remarks]
    return Import(not faults, len(rows), tuple(written), tuple(faults))


def _name_of(env: EnvArg) -> str:
    source = Source.of(env)
    if not source.is_own:
        source.factory()  # refuses a misspelt name, which would go into every file
    return source.name


def _read(files: Sequence[Path]) -> tuple[list[tuple[Path, int, Row | str]], list[ImportFault]]:
    rows, faults = [], []
    for file in files:
        try:
            rows += [(file, line, row) for line, row in rows_in(file)]
        except InputError as error:
            faults.append(ImportFault(str(file), "broken", str(error).removeprefix(str(file)).lstrip(":, ")))
    if not rows:
        causes = "\n".join(f"{fault.source}: {fault.message}" for fault in faults[:5])
        raise InputError(causes or "There is no JSON or JSONL file to import.")
    return rows, faults


def _save(harness: Harness, path: Path) -> Remark | None:
    if not path.exists():
        try:
            save_harness(harness, path)
        except InputError as error:
            return Remark("broken", str(error))
        return None
    try:
        same = harness_id(load_harness(path)) == harness_id(harness)
    except InputError:
        same = False
    return None if same else Remark("exists", f"{path} was edited, and is left as it is. Remove it to import it again.")
