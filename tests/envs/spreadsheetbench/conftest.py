import json
import shutil

import pytest

from envrig.envs.spreadsheetbench import SpreadsheetBench


@pytest.fixture(scope="session")
def openpyxl():
    if not (shutil.which("soffice") and shutil.which("bwrap")):
        pytest.skip("needs LibreOffice and bubblewrap")
    return pytest.importorskip("openpyxl")


@pytest.fixture
def real(shared, openpyxl):
    return shared / "data/spreadsheetbench"


@pytest.fixture
def write_task(tmp_path, openpyxl):
    """Writes the task "t". A case is its input and its answer, each as {"A1" or "Sheet!A1": value}."""

    def write(*cases, position="B1", names=("{}_t_input.xlsx", "{}_t_answer.xlsx")):
        folder = tmp_path / "spreadsheet/t"
        folder.mkdir(parents=True)
        for number, case in enumerate(cases, 1):
            for name, cells in zip(names, case, strict=True):
                book = openpyxl.Workbook()
                for place, value in cells.items():
                    sheet, _, cell = place.rpartition("!")
                    if sheet and sheet not in book:
                        book.create_sheet(sheet)
                    book[sheet or "Sheet"][cell] = value
                book.save(folder / name.format(number))
        row = {"id": "t", "instruction": "Put twice A1 in B1.", "answer_position": position}
        (tmp_path / "dataset.json").write_text(json.dumps([row]))
        return tmp_path

    return write


@pytest.fixture
def open_bench(openpyxl):
    opened = []

    def open_one(folder, task="t"):
        opened.append(env := SpreadsheetBench(folder))
        env.first = env.reset(task, 0)
        return env

    yield open_one
    for env in opened:
        env.close()
