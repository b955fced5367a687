"""A task's answer key. It stays in envrig's process: no workspace is given a gold file."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from envrig.core.errors import EpisodeError
from envrig.envs.spreadsheetbench._cells import Values, load, values_of
from envrig.envs.spreadsheetbench._dataset import Case, Task, find_cases
from envrig.envs.spreadsheetbench._ranges import Area, parse_areas

KINDS = ("sound", "trivial", "unwinnable")


@dataclass(frozen=True, slots=True)
class Expected:
    """One case. Its `areas` all name their sheet."""

    input: Path
    areas: tuple[Area, ...]
    values: Values

    def holds_for(self, path: Path) -> bool:
        """The verdict on one of the benchmark's own workbooks, as it is stored."""
        return _read(path, self.areas)[1] == self.values


def cases_of(root: Path, task: Task) -> Iterator[Expected]:
    """Read the cases lazily. A task that cannot be graded raises EpisodeError, so that the run goes on."""
    try:
        areas = parse_areas(task.answer_position)
    except ValueError as error:
        raise EpisodeError(
            f"Task {task.id} cannot be graded by its answer_position: {error}. Correct it in {root / 'dataset.json'}, "
            "with both corners in full, as in 'Sheet1'!B2:D4."
        ) from None
    return (_expected(case, areas) for case in find_cases(root, task))


def kind_of(root: Path, task: Task) -> str:
    """One of `KINDS`. It reads no more workbooks than it must."""
    if all(case.holds_for(case.input) for case in cases_of(root, task)):
        return "trivial"
    inputs = [case.input.read_bytes() for case in find_cases(root, task)]
    if len(set(inputs)) < len(inputs):
        answers: dict[bytes, Values] = {}
        for given, case in zip(inputs, cases_of(root, task), strict=True):
            if answers.setdefault(given, case.values) != case.values:
                return "unwinnable"
    return "sound"


def _expected(case: Case, written: tuple[Area, ...]) -> Expected:
    areas, values = _read(case.gold, written)
    if missing := [area.sheet for area in areas if area.sheet not in values]:
        raise EpisodeError(f"{case.gold} has no sheet {missing[0]!r}. Correct the task's answer_position.")
    return Expected(case.input, areas, values)


def _read(path: Path, areas: tuple[Area, ...]) -> tuple[tuple[Area, ...], Values]:
    try:
        return _parsed(path.resolve(), path.stat().st_mtime_ns, areas)
    except Exception as error:  # openpyxl has no error of its own for a damaged file
        raise EpisodeError(f"{path} is not a readable workbook ({error!s:.200}). Unpack the data again.") from None


@lru_cache(maxsize=128)
def _parsed(path: Path, _modified: int, areas: tuple[Area, ...]) -> tuple[tuple[Area, ...], Values]:
    book = load(path)
    areas = tuple(area._replace(sheet=area.sheet or book.sheetnames[0]) for area in areas)
    return areas, values_of(book, areas)
