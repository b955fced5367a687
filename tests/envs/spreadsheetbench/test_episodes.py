"""Real code in real workspaces, with LibreOffice."""

import json
import sys
import tempfile
import venv
from pathlib import Path

import pytest
from docs_examples import ROOT, commands
from engines import children, kill_workspaces
from scripted import Scripted, call

import envrig
from envrig import Action, InputError, Verdict
from envrig.cli import main
from envrig.core.errors import EpisodeError

pytestmark = pytest.mark.slow

PAGE = "docs/guides/benchmarks.md#SpreadsheetBench"
SOLVES_59196 = """\
import openpyxl

book = openpyxl.load_workbook("input.xlsx")
for row in 3, 4, 5:
    book.active[f"H{row}"] = f"=INDEX($D$2:$G$2, MATCH(MAX(D{row}:G{row}), D{row}:G{row}, 0))"
book.save("output.xlsx")
"""
DOUBLES = [({"A1": n}, {"A1": n, "B1": 2 * n}) for n in (3101, 3101, 4202)]


def edit(statement, source="input.xlsx", target="output.xlsx"):
    # Without numpy, openpyxl starts in half the time.
    opening = f"import sys; sys.modules['numpy'] = None\nimport openpyxl\nbook = openpyxl.load_workbook({source!r})"
    return f"{opening}\ncells = book.active\n{statement}\nbook.save({target!r})"


def run(env, code):
    return env.step(Action("run_python", {"code": code})).text


def submit(env):
    assert env.step(Action("submit")).done
    return env.evaluate()


def workspaces():
    return {pid for pid in children() if Path(f"/proc/{int(pid)}/comm").read_text() == "bwrap\n"}


def test_a_typed_in_result_passes_only_the_cases_that_share_it(write_task, open_bench):
    env = open_bench(write_task(*DOUBLES))
    run(env, edit("cells['B1'] = 6202"))
    assert submit(env) == env.evaluate() == Verdict(False, 2 / 3)


def test_the_calls_that_changed_files_are_repeated_in_order_on_the_other_cases(write_task, open_bench):
    env = open_bench(write_task(*DOUBLES[1:]))
    run(env, "open('helper.py', 'w').write('def twice(n): return 2 * n')")
    failed = run(env, "print(object(), '100%s \\'é\\'')\n1 / 0")
    assert "<object object at 0x…> 100%s 'é'" in failed
    assert "    1 / 0\n" in failed
    assert env.state() == {"calls": 2, "edits": 1, "saved": False, "submitted": False}
    run(env, edit("from helper import twice; cells['B1'] = twice(cells['A1'].value)", target="input.xlsx"))
    assert env.solution() is None
    assert submit(env) == Verdict(True, 1)


def test_formulas_are_recalculated_and_nothing_is_left_behind(write_task, open_bench, tmp_path, monkeypatch):
    folder = write_task(DOUBLES[0], ({"A1": 5}, {"B1": 11}))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setenv("HOME", str(scratch))
    before = workspaces(), set(tmp_path.rglob("*"))
    env = open_bench(folder)
    run(env, edit("cells['B1'] = '=2*A1'"))
    assert submit(env) == Verdict(False, 1 / 2)
    assert workspaces() > before[0]
    env.close()
    assert (workspaces(), set(tmp_path.rglob("*"))) == before


def test_an_output_that_is_no_workbook_is_the_agents_failure(write_task, open_bench):
    env = open_bench(write_task(({"B1": 1}, {"B1": 1})))
    run(env, "open('output.xlsx', 'w').write('a,b')")
    assert submit(env) == Verdict(False, 0)


def test_a_workspace_that_dies_before_the_verdict_is_an_error_and_no_failure(write_task, open_bench):
    env, before = open_bench(write_task(DOUBLES[0])), children()
    run(env, "open('output.xlsx', 'w')")
    kill_workspaces(before)
    with pytest.raises(EpisodeError, match="workspace died"):
        submit(env)


def test_the_workspace_holds_one_input_and_nothing_of_the_answers_or_the_last_episode(write_task, open_bench):
    folder = write_task(*DOUBLES)
    env = open_bench(folder)
    run(env, "open('output.xlsx', 'w')")
    first = env.reset("t", 0)
    seen = run(env, f"import os; print(os.listdir(), os.path.exists({str(folder / 'spreadsheet')!r}))")
    assert seen == "['input.xlsx'] False"
    assert "6202" not in f"{first} {env.state()} {env.about}"


def test_a_replay_costs_no_process_and_a_new_call_finds_its_files(write_task, open_bench):
    env, before = open_bench(write_task(DOUBLES[0])), workspaces()
    append = "print(open('notes', 'a').write('ab'))"
    first = run(env, append), env.state()
    env.reset("t", 0)
    assert (run(env, append), env.state()) == first
    assert workspaces() == before
    run(env, append)
    assert run(env, "print(open('notes').read())") == "abab"


def test_a_python_without_openpyxl_stops_the_run_instead_of_failing_the_agent(
    write_task, open_bench, monkeypatch, tmp_path_factory
):
    folder = write_task(DOUBLES[0])
    bare = tmp_path_factory.mktemp("bare")
    venv.create(bare, symlinks=True)
    monkeypatch.setattr(sys, "prefix", str(bare))
    monkeypatch.setattr(sys, "executable", str(bare / "bin/python"))
    with pytest.raises(InputError, match="cannot import openpyxl"):
        run(open_bench(folder), "import openpyxl")


def test_it_conforms(real):
    envrig.check_env(f"spreadsheetbench:{real}", tasks=["59196"])


def test_the_manuals_commands_solve_certify_and_rig_a_real_task(real, tmp_path, monkeypatch, capsys):
    flaky = {"contract": {"kit": "fail_first_try", "params": {"pattern": "submit"}}}
    draft = json.dumps({"weakness": "no_retry", "components": [flaky]})

    def model(request):
        if not request.get("tools"):
            return draft
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        return [call("run_python", {"code": SOLVES_59196}), call("submit"), "I am done."][min(turn, 2)]

    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "DIR").symlink_to(real)
    before, results = workspaces(), []
    with Scripted(model) as server:
        for command in commands(PAGE):
            if command[0] != "check":  # each instance would start its own LibreOffice
                command += ["--concurrency", "1"]
            assert main([*(word.replace("MODEL", server.spec) for word in command), "--json"]) == 0
            results.append(json.loads(capsys.readouterr().out))
    solved, checked, rigged = results
    assert (solved["success_rate"], checked["ok"]) == (1, True)
    (task,) = rigged["tasks"]
    assert (task["outcome"], task["before"]) == ("rigged", 1)
    assert "base64" not in f"{checked} {server.requests} {Path(task['harness']).read_text(encoding='utf-8')}"
    assert workspaces() == before
