"""How many right answers survive grading: each task's first gold file, saved again by openpyxl as an agent would.

python benchmarks/spreadsheetbench_recalculation.py DIR
"""

import sys
import tempfile
from pathlib import Path

import openpyxl

from envrig.envs.spreadsheetbench._dataset import find_cases, find_index, read_tasks
from envrig.envs.spreadsheetbench._grader import Grader
from envrig.envs.spreadsheetbench._key import cases_of
from envrig.envs.spreadsheetbench._programs import find_programs

BATCH = 8


def main(index: Path, scratch: Path) -> None:
    root, tasks = index.parent, list(read_tasks(index).values())
    grader = Grader(find_programs(root, "auto", None))
    as_saved, failed = 0, []
    for start in range(0, len(tasks), BATCH):
        batch = tasks[start : start + BATCH]
        key = [next(cases_of(root, task)) for task in batch]
        files = [scratch / f"{task.id}.xlsx" for task in batch]
        for task, case, file in zip(batch, key, files, strict=True):
            openpyxl.load_workbook(find_cases(root, task)[0].gold).save(file)  # less its formulas' results
            as_saved += case.holds_for(file)
        passed = grader.passed(key, [file.read_bytes() for file in files])
        failed += [task.id for task, won in zip(batch, passed, strict=True) if not won]
    grader.close()
    print(f"Of {len(tasks)}, {as_saved} pass as saved and {len(tasks) - len(failed)} after recalculation.")
    print("Failed:", *failed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(find_index(Path(sys.argv[1])), Path(folder))
