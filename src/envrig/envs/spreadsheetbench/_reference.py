"""The secret solution. The benchmark publishes answers and no programs, so this one looks the answer up."""

import base64
import datetime
import hashlib
import io
from collections.abc import Sequence
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from envrig.envs.spreadsheetbench._cells import Values
from envrig.envs.spreadsheetbench._key import Expected
from envrig.envs.spreadsheetbench._runner import INPUT, OUTPUT

_CODE = f"""\
import base64, hashlib
answers = {{answers!r}}
with open("{INPUT}", "rb") as given, open("{OUTPUT}", "wb") as made:
    made.write(base64.b64decode(answers[hashlib.sha256(given.read()).hexdigest()]))
"""


def reference_code(key: Sequence[Expected]) -> str:
    """Code that knows each case by its input's digest."""
    answers = {hashlib.sha256(case.input.read_bytes()).hexdigest(): case.values for case in key}
    return _CODE.format(answers={digest: base64.b64encode(_workbook(v)).decode() for digest, v in answers.items()})


def _workbook(values: Values) -> bytes:
    """Always the same bytes, since the designer's prompt leaves the solution out by recognising it."""
    import openpyxl
    from openpyxl.writer.excel import ExcelWriter

    book = openpyxl.Workbook()
    book.remove(book.worksheets[0])
    book.properties.created = book.properties.modified = datetime.datetime(2000, 1, 1)
    for name, cells in values.items():
        sheet = book.create_sheet(name)
        for cell, value in cells.items():
            sheet[cell] = datetime.timedelta(seconds=value[0]) if isinstance(value, list) else value
            if isinstance(value, str):
                sheet[cell].data_type = "s"  # and no formula, should it begin with =
    dated, undated = io.BytesIO(), io.BytesIO()
    ExcelWriter(book, ZipFile(dated, "w")).save()
    with ZipFile(dated) as source, ZipFile(undated, "w") as target:
        for name in source.namelist():
            target.writestr(ZipInfo(name), source.read(name), ZIP_DEFLATED)
    return undated.getvalue()
