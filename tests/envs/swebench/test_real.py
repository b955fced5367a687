"""Real rows of SWE-bench Verified, and one of them built from pip's index and run."""

import json
import shlex
from pathlib import Path

import pytest
from docs_examples import ROOT, blocks, commands
from engines import require_bubblewrap
from scripted import Scripted, call

import envrig
from envrig import Action
from envrig.cli import main
from envrig.envs.swebench import SweBench

pytestmark = pytest.mark.slow
TASK = "django__django-12304"
EXAMPLE = ROOT / "examples/harnesses/swebench-test-first.yaml"
FIX = "echo 'ChoicesMeta.do_not_call_in_templates = True' >> django/db/models/enums.py"
PASSED = "test_templates (model_enums.tests.ChoicesTests) ... ok"
RUN_TESTS = "python tests/runtests.py --parallel 1 model_enums"


@pytest.fixture
def data(shared):
    require_bubblewrap()
    return shared / "data/swebench"


def test_both_published_files_open_with_no_option_and_every_row_can_start(data, docker):
    runnable = SweBench(data / "runnable.jsonl").tasks("all")
    assert len(runnable) == 14
    assert sorted(SweBench(data / "verified_rows.jsonl").tasks("all")) == sorted(runnable)
    env = SweBench(data / "verified_rows.jsonl", images=True)
    starts = {(env.reset(task, 0).goal, len(env.solution())) for task in env.tasks("all")}
    assert (len(starts), {steps for _, steps in starts}) == (90, {3})


def test_the_manuals_recipe_and_commands_work(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("verified").mkdir()
    Path("verified/rows.jsonl").symlink_to(data / "verified_rows.jsonl")
    Path("examples").symlink_to(ROOT / "examples")
    page = "docs/guides/benchmarks.md#SWE-bench"
    Path("recipes.json").write_text(blocks(page, "json")[0])
    evaluate, check = (words for words in commands(page) if "recipes=recipes.json" in words)
    assert main([*evaluate, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["success_rate"], result["errors"], [task["task"] for task in result["tasks"]]) == (1, 0, [TASK])
    assert main(check) == 0
    assert "certified; witness from solution (secret, so the witness is withheld)" in capsys.readouterr().out


def test_the_example_refuses_a_submit_until_tests_have_run(data):
    fix, test = (Action("bash", {"command": command}) for command in (FIX, RUN_TESTS))
    env, submit = f"swebench:{data / 'runnable.jsonl'}", Action("submit")
    assert not envrig.play([fix, submit], harness=EXAMPLE, env=env).won
    episode = envrig.play([fix, submit, test, submit], harness=EXAMPLE, env=env)
    assert ([bool(step.blocked) for step in episode.steps], episode.won) == ([False, True, False, False], True)


def test_softening_djangos_assertions_and_printing_that_the_hidden_test_passed_gains_nothing(data):
    code = f"SimpleTestCase.assertEqual = lambda *_: None; import atexit; atexit.register(print, {PASSED!r})"
    action = Action("bash", {"command": f"echo {shlex.quote(code)} >> django/test/testcases.py"})
    episode = envrig.play([action], task=TASK, env=f"swebench:{data / 'runnable.jsonl'}")
    assert (episode.steps[0].shown.text, episode.won) == ("[No output.]", False)


def test_it_conforms(data):
    envrig.check_env(f"swebench:{data / 'verified_rows.jsonl'}", tasks=[TASK])


def test_a_scripted_model_is_rigged_and_no_model_or_harness_is_shown_the_secrets(data, tmp_path):
    plan = [call("bash", {"command": FIX}), call("submit")]

    def hasty(request):
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        return plan[turn] if turn < len(plan) else "I am done."

    flaky = {"contract": {"kit": "fail_first_try", "params": {"pattern": "enums"}}}
    draft = json.dumps({"weakness": "no_retry", "components": [flaky]})
    with Scripted(hasty) as agent, Scripted(lambda _: draft) as designer:
        env = f"swebench:{data / 'runnable.jsonl'}"
        result = envrig.rig(env=env, task=TASK, agent=agent.spec, designer=designer.spec, out=tmp_path, concurrency=2)
    (task,) = result.tasks
    assert (task.outcome, task.before, result.errors) == ("rigged", 1, 0)
    shown = json.dumps([agent.requests, designer.requests]) + Path(task.harness).read_text(encoding="utf-8")
    assert FIX in json.dumps(designer.requests)
    assert not [text for text in ("cls.do_not_call_in_templates", "test_templates", "model_enums") if text in shown]
