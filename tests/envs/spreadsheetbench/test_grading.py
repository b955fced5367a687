"""The comparison of cells. A submit at once hands in the input, so no code has to run."""

import datetime
import json
import shutil
import sys
from collections import Counter

import pytest

import envrig
from envrig import Action, InputError, Verdict
from envrig.cli import main
from envrig.core.errors import EpisodeError
from envrig.envs.spreadsheetbench import SpreadsheetBench

MISSPELT = {"283-32", "37456", "45944", "56637"}


def verdicts(real):
    return [json.loads(line) for line in (real / "official_verdicts.jsonl").read_text(encoding="utf-8").splitlines()]


def submit(env):
    env.step(Action("submit"))
    return env.evaluate()


@pytest.mark.parametrize(
    ("given", "gold", "equal"),
    [
        (1.004, 1, True),
        (1.006, 1, False),
        ("12.50", 12.5, True),
        (True, 1, True),
        (datetime.datetime(2020, 1, 1, 11), 43831, True),
        (datetime.datetime(2020, 1, 1, 13), datetime.datetime(2020, 1, 1), False),
        (datetime.time(9, 30, 59), "09:30", True),
        (datetime.timedelta(hours=36), 1.5, False),
        ("", None, True),
        (0, None, False),
        (None, "x", False),
        ("Yes", "yes", False),
    ],
)
def test_cells_are_compared_by_the_official_rules(write_task, open_bench, given, gold, equal):
    assert submit(open_bench(write_task(({"B1": given}, {"B1": gold})))).success is equal


@pytest.mark.parametrize(
    ("position", "inside", "outside"),
    [
        ("B2:C3", "C3", "D3"),
        ("B:C", "C900", "A1"),
        ("2:3", "ZZ3", "A4"),
        ("b2\N{FULLWIDTH COLON}$C$3", "C3", "C4"),
        ("A1, C3:C4", "C4", "B2"),
        ("Other'!A1,'Other!'B2", "Other!B2", "B2"),
        ("'Jo''s, old'!A1", "Jo's, old!A1", "A1"),
    ],
)
def test_only_the_cells_of_the_answer_position_count(write_task, open_bench, position, inside, outside):
    gold = {inside: 1, outside: 1}
    folder = write_task((gold | {outside: 2}, gold), (gold | {inside: 2}, gold), (gold, gold), position=position)
    assert submit(open_bench(folder)) == Verdict(False, 2 / 3)


def test_a_missing_sheet_fails_even_where_the_answer_is_blank(write_task, open_bench):
    assert not submit(open_bench(write_task(({}, {"New!Z9": 1}), position="New!A1"))).success


@pytest.mark.parametrize("position", ["BD2:4", "", " , ", "B5:B2", "C1:B1", "A0", "A1,Sheet!", "A1:B2:C3"])
def test_a_range_without_cells_is_an_error_and_no_pass(write_task, position):
    folder = write_task(({}, {}), position=position)
    with pytest.raises(EpisodeError, match=r"Task t cannot be graded.* no cells.*dataset\.json"):
        SpreadsheetBench(folder).reset("t", 0)


def test_a_task_that_cannot_be_graded_stays_out_of_the_rate(write_task, tmp_path):
    folder = write_task(({}, {"B1": 1}))
    (row,) = json.loads((folder / "dataset.json").read_text())
    broken = row | {"id": "u", "spreadsheet_path": "spreadsheet/t", "answer_position": "BD2:4"}
    (folder / "dataset.json").write_text(json.dumps([row, broken]))
    result = envrig.evaluate(env=f"spreadsheetbench:{folder}", agent="idle", rollouts=1, out=tmp_path / "run")
    assert (result.errors, result.success_rate) == (1, 0)


def test_a_task_that_doing_nothing_passes_is_flagged_and_only_to_the_user(write_task, open_bench, caplog):
    env = open_bench(write_task(({"B1": 2}, {"B1": 2})))
    assert "doing nothing passes task t" in caplog.text
    assert "nothing" not in f"{env.first} {env.state()}"
    assert env.tasks("trivial") == ["t"]
    assert env.evaluate() == Verdict(False, 0)
    assert submit(env) == Verdict(True, 1)


def test_a_task_is_not_flagged_for_one_case_that_needs_no_change(write_task, open_bench, caplog):
    env = open_bench(write_task(({"B1": 2}, {"B1": 2}), ({}, {"B1": 2})))
    assert (env.tasks("sound"), caplog.text) == (["t"], "")


def test_a_task_with_two_answers_to_one_input_is_flagged_and_has_no_solution(write_task, open_bench, caplog):
    folder = write_task(({}, {"B1": 1}), ({}, {"B1": 2}))
    shutil.copy(folder / "spreadsheet/t/1_t_input.xlsx", folder / "spreadsheet/t/2_t_input.xlsx")
    env = open_bench(folder)
    assert "no program passes task t" in caplog.text
    assert (env.tasks("unwinnable"), env.solution()) == (["t"], None)
    result = envrig.evaluate(env=f"spreadsheetbench:{folder}", agent="reference")
    assert (result.episodes, result.errors, result.success_rate) == (1, 0, 0)
    assert result.warnings == ("Task t has no solution(), so reference does nothing there.",)


@pytest.mark.parametrize("names", [("{}_t_init.xlsx", "{}_t_golden.xlsx"), ("initial.xlsx", "Golden.XLSX")])
def test_the_verified_set_has_one_case_under_other_names(write_task, open_bench, names):
    folder = write_task(({"B1": 1}, {"B1": 1}), names=names)
    (folder / "spreadsheet/t/~$1_t_init.xlsx").write_text("Excel's lock")
    env = open_bench(folder)
    assert "other data" not in env.first.goal
    assert submit(env) == Verdict(True, 1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.unlink(), "lacks a workbook of case 2. Unpack"),
        (lambda file: file.write_text("a pointer"), r"2_t_answer\.xlsx is not a readable workbook"),
    ],
)
def test_a_damaged_workbook_is_an_error_that_names_it(write_task, damage, message):
    folder = write_task(({}, {}), ({}, {}))
    damage(folder / "spreadsheet/t/2_t_answer.xlsx")
    with pytest.raises(EpisodeError, match=message):
        SpreadsheetBench(folder).reset("t", 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"id": 1,\n}]', "cannot be read as JSON.*line 2"),
        ("{}", "is not a list of tasks"),
        ('[{"id": 1, "instruction": "Sum."}]', "task 1: answer_position: Field required"),
        (json.dumps([{"id": i, "instruction": "Sum.", "answer_position": "A1"} for i in (1, "1")]), "task 2: an earl"),
    ],
)
def test_a_bad_list_of_tasks_is_refused_with_its_place(openpyxl, tmp_path, text, message):
    (tmp_path / "dataset.json").write_text(text)
    with pytest.raises(InputError, match=message):
        SpreadsheetBench(tmp_path)


def test_a_list_past_the_limit_is_refused_unread(openpyxl, tmp_path):
    with (tmp_path / "dataset.json").open("wb") as file:
        file.truncate(50_000_001)
    with pytest.raises(InputError, match=r"dataset\.json: is larger than"):
        SpreadsheetBench(tmp_path)


def test_the_list_is_found_in_an_unpacked_archive_and_read_as_windows_saves_it(openpyxl, tmp_path):
    (tmp_path / "all_data_912").mkdir()
    text = json.dumps([{"id": 7, "instruction": "Sum.", "answer_position": "A1"}], indent=1)
    (tmp_path / "all_data_912/dataset.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert SpreadsheetBench(tmp_path).tasks("all") == ["7"]


@pytest.mark.parametrize(
    ("missing", "advice"),
    [("data", "github.com/RUCKBReasoning"), ("soffice", "apt install libreoffice-calc"), ("openpyxl", "pip install")],
)
def test_one_line_says_how_to_get_what_is_missing(write_task, monkeypatch, capsys, missing, advice):
    folder = write_task(({}, {}))
    if missing == "data":
        (folder / "dataset.json").unlink()
    elif missing == "soffice":
        monkeypatch.setenv("PATH", str(folder))
    else:
        monkeypatch.setitem(sys.modules, "openpyxl", None)
    assert main(["play", "--env", f"spreadsheetbench:{folder}", "--task", "t"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert advice in line


@pytest.mark.slow
def test_every_official_verdict_is_met_and_the_misspelt_ranges_are_read_as_meant(real, tmp_path):
    rows = verdicts(real)
    for number, row in enumerate(rows):
        (folder := tmp_path / "spreadsheet" / str(number)).mkdir(parents=True)
        (folder / "input.xlsx").symlink_to(real / row["candidate"])
        (folder / "answer.xlsx").symlink_to(real / row["gold"])
    tasks = [{"id": n, "instruction": "-", "answer_position": row["answer_position"]} for n, row in enumerate(rows)]
    (tmp_path / "dataset.json").write_text(json.dumps(tasks))
    env, tally = SpreadsheetBench(tmp_path), Counter()
    for number, row in enumerate(rows):
        env.reset(str(number), 0)
        misspelt = str(row["id"]) in MISSPELT
        assert submit(env).success is (row["candidate"] == row["gold"] if misspelt else row["verdict"]), row
        tally[misspelt] += 1
    assert tally == {False: 560, True: 16}


@pytest.mark.slow
def test_the_real_tasks_that_doing_nothing_passes_make_a_split(real, tmp_path):
    passed = Counter(str(row["id"]) for row in verdicts(real) if row["verdict"] and row["candidate"] != row["gold"])
    tasks = json.loads((real / "dataset.json").read_bytes())
    # The test above shows that the other tasks pass no case.
    (tmp_path / "dataset.json").write_text(json.dumps([task for task in tasks if str(task["id"]) in passed]))
    (tmp_path / "spreadsheet").symlink_to(real / "spreadsheet")
    env = SpreadsheetBench(tmp_path)
    assert set(env.tasks("trivial")) == {task for task, cases in passed.items() if cases == 3}
    assert (len(env.tasks("trivial")), len(tasks)) == (13, 144)
