"""What the grader compares of a workbook: the stored values in the answer's areas, rounded by the official rules.

This file is also run as a script in a workspace, on the agent's workbooks, so it imports nothing of envrig.
"""

import datetime
import importlib
import json
import re
import sys
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

Areas: TypeAlias = Sequence[tuple[Any, int, int, int, int]]
Values: TypeAlias = dict[str, dict[str, float | str | list[float]]]
"""By sheet and cell, without empty cells and missing sheets. A list holds a duration's seconds."""

_DAY_ZERO = datetime.datetime(1899, 12, 30)


def load(path: Path, *, formulas: bool = False) -> Any:
    import openpyxl

    # It warns of each feature that it would not save again.
    warnings.filterwarnings("ignore", module=r"openpyxl\.")
    with path.open("rb") as file:
        return openpyxl.load_workbook(file, data_only=not formulas, keep_links=False)


def values_of(book: Any, areas: Areas) -> Values:
    found: Values = {area[0]: {} for area in areas if area[0] in _sheets(book)}
    for cell in _cells(book, areas):
        if cell.value is not None and cell.value != "":
            found[cell.parent.title][cell.coordinate] = _comparable(cell.value)
    return found


def _comparable(value: object) -> float | str | list[float]:
    match value:
        case datetime.datetime():
            since = value - _DAY_ZERO
            return float(round(since.days + since.seconds / 86_400))
        case datetime.time():
            return value.isoformat()[:-3]
        case datetime.timedelta():
            return [value.total_seconds()]
        case int() | float() | str():
            try:
                return round(float(value), 2)
            except ValueError:
                pass
    return str(value)


def _sheets(book: Any) -> dict[str, Any]:
    return {sheet.title: sheet for sheet in book.worksheets}


def _cells(book: Any, areas: Areas) -> Iterator[Any]:
    """Only the cells that the file holds, which openpyxl has no public way to list. An area may be whole columns."""
    for name, sheet in _sheets(book).items():
        blocks = [area[1:] for area in areas if area[0] == name]
        for (row, column), cell in sorted(sheet._cells.items()) if blocks else ():
            if any(top <= row <= bottom and left <= column <= right for top, left, bottom, right in blocks):
                yield cell


def _is_stale(path: Path, book: Any, areas: Areas) -> bool:
    """Whether a formula in the areas has no stored result, or one that the file itself says not to trust."""
    from openpyxl.worksheet.cell_range import CellRange

    with zipfile.ZipFile(path) as parts:
        names = [name for name in parts.namelist() if name.endswith(".xml")]
        if not any(re.search(rb"<(\w+:)?f[ >]", parts.read(name)) for name in names):
            return False
        distrusted = any(re.search(rb'fullCalcOnLoad="(1|true)"', parts.read(n)) for n in names if "workbook" in n)
    for name, sheet in _sheets(load(path, formulas=True)).items():
        blocks = [CellRange(None, left, top, right, bottom) for on, top, left, bottom, right in areas if on == name]
        for cell in sheet._cells.values() if blocks else ():
            if cell.data_type != "f":
                continue
            stored = book[name][cell.coordinate]
            # An array formula fills cells that do not hold it.
            filled = CellRange(getattr(cell.value, "ref", cell.coordinate))
            lacking = stored.value is None and stored.data_type == "n"
            if (distrusted or lacking) and not all(map(filled.isdisjoint, blocks)):
                return True
    return False


def _report(path: Path, areas: Areas, fresh: bool) -> Values | str | None:
    try:
        book = load(path)
        return "stale" if not fresh and _is_stale(path, book, areas) else values_of(book, areas)
    except Exception:  # a file that is no workbook fails in many ways, and each is the agent's failure
        return None


if __name__ == "__main__":
    sys.modules.update(dict.fromkeys(["numpy", "PIL"]))  # type: ignore[arg-type]  # openpyxl starts faster without
    importlib.import_module("openpyxl")  # here, so that its absence is not taken for a bad workbook
    jobs = json.loads(Path("jobs.json").read_bytes())
    Path("values.json").write_text(json.dumps([_report(Path(name), areas, fresh) for name, areas, fresh in jobs]))
