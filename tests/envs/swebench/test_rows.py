import json
import sys

import pytest

from envrig import InputError
from envrig.envs.swebench import SweBench


def numbered(record, *numbers):
    return [record | {"instance_id": f"made__calc-{number}"} for number in numbers]


def ids(*numbers):
    return [f"made__calc-{number}" for number in numbers]


@pytest.mark.parametrize(
    "spell",
    [
        lambda rows: "\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)),
        lambda rows: json.dumps(rows, indent=2),
        lambda rows: "\n".join(json.dumps({key.upper(): value for key, value in row.items()}) for row in rows),
        lambda rows: "\n".join(json.dumps(row | {"FAIL_TO_PASS": ["a"], "version": 3.0}) for row in rows + rows),
    ],
)
def test_rows_open_as_people_save_them(tmp_path, row, spell):
    (tmp_path / "rows.json").write_bytes(spell(numbered(row, 1, 2)).encode())
    assert SweBench(tmp_path / "rows.json").tasks("all") == ids(1, 2)


@pytest.mark.slow
def test_the_folder_that_hugging_face_downloads_opens(tmp_path, row):
    import pyarrow.parquet

    (tmp_path / "data").mkdir()
    for split, numbers in {"test": (1, 2), "dev": (3,)}.items():
        table = pyarrow.Table.from_pylist(numbered(row, *numbers))
        pyarrow.parquet.write_table(table, tmp_path / f"data/{split}-00000-of-00001.parquet")
    assert SweBench(tmp_path).tasks("all") == ids(1, 2)


def test_rows_and_recipes_find_each_other(save, row, recipe, caplog):
    rows, recipes = save("rows.jsonl", *numbered(row, 1, 2, 3)), save("recipes.jsonl", *numbered(recipe, 1, 3))
    assert SweBench(recipes).tasks("all") == ids(1, 3)
    assert SweBench(rows, images=True).tasks("all") == ids(1, 2, 3)
    assert not caplog.text
    assert SweBench(rows).tasks("all") == ids(1, 3)
    assert "1 of the 3 instances have no recipe" in caplog.text
    assert SweBench(rows, recipes=save("apart/r.jsonl", *numbered(recipe, 2))).tasks("all") == ids(2)
    assert SweBench(save("one/both.jsonl", *numbered(row | recipe, 4))).tasks("all") == ids(4)


def test_no_instance_is_both_trained_on_and_held_out(save, row):
    verified = save("verified.jsonl", *numbered(row, *range(10)))
    alone = SweBench(verified)
    assert (len(alone.tasks("train")), len({*alone.tasks("train"), *alone.tasks("test")})) == (2, 10)
    paired = SweBench(verified, train=save("lite.jsonl", *numbered(row, 8, 9, 10)))
    assert (paired.tasks("train"), paired.tasks("test")) == (ids(8, 9, 10), ids(*range(8)))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda row: "", "is empty. Get the rows with: hf download"),
        (lambda row: f"{json.dumps(row)}\n{{", "line 2 is not JSON"),
        (lambda row: json.dumps(row | {"patch": None}), "line 1 is no SWE-bench row: patch"),
        (lambda row: json.dumps(row | {"FAIL_TO_PASS": "[]"}), "line 1 is no SWE-bench row: fail_to_pass"),
        (lambda row: json.dumps(row | {"image": "--privileged"}), "line 1 is no SWE-bench row: image"),
        (lambda row: json.dumps([row, row | {"repo": "b/c"}]), "row 2: made__Calc-1 comes twice"),
    ],
)
def test_a_bad_file_is_refused_with_the_place_and_without_the_fix(tmp_path, row, spoil, message):
    (tmp_path / "rows.jsonl").write_text(spoil(row))
    with pytest.raises(InputError, match=f"rows.jsonl.*{message}") as refusal:
        SweBench(tmp_path / "rows.jsonl")
    assert "golden" not in str(refusal.value)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "rows.jsonl").open("wb") as file:
        file.truncate(10**9 + 1)
    with pytest.raises(InputError, match=r"rows\.jsonl: is larger than"):
        SweBench(tmp_path / "rows.jsonl")


def test_what_is_missing_or_wrong_is_named_in_one_line(save, row, recipe, tmp_path, monkeypatch):
    rows = save("rows.jsonl", row | {"log_parser": "parse_log_pytest"}, *numbered(row, 2))
    garbled = save("garbled/rows.jsonl", row | {"log_parser": "parse_log_pytest", "test_patch": "words"})
    monkeypatch.setenv("PATH", str(tmp_path))
    for message, attempt in {
        "swebench:FILE'. Get the rows": SweBench,
        "no such file. Get the rows": lambda: SweBench(tmp_path / "lost.jsonl"),
        "no file beside it has the row of made__Calc-1": lambda: SweBench(save("apart/recipes.jsonl", recipe)),
        "'memory_mb': 'lots'.: give a number": lambda: SweBench(rows, memory_mb="lots"),
        "'images': 1.: give true or false": lambda: SweBench(rows, images=1),
        "no split 'dev'. Choose from all": lambda: SweBench(rows).tasks("dev"),
        "no instance 'x'. One is made__Calc-1": lambda: SweBench(rows).reset("x", 0),
        "no parse_log_calc. Name one": lambda: SweBench(rows).reset("made__calc-2", 0),
        "its test_patch is not a unified diff": lambda: SweBench(garbled).reset("made__Calc-1", 0),
        "needs Docker or Podman.*Or give made__Calc-1 a recipe": lambda: SweBench(rows).reset("made__Calc-1", 0),
    }.items():
        with pytest.raises(InputError, match=f"^.*{message}.*$"):
            attempt()
    monkeypatch.setitem(sys.modules, "swebench", None)
    with pytest.raises(InputError, match=r"pip install 'envrig\[swebench\]'"):
        SweBench(rows)
