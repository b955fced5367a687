import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from docs_examples import ROOT, commands
from scripted import Scripted, call

import envrig
from envrig import Action, Env, Observation, Tool, Verdict
from envrig.cli import main


class Quiz(Env):
    tools = (Tool("answer", "Answer.", {"type": "object", "properties": {"text": {"type": "string"}}}),)

    def tasks(self, split):
        return [f"q{number}" for number in range(8)]

    def reset(self, task, seed):
        self.task, self.said = task, None
        return Observation(task, goal="Repeat the word.")

    def step(self, action):
        self.said = action.args["text"]
        return Observation("Noted.", done=True)

    def evaluate(self):
        return Verdict(self.said == self.task, float(self.said == self.task))


def agent(loses=(), crashes=(), tokens=100):
    async def answer(session):
        word = session.observation.text
        if word in crashes:
            raise RuntimeError("crashed")
        session.report_tokens("m", tokens, 0)
        await session.step(Action("answer", {"text": "no" if word in loses else word}))

    return answer


ALL = Quiz().tasks("")


@pytest.fixture
def play(tmp_path):
    def run(name, player, **settings):
        settings = {"env": Quiz, "rollouts": 2, "price": {"m": "1000,1000"}, **settings}
        return envrig.evaluate(agent=player, out=tmp_path / name, **settings).run

    return run


def test_a_worse_run_fails_the_gate_and_neither_run_is_changed(play, tmp_path, capsys):
    a, b = play("a", agent()), play("b", agent(loses=ALL[:7], tokens=150))
    before = {path: path.read_bytes() for path in tmp_path.glob("*/*")}
    assert main(["compare", a, b, "--json"]) == 0
    shown = json.loads(capsys.readouterr().out)
    assert (shown["difference"], shown["verdict"], len(shown["tasks"])) == (-7 / 8, "worse", 8)
    assert [shown[side]["mean_cost"] for side in "ab"] == pytest.approx([0.1, 0.15])
    assert [(w["change"], w["losses_b"], w["beyond_chance"]) for w in shown["weaknesses"]] == [("came", 14, True)]
    assert (main(["compare", a, b, "--fail-if-worse"]), main(["compare", b, a, "--fail-if-worse"])) == (1, 0)
    assert "+50%" in capsys.readouterr().out
    assert {path: path.read_bytes() for path in tmp_path.glob("*/*")} == before


def test_a_models_tokens_are_those_that_the_run_paid_for(play):
    with Scripted(lambda request: call("answer", {"text": "q0"})) as server:
        run = play("a", server.spec, limit=2, price={})
    side = envrig.compare(run, run).a
    assert side.mean_tokens == side.spending[0].tokens / 4 > 0


def test_a_harness_is_paired_with_itself_and_not_with_its_bare_task(play):
    staged = envrig.load_harness(next((ROOT / "tests/formats/v1/rig/harnesses").glob("*.yaml")))
    bare = staged.model_copy(update={"components": (), "witness": None, "certificate": None})
    a, b = play("a", "idle", env=None, harness=[staged, bare]), play("b", "idle", env=None, harness=staged)
    result = envrig.compare(a, b)
    assert [task.description.split()[0] for task in result.tasks] == ["stage"]
    assert [(task.harness, task.reason) for task in result.unpaired] == [(None, "not played in B")]


@pytest.mark.slow
def test_one_broken_task_is_named_though_the_verdict_is_unclear(play):
    result = envrig.compare(play("a", agent(), rollouts=6), play("b", agent(loses=["q3"]), rollouts=6))
    assert (result.verdict, result.more_rollouts) == ("unclear", None)
    assert f"{result.more_tasks} more tasks" in result.advice
    assert [task.task for task in result.tasks if task.verdict == "worse"] == ["q3"]


def test_unpaired_tasks_and_errors_are_said(play):
    result = envrig.compare(play("a", agent(), limit=7), play("b", agent(crashes=["q0"])))
    assert [(t.task, t.reason) for t in result.unpaired] == [("q0", "only errors in B"), ("q7", "not played in A")]
    assert (result.difference, result.b.errors) == (0, 2)
    assert result.error_range == pytest.approx((-1 / 7, 0))
    assert len(result.warnings) == 2


def test_a_run_that_stopped_early_does_not_pass_the_gate(play):
    a, b = play("a", agent()), play("b", agent())
    with closing(sqlite3.connect(f"{b}/run.sqlite")) as db, db:
        db.execute("DELETE FROM episodes WHERE task > 'q1'")
    result = envrig.compare(a, b)
    assert (result.verdict, result.b.unplayed, result.fails_gate) == ("unclear", 12, True)
    assert "B is not finished" in result.warnings[0]


@pytest.mark.slow
def test_a_run_that_stopped_before_its_templates_does_not_pass_the_gate(play):
    a = play("a", "reference", env=None, harness=["stock:timeout"], limit=8, rollouts=1)
    b = shutil.copytree(a, f"{a}-stopped")
    with closing(sqlite3.connect(f"{b}/run.sqlite")) as db, db:
        bare = "SELECT key FROM notes WHERE kind = 'harness' AND json_array_length(value, '$.components') = 0"
        db.execute(f"DELETE FROM episodes WHERE harness NOT IN ({bare})")
        emptied = "json_set(value, '$.certified', json('{}'))"
        db.execute(f"UPDATE notes SET value = {emptied} WHERE json_type(value, '$.certified') = 'object'")
    result = envrig.compare(a, b)
    assert (result.verdict, result.fails_gate) == ("unclear", True)
    assert "yet to certify 8 pairings" in result.warnings[0]


def test_other_settings_are_said_and_other_environments_refused(play, tmp_path):
    a = play("a", agent())
    assert "(max_steps)" in envrig.compare(a, play("b", agent(), max_steps=3)).warnings[0]
    with pytest.raises(envrig.InputError, match="count success differently"):
        envrig.compare(a, play("c", agent(), success_at=0.5))
    with pytest.raises(envrig.InputError, match=r"(?s)no finished task in common.*env: was"):
        envrig.compare(a, play("d", "idle", env="house", limit=1))
    with pytest.raises(envrig.InputError, match=r"ends in \.html"):
        envrig.compare(a, a, report=tmp_path / "a/run.sqlite")


def test_results_are_compared_as_their_folders_are(tmp_path):
    a, b = (envrig.evaluate(env=Quiz, agent=agent(loses=lost), out=tmp_path / str(len(lost))) for lost in (ALL, ()))
    assert envrig.compare(a, b) == envrig.compare(a.run, b.run)
    with pytest.raises(envrig.InputError, match=r"^A run that was kept in memory .* with out="):
        envrig.compare(a, envrig.evaluate(env=Quiz, agent=agent()))
    with pytest.raises(envrig.InputError, match="run_b=3: it should be a run's folder"):
        envrig.compare(a, 3)


def test_a_bare_run_against_a_harnessed_one_is_refused_with_that_cause(play):
    contract = {"contract": {"kit": "fail_first_try"}}
    harness = envrig.Harness(env="Quiz", task="q0", components=[contract])
    with pytest.raises(envrig.InputError, match="harness: was none, now given"):
        envrig.compare(play("a", agent()), play("b", agent(), harness=harness))


def test_runs_of_the_first_release_are_compared_or_refused(tmp_path):
    rig, duel = (shutil.copytree(ROOT / "tests/formats/v1" / name, tmp_path / name) for name in ("rig", "duel"))
    result = envrig.compare(rig, rig)
    assert (result.difference, result.verdict) == (0, "unclear")
    assert any("run of `rig`" in warning for warning in result.warnings)
    with pytest.raises(envrig.InputError, match="does not measure one agent"):
        envrig.compare(rig, duel)


def test_pass_k_leaves_the_default_folder_as_it_is_and_says_what_it_left_out(tmp_path):
    settings = {"env": Quiz, "agent": agent(loses=["q1"], crashes=["q0"]), "rollouts": 2, "runs": tmp_path}
    plain, result = envrig.evaluate(**settings), envrig.evaluate(**settings, pass_k=2)
    assert (plain.pass_k, result.run) == (None, plain.run)
    assert result.pass_k_interval[0] < result.pass_k == 6 / 7 < result.pass_k_interval[1]
    assert "leaves out 1 of 8" in result.warnings[-1]
    with pytest.raises(envrig.InputError, match="needs at least"):
        envrig.evaluate(**settings, pass_k=3)


def test_fail_under_sets_the_exit_code(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    words = ["eval", "--limit", "1", "--pass-k", "1", "--agent"]
    assert main([*words, "reference", "--fail-under", "1"]) == 0
    assert main([*words, "idle", "--fail-under", "0.1"]) == 1
    assert "the success rate is 0." in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main([*words, "idle", "--fail-under", "90"])


def test_a_gate_that_passes_names_the_templates_below_its_rate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples" / "support_desk", tmp_path / "desk"))
    words = ["eval", "--env", "py:desk.py:Desk", "--agent", "py:hardened.py:before", "--limit", "1"]
    assert main([*words, "--harness", "stock:pushy_user", "stock:noise", "--fail-under", "0.6"]) == 0
    assert "these are below it: pushy_user (0.00)." in capsys.readouterr().err


@pytest.mark.slow
def test_the_commands_of_the_manual_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/support_desk", tmp_path / "desk"))
    assert {main(arguments) for arguments in commands("docs/guides/test.md#Compare two runs")} == {0}
    assert "B is better" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(("clerk", "outcome"), [("mended", "2 passed"), ("drops_second", "2 failed")])
def test_the_example_gate_passes_a_sound_clerk_and_stops_a_flawed_one(clerk, outcome, tmp_path):
    desk = shutil.copytree(ROOT / "examples/support_desk", tmp_path / "desk")
    command = [sys.executable, "-m", "pytest", "-q", "test_gate.py", "--basetemp", tmp_path / "runs"]
    done = subprocess.run(command, cwd=desk, env={**os.environ, "CANDIDATE": clerk}, capture_output=True, text=True)
    assert outcome in done.stdout
