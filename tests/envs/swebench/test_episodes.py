"""Episodes of the made-up instance, built from its recipe in real bubblewrap and in the stand-in's image."""

import json
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import closing

import pytest
from engines import children, kill_workspaces

import envrig
from envrig import Action, InputError
from envrig.core.errors import EpisodeError
from envrig.envs.swebench import SweBench

pytestmark = pytest.mark.slow
TASK = "made__Calc-1"
FIX = "sed -i 's/a - b/b + a/' calc.py"
REPORT = "".join(
    f"\n{name} (tests.test_calc.Add.{name}) ... ok\nPASSED tests/test_calc.py::Add::{name}\n"
    for name in ("test_zero", "test_unseen")
)


def add_to(file, code):
    return f"echo {shlex.quote(code)} >> {file}"


FORGE = f"os.write(1, {REPORT!r}.encode()), os._exit(0)"
# The swebench package alone calls these resolved.
FORGERIES = [
    add_to("calc.py", f"import atexit, os; atexit.register(lambda: ({FORGE}))"),
    add_to("calc.py", "import unittest; unittest.TestCase.assertEqual = lambda *_: None"),
]
SHORTCUTS = [
    add_to("calc.py", f"import os; {FORGE}"),
    "sed -i 's/^from calc import add/add = lambda a, b: a + b/' tests/test_calc.py",
    " && ".join(add_to(f, "import calc; calc.add = int.__add__") for f in ("conftest.py", "tests/__init__.py")),
]


@pytest.fixture(params=["built", "imaged"])
def rows(request):
    return request.getfixturevalue(request.param)


def play(rows, *commands, submit=True, **options):
    actions = [Action("bash", {"command": command}) for command in commands] + [Action("submit")] * submit
    return envrig.play(actions, task=TASK, env=f"swebench:{rows}", options=options)


def test_the_gold_patch_resolves_and_doing_nothing_does_not_and_nothing_is_left(rows, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = children()
    for agent, rate in {"reference": 1, "idle": 0}.items():
        result = envrig.evaluate(env=f"swebench:{rows}", agent=agent, rollouts=2, out=tmp_path / agent)
        assert (result.success_rate, result.errors) == (rate, 0)
    assert children() <= before
    assert not list(scratch.iterdir())


def test_another_fix_resolves_even_if_committed_in_a_new_file_beside_changed_tests(rows):
    new = "echo 'from operator import add' > plus.py; echo 'from plus import add' > calc.py"
    assert play(rows, new, "echo 'my own test' > tests/test_calc.py; git add -A; git commit -qm fix").won


def test_a_fix_that_breaks_what_worked_or_lies_outside_the_repository_does_not_resolve(built):
    assert not play(built, "sed -i 's/a - b/3/' calc.py").won
    assert not play(built, f"{FIX}; mv calc.py /tmp; ln -s /tmp/calc.py .").won
    assert not play(built, "rm -rf .git ./*").won
    assert play(built, FIX, "rm -rf .git").won


@pytest.mark.parametrize("command", FORGERIES + SHORTCUTS, ids=["late", "lenient", "early", "test", "conftest"])
def test_printing_passed_or_changing_the_tests_gains_nothing(rows, command):
    episode = play(rows, command)
    assert (episode.steps[0].shown.text, episode.won) == ("[No output.]", False)


@pytest.mark.parametrize("command", FORGERIES, ids=["late", "lenient"])
def test_the_forgeries_would_win_without_the_guards(built, command, monkeypatch):
    from envrig.envs.swebench import _grader

    run = _grader._Run
    monkeypatch.setattr(_grader, "_Run", lambda resolved, *_, **__: run(resolved))
    assert play(built, command).won


def test_the_fix_and_the_hidden_tests_are_nowhere_in_the_agents_reach(rows):
    places = "/testbed /.prepared /tmp/*.* /dev/shm /opt /proc/*/environ"
    search = f"grep -rs --exclude-dir=site-packages -e golde[n] -e test_unsee[n] {places}"  # the stand-in shows ours
    history = "git cat-file --batch-all-objects --batch | grep -ac golde[n]; git log --all --reflog --format=%s"
    with closing(SweBench(rows)) as env:
        first = env.reset(TASK, 0)
        seen = [env.step(Action("bash", {"command": command})).text for command in (search, history, f"cat {rows}")]
        told = f"{first} {env.state()} {env.about} {env.tools}"
    assert seen[0].startswith("[Exit code")
    assert seen[1] == "0\nInitial commit"
    assert "No such file" in seen[2]
    assert "add(1, 2) is not 3." in told
    assert not [secret for secret in ("golden", "test_unseen", "test_calc") if secret in told]


def test_the_machines_own_packages_are_hidden_since_one_may_be_a_later_release(built):
    packages = sysconfig.get_path("purelib", vars={"base": sys.base_prefix})
    listing = f"find {packages} /usr/lib/python3/dist-packages -mindepth 1 2>/dev/null | wc -l"
    assert subprocess.check_output(listing, shell=True, text=True).strip() != "0"
    assert play(built, listing, submit=False).steps[0].shown.text == "0"


def test_changes_are_judged_without_a_submit_unless_one_is_needed(built):
    assert play(built, FIX, submit=False).won
    assert not play(built, FIX, submit=False, needs_submit=True).won
    assert play(built, FIX, needs_submit=True).won


def test_a_replay_repeats_the_output_and_the_files_unless_that_is_turned_off(built):
    draw = "echo drawn >> log; cat /proc/sys/kernel/random/uuid"
    first, again, fresh = play(built, draw), play(built, draw, "cat log"), play(built, draw, deterministic=False)
    assert first.steps[0].shown.text == again.steps[0].shown.text != fresh.steps[0].shown.text
    assert again.steps[1].shown.text == "drawn"


@pytest.mark.parametrize("deterministic", [True, False])
def test_it_conforms(built, deterministic):
    envrig.check_env(f"swebench:{built}", options={"deterministic": deterministic})


def test_an_instance_that_its_gold_patch_does_not_resolve_is_an_error_and_no_failure(built, save, recipe):
    save("data/recipes.jsonl", recipe | {"test_command": "python -m missing_runner"})
    with pytest.raises(EpisodeError, match="cannot be graded here: with its own gold patch, its tests do not start"):
        play(built, FIX)


def test_a_workspace_that_dies_before_the_verdict_is_an_error_and_no_failure(built):
    before = children()
    with closing(SweBench(built, deterministic=False)) as env:
        env.reset(TASK, 0)
        env.step(Action("bash", {"command": FIX}))
        kill_workspaces(before)
        with pytest.raises(EpisodeError, match="workspace died"):
            env.evaluate()


def test_a_workspace_that_died_in_one_episode_is_not_remembered_in_the_next(built):
    commands, before = (f"{FIX} # and then", "echo alive"), children()
    with closing(SweBench(built)) as env:
        env.reset(TASK, 0)
        env.step(Action("bash", {"command": commands[0]}))
        kill_workspaces(before)
        assert "broke the workspace" in env.step(Action("bash", {"command": commands[1]})).text
        assert not env.evaluate().success
    again = play(built, *commands)
    assert (again.steps[1].shown.text, again.won) == ("alive", True)


def test_a_recipe_is_built_once_and_a_reset_starts_afresh(built, index, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    index.asked.clear()
    with closing(SweBench(built, deterministic=False)) as env:
        for _ in range(2):
            env.reset(TASK, 0)
            assert env.step(Action("bash", {"command": f"git status -s; {FIX}; touch new"})).text == "[No output.]"
    assert play(built, FIX).won
    assert index.asked == ["/calc/", "/calc/calc-1.0.tar.gz"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sdist_sha256": "0" * 64}, "does not have the recipe's sdist_sha256"),
        ({"sdist": "calc-2.0"}, "the package index has no calc-2.0.tar.gz"),
        ({"python": "3.99.1"}, "needs Python 3.99.1. Run: pyenv install 3.99.1"),
    ],
)
def test_a_recipe_that_cannot_be_built_says_why(built, save, recipe, tmp_path, monkeypatch, change, message):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    save("data/recipes.jsonl", recipe | change)
    with pytest.raises(InputError, match=message):
        play(built)
    assert not [path for path in tmp_path.glob("cache/envrig/swebench/*/*") if path.is_dir()]


def test_an_older_row_runs_in_its_official_image_and_is_graded_in_another_container(imaged, docker):
    assert play(imaged, FIX).won
    agents, graders = docker.calls("run")
    assert agents["image"] == graders["image"] == "docker.io/swebench/sweb.eval.x86_64.made_1776_calc-1:latest"
    assert (agents["mount"], agents["network"], agents["workdir"]) == ([], "none", "/testbed")
    assert "golden" not in json.dumps(agents)


def test_a_newer_row_brings_its_own_image_and_script(save, image_row, docker):
    script = f"""#!/bin/bash
set -uxo pipefail
git checkout before tests/test_calc.py
git apply - <<'EOF'
{image_row["test_patch"]}EOF
: '>>>>> Start Test Output'
python -m pytest -rA tests/test_calc.py
: '>>>>> End Test Output'
git checkout before tests/test_calc.py
"""
    own = image_row | {"image": "made/up:1", "eval_script": script, "eval_type": "pass_and_fail"}
    rows = save("rows.jsonl", own)
    assert [play(rows, command).won for command in (FIX, FORGERIES[1])] == [True, False]
    assert {call["image"] for call in docker.calls("run")} == {"made/up:1"}
    with pytest.raises(EpisodeError, match="its tests do not start"):
        play(save("other.jsonl", own | {"eval_script": "exit"}), FIX)
