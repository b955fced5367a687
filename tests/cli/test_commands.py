import io
import json
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import corridor
import pytest
from scripted import Scripted, error

from envrig.cli import main

CORRIDOR = ["--env", f"py:{corridor.__file__}:Corridor"]
CARELESS = [*CORRIDOR, "--agent", f"py:{corridor.__file__}:careless"]
HARNESS = """format: 1
env: Corridor
task: 3-a
components:
  - stage: {actions: [open blue 0]}
  - contract: {kit: fail_first_try, params: {pattern: green}}
"""


@pytest.fixture
def envrig(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and gives its exit code, stdout (parsed if JSON was asked for) and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*args):
        code = main([str(arg) for arg in args])
        out, err = capsys.readouterr()
        return code, json.loads(out) if "--json" in args and out else out, err

    return run


def test_play_replays_actions_through_a_harness(envrig):
    Path("h.yaml").write_text(HARNESS)
    Path("a.json").write_text('["open green 1", {"tool": "do", "args": {"text": "open green 1"}}, "open red 2"]')
    code, played, _ = envrig("play", *CORRIDOR, "--harness", "h.yaml", "--actions", "a.json", "--json")
    assert (code, played["success"], played["score"], played["stop"]) == (0, True, 1, "done")
    assert [step["blocked"] for step in played["steps"]] == [True, False, False]
    assert "open green 1" in played["first"]["choices"]


def test_play_reads_choices_and_their_numbers_from_the_keyboard(envrig, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("3\n\nopen green 1\n"))
    code, out, _ = envrig("play", *CORRIDOR, "--task", "2-a")
    assert code == 0
    assert "[3] open blue 0" in out
    assert "Won with score 1 after 2 steps" in out


def test_check_exits_1_and_names_the_file_with_the_fault(envrig):
    Path("good.yaml").write_text(HARNESS)
    Path("bad.yaml").write_text(HARNESS.replace("blue 0", "blue 9"))
    assert envrig("check", *CORRIDOR, "good.yaml")[0] == 0
    code, checked, _ = envrig("check", *CORRIDOR, "good.yaml", "bad.yaml", "--json")
    assert (code, checked["ok"]) == (1, False)
    assert [(fault["file"], fault["kind"]) for fault in checked["faults"]] == [("bad.yaml", "stage_failed")]


def test_a_harness_file_imports_no_code(envrig):
    Path("evil.py").write_text("open('ran', 'w').close()")
    Path("h.yaml").write_text(HARNESS.replace("Corridor", "py:evil.py:Env"))
    assert envrig("check", "h.yaml")[0] == 2
    assert not Path("ran").exists()


def test_rig_writes_harnesses_that_check_eval_and_diagnose_take(envrig):
    code, rigged, _ = envrig("rig", "--limit", 3, "--max-rollouts", 40, "--out", "run", "--json")
    files = [task["harness"] for task in rigged["tasks"] if task["outcome"] == "rigged"]
    assert code == 0
    assert files
    assert sorted(files) == sorted(map(str, Path("run/harnesses").iterdir()))
    assert envrig("check", *files)[0] == 0
    code, measured, _ = envrig("eval", "--harness", "run/harnesses", "--rollouts", 20, "--json")
    assert (code, measured["episodes"], measured["errors"]) == (0, 20 * len(files), 0)
    assert measured["interval"][0] < measured["success_rate"] < measured["interval"][1]
    assert envrig("diagnose", "run", "--json")[1]["findings"][0]["evidence"]
    code, table, err = envrig("rig", "--limit", 3, "--max-rollouts", 40, "--out", "run")
    assert "Resuming" in err
    assert all(task["task"] in table for task in rigged["tasks"])


def test_a_chain_joins_tasks_of_a_second_environment(envrig):
    Path("h.yaml").write_text(
        "format: 1\nenv: toy24\ntask: 3-3-7-7\ncomponents:\n- chain: {then: [{env: Corridor, task: 2-a}]}"
    )
    code, measured, _ = envrig(
        "eval", "--env", "toy24", *CORRIDOR, "--harness", "h.yaml", "--agent", "reference", "--json"
    )
    assert (code, measured["success_rate"]) == (0, 1)


def test_the_same_command_without_out_finds_its_run_and_an_edited_agent_does_not(envrig):
    Path("mine.py").write_text("async def agent(session):\n    print('[bold]noise')\n")
    command = ["eval", *CORRIDOR, "--agent", "py:mine.py:agent", "--json"]
    first = envrig(*command)[1]["run"]
    assert envrig(*command)[1]["run"] == first
    Path("mine.py").write_text("async def agent(session):\n    pass\n")
    assert envrig(*command)[1]["run"] != first


def test_another_server_with_the_same_model_name_is_measured_afresh(envrig):
    with Scripted(lambda body: "Done.") as first, Scripted(lambda body: "Done.") as second:
        runs = [envrig("eval", *CORRIDOR, "--limit=1", "--agent", s.spec, "--json")[1]["run"] for s in (first, second)]
        assert envrig("eval", *CORRIDOR, "--limit=1", "--agent", second.spec, "--out", runs[0])[0] == 0
    assert runs[0] != runs[1]
    assert len(first.requests) == len(second.requests)


def test_text_from_an_environment_is_printed_as_text(envrig):
    _, out, _ = envrig("eval", *CORRIDOR, "--agent", "idle", "--task", "2-[/bold]\x1b[2J")
    assert "2-[/bold]" in out
    assert "\x1b" not in out


@pytest.mark.slow
def test_what_a_program_started_by_the_agent_prints_stays_out_of_the_results(tmp_path):
    (tmp_path / "mine.py").write_text("import os\nasync def agent(session):\n    os.system('echo noise')\n")
    command = [sys.executable, "-m", "envrig", "eval", *CORRIDOR, "--agent", "py:mine.py:agent", "--limit=1", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["episodes"] == 1
    assert "noise" in done.stderr


def test_a_wrong_key_stops_the_run_with_exit_1(envrig):
    with Scripted(lambda body: error(401)) as server:
        code, _, err = envrig("rig", *CORRIDOR, "--agent", server.spec, "--concurrency", 1)
    assert (code, len(server.requests)) == (1, 1)
    assert "ENVRIG_API_KEY" in err


def test_a_dry_run_calls_no_model_writes_nothing_and_prices_what_it_can(envrig):
    code, hosted, _ = envrig("rig", *CORRIDOR, "--agent", "openai/gpt-4o-mini", "--dry-run", "--json")
    assert (code, hosted["episodes"], [role["role"] for role in hosted["roles"]]) == (
        0,
        [60, 360],
        ["agent", "designer"],
    )
    assert 0 < hosted["roles"][0]["cost"][0] < hosted["roles"][0]["cost"][1]
    with Scripted([]) as server:
        shown = envrig("eval", *CORRIDOR, "--agent", server.spec, "--dry-run")[1]
    assert "unknown" in shown
    assert "no upper bound" in shown
    assert hosted["upper_bound"] is False
    assert not list(Path().iterdir())


def test_a_dry_run_reports_an_environment_that_crashes(envrig):
    Path("mine.py").write_text("import corridor\nclass Broken(corridor.Corridor):\n    def step(self, action): 1 / 0")
    code, _, err = envrig("eval", "--env", "py:mine.py:Broken", "--agent", "idle", "--dry-run")
    assert code == 1
    assert "failed on task 8-a" in err


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (["rig", "--band", "0.7", "0.3"], "--band"),
        (["rig", "--env", "hose"], "house"),
        (["rig", "--designer", "clever"], "--designer"),
        (["rig", "--focus", "xyzzy"], "no_retry"),
        (["eval", "--rollouts", "0"], "--rollouts"),
        (["eval", "--agent", "gpt"], "openai/NAME"),
        (["eval", "--split", "test"], "held_out"),
        (["eval", "--task", "nothing", "--agent", "idle"], "no task"),
        (["eval", "-o", "colour=red"], "colour"),
        (["eval", "--env", "py:missing.py:Env"], "missing.py"),
        (["eval", "--env", "alfworld"], "alfworld:DIR"),
        (["check", "missing.yaml"], "missing.yaml"),
        (["diagnose", "missing"], "missing"),
        (["play"], "--task"),
        (["eval", "--dry-run", "--rollouts", "-1"], "--rollouts"),
        (["eval", "--dry-run", "--agent", "gpt"], "openai/NAME"),
        (["rig", "--dry-run", "--rounds", "-1"], "--rounds"),
        (["rig", "--dry-run", "--band", "3", "1"], "--band"),
        (["rig", "--dry-run", "--designer", "ollama/mine", "--max-cost", "1"], "no price"),
    ],
)
def test_wrong_use_exits_2_and_says_what_to_do(envrig, args, named):
    code, out, err = envrig(*args)
    assert (code, out) == (2, "")
    assert named in err


def test_a_try_that_failed_at_once_does_not_bind_the_corrected_command(envrig):
    assert envrig("eval", *CARELESS, "--task", "misspelt", "--out", "run")[0] == 2
    assert envrig("eval", *CARELESS, "--task", "2-a", "--out", "run")[0] == 0
    assert envrig("eval", *CARELESS, "--task", "3-a", "--out", "run")[0] == 2


def episodes_in(run):
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{run}/run.sqlite?mode=ro", uri=True)) as db:
        return dict(db.execute("SELECT id, rowid FROM episodes"))
    return {}


@pytest.mark.slow
def test_a_run_killed_at_any_moment_resumes_to_the_unbroken_result(tmp_path):
    def start(out):
        command = [sys.executable, "-m", "envrig", "rig", "--limit", "8", "--out", out, "--json"]
        # A shell's background job ignores SIGINT, and its children inherit that.
        hears = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=tmp_path, text=True, preexec_fn=hears, **pipes)

    unbroken = start("whole").communicate()[0]
    for reached, blow in [(1, signal.SIGKILL), (250, signal.SIGINT), (500, signal.SIGTERM), (800, signal.SIGKILL)]:
        process = start("broken")
        while process.poll() is None and len(episodes_in(tmp_path / "broken")) < reached:
            time.sleep(0.02)
        process.send_signal(blow)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode != 0
    before = episodes_in(tmp_path / "broken")
    resumed = json.loads(start("broken").communicate()[0].replace("broken", "whole"))
    assert resumed | {"resets": 0} == json.loads(unbroken) | {"resets": 0}  # each try counts its own
    assert before.items() <= episodes_in(tmp_path / "broken").items()


def test_a_secret_solution_is_no_prover(envrig):
    Path("mine.py").write_text("import corridor\nclass Secret(corridor.Corridor):\n    secret_solution = True")
    code, _, err = envrig("rig", "--env", "py:mine.py:Secret", "--agent", "idle", "--prover", "reference")
    assert code == 2
    assert "secret solution" in err


def test_a_dry_run_counts_resets_where_they_cost(envrig):
    Path("mine.py").write_text("import corridor\nclass Slow(corridor.Corridor):\n    runs_in = 'thread'")
    _, rigged, _ = envrig("rig", "--env", "py:mine.py:Slow", "--agent", "openai/gpt-4o-mini", "--dry-run", "--json")
    assert rigged["resets"] == [rigged["episodes"][0], 2 * rigged["episodes"][1]]
