"""Reads the questions' CSV, also after a spreadsheet program has saved it."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from envrig.core.errors import InputError

UPSTREAM = "https://github.com/databricks/officeqa"

_NEEDED = ("uid", "question", "answer")
_DELIMITERS = ",;\t|"
_LARGEST = 50 * 2**20
_TITLE_LINES = 20
_MANGLED = {
    "a number rounded to scientific notation": re.compile(r"-?\d([.,]\d+)?E[+-]\d\d"),
    "a shortened date": re.compile(r"(\d\d?-)?(Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)(?(1)(-\d\d)?|-\d\d)"),
    "an error code": re.compile(r"#(#+|N/A|NAME\?|(VALUE|REF|NUM|DIV/0)!)"),
}
_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d{4,},\d+|\d+,(\d\d?|\d{4,})|\d{1,3}(\.\d{3})+,\d+) ?%?")


@dataclass(frozen=True, slots=True)
class Question:
    uid: str
    text: str
    answer: str
    sources: tuple[str, ...]
    difficulty: str
    line: int


def read_questions(path: Path) -> dict[str, Question]:
    """By uid in lower case, in the file's order."""
    text = _text(path)
    delimiter, header_line, header = _header(path, text)
    questions: dict[str, Question] = {}
    for line, cells in _rows(path, text, delimiter, header_line):
        if not any(cells) or _names(cells) == header:
            continue
        where = f"{path}, line {line}"
        if any(cells[len(header) :]):
            raise InputError(
                f"{where}: {len(cells)} cells under {len(header)} headings. "
                f"Put double quotes around a cell that holds {delimiter!r}."
            )
        row = dict(zip(header, cells, strict=False))
        if empty := [name for name in _NEEDED if not row.get(name)]:
            raise InputError(f"{where}: no {' and no '.join(empty)}. Fill that in, or delete the row.")
        if damage := _damage(row["answer"], delimiter):
            raise InputError(
                f"{where}: the answer {row['answer']!r:.40} looks like {damage} from a spreadsheet program. Write it "
                "out in full, with a point for decimals, in a column formatted as text."
            )
        if earlier := questions.get(row["uid"].lower()):
            raise InputError(f"{where}: the uid {row['uid']!r:.80} is also on line {earlier.line}. Give each its own.")
        names = re.split(r"[\r\n;,|]|(?<=\.txt)\s", row.get("source_files", ""))
        sources = tuple(filter(None, map(str.strip, names)))
        difficulty = row.get("difficulty", "").lower()
        questions[row["uid"].lower()] = Question(row["uid"], row["question"], row["answer"], sources, difficulty, line)
    if not questions:
        raise InputError(f"{path} has headings and no questions.")
    return questions


def _text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Request OfficeQA's questions, a CSV, at {UPSTREAM}.")
    if path.stat().st_size > _LARGEST:
        raise InputError(f"{path} is larger than {_LARGEST >> 20} MB, the limit for a file of questions.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f'{path}, line {line}: this is not UTF-8 text. Save the file as "CSV UTF-8".') from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def _header(path: Path, text: str) -> tuple[str, int, list[str]]:
    """The delimiter, the line and the names of the first row that has the needed headings."""
    closest: list[str] = []
    for line, content in enumerate(text.split("\n", _TITLE_LINES)[:_TITLE_LINES], 1):
        for delimiter in _DELIMITERS:
            names = _names(next(csv.reader([content[:10_000]], delimiter=delimiter, skipinitialspace=True)))
            if all(name in names for name in _NEEDED):
                if twice := [name for name in _NEEDED if names.count(name) > 1]:
                    raise InputError(f"{path}, line {line}: two columns are headed {twice[0]}. Keep one.")
                return delimiter, line, names
            closest = max(closest, [name for name in _NEEDED if name in names], key=len)
    missing = ", ".join(name for name in _NEEDED if name not in closest)
    raise InputError(f"{path}: no column is headed {missing}. The first row must name {', '.join(_NEEDED)}.")


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]


def _rows(path: Path, text: str, delimiter: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Each row after the first `skipped` lines, with the line on which it starts."""
    lines = (content.rstrip(" ") + "\n" for content in text.split("\n")[skipped:])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f'{path}, line {line}: {error}. Close each quote, and write "" for one inside.') from None


def _damage(answer: str, delimiter: str) -> str | None:
    if delimiter != "," and _DECIMAL_COMMA.fullmatch(answer):
        return "a number with a decimal comma"
    return next((damage for damage, form in _MANGLED.items() if form.fullmatch(answer)), None)
