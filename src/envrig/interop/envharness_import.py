"""Writes harness files for the checkpoints and corpus rows of Google's EnvHarness."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.harness.file import load_harness, save_harness
from envrig.harness.spec import Harness
from envrig.interop.envharness_convert import Problem, convert
from envrig.interop.envharness_rows import Row, rows_in
from envrig.interop.logs.files import files_in
from envrig.runtime.runner import harness_id

_NAME_LENGTH = 80


@dataclass(frozen=True, slots=True)
class ImportedHarness:
    """A harness file, and the `FILE:LINE` that it came from."""

    source: str
    file: str
    task: str


@dataclass(frozen=True, slots=True)
class ImportFault:
    """A problem with one row.

    With the kinds dead_hook, reward and unknown_tool, the rest of the row is imported. With broken, empty and exists,
    no file is written.
    """

    source: str
    kind: str
    message: str


@dataclass(frozen=True, slots=True)
class ImportResult:
    """What `import_envharness` wrote, and what it could not convert."""

    ok: bool
    rows: int
    harnesses: tuple[ImportedHarness, ...]
    faults: tuple[ImportFault, ...]


def import_files(paths: Sequence[Path], folder: Path, env: str | None, tasks: Sequence[str]) -> ImportResult:
    """Convert each row into `folder`. `env` and `tasks`, if given, replace the row's own."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{arg('out', folder)} is a file. Name a folder.")
    rows, faults = _read([file for given in paths for file in files_in(given)])
    written: list[ImportedHarness] = []
    for file, line, row in rows:
        source = f"{file}:{line}"
        harnesses, problems = ([], [Problem("broken", row)]) if isinstance(row, str) else convert(row, env, tasks)
        for harness in harnesses:
            stem = re.sub(r"[^a-z0-9_-]+", "-", file.stem.lower()).strip("-")[:_NAME_LENGTH]
            path = folder / f"{stem}-{line}-{harness_id(harness)[:8]}.yaml"
            if problem := _save(harness, path):
                problems.append(problem)
            else:
                written.append(ImportedHarness(source, str(path), harness.task))
        faults += [ImportFault(source, *problem) for problem in problems]
    return ImportResult(not faults, len(rows), tuple(written), tuple(faults))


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


def _save(harness: Harness, path: Path) -> Problem | None:
    if not path.exists():
        try:
            save_harness(harness, path)
        except InputError as error:
            return Problem("broken", str(error))
        return None
    try:
        same = harness_id(load_harness(path)) == harness_id(harness)
    except InputError:
        same = False
    return (
        None if same else Problem("exists", f"{path} was edited, and is left as it is. Remove it to import it again.")
    )
