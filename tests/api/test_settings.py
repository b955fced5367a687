"""One settings model gives a command's keywords, flags and messages."""

import inspect
import json
import subprocess
import sys

import pytest
from corridor import Corridor

import envrig
from envrig.cli import main


def test_every_function_shows_all_its_keywords():
    functions = [thing for name in envrig.__all__ if inspect.isfunction(thing := getattr(envrig, name))]
    hiding = {one.__name__ for one in functions if "**" in str(inspect.signature(one))}
    assert hiding <= {"check_env"}  # its keywords are the environment's own
    assert inspect.signature(envrig.rig).parameters["agent"].default == "learner"
    assert "max_cost: stop" in envrig.rig.__doc__
    assert inspect.iscoroutinefunction(envrig.rig_async)


@pytest.mark.parametrize(
    ("given", "keyword", "line", "flag"),
    [
        (
            {"max_rollouts": 0},
            "max_rollouts=0: it should be greater",
            "--max-rollouts 0",
            "--max-rollouts 0: it should",
        ),
        ({"agent": "gpt"}, "agent='gpt': no such agent", "--agent gpt", "--agent gpt: no such agent"),
        ({"env": "webshop"}, "Give env='webshop:DIR'", "--env webshop", "Give --env webshop:DIR"),
    ],
)
def test_a_message_names_the_flag_or_the_keyword_that_the_caller_used(capsys, given, keyword, line, flag):
    assert main(["rig", *line.split()]) == 2
    assert flag in capsys.readouterr().err
    with pytest.raises(envrig.InputError, match=keyword):
        envrig.rig(**given)


@pytest.mark.parametrize(
    "given", [{"limit": True}, {"timeout": float("nan")}, {"task": 3}, {"out": 3}, {"band": 0.5}, {"metric": "best"}]
)
def test_a_value_of_the_wrong_kind_is_refused_by_name(given):
    with pytest.raises(envrig.InputError, match=f"^{next(iter(given))}=.*: it should"):
        envrig.rig(**given)


def test_an_unknown_or_missing_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="rolouts"):
        envrig.evaluate(rolouts=2)
    with pytest.raises(TypeError, match="model"):
        envrig.author()


def test_evaluate_returns_its_episodes_only_if_asked_and_also_when_resumed(tmp_path):
    given = {"env": Corridor, "task": ["2-b", "1-a"], "agent": "reference", "rollouts": 2, "out": tmp_path}
    assert envrig.evaluate(**given).played == ()
    result = envrig.evaluate(**given, keep_episodes=True)
    assert [(one.task, len(one.steps)) for one in result.played] == [("2-b", 2)] * 2 + [("1-a", 1)] * 2
    assert (result.episodes, type(result.played[0])) == (4, envrig.Episode)


def test_the_json_of_eval_holds_no_episodes(tmp_path, capsys):
    assert main(["eval", "--agent", "idle", "--limit", "1", "--out", str(tmp_path), "--json"]) == 0
    assert "played" not in json.loads(capsys.readouterr().out)


def test_the_list_of_commands_imports_no_command():
    ran = subprocess.run([sys.executable, "-X", "importtime", "-m", "envrig", "--help"], capture_output=True, text=True)
    assert ("diagnose" in ran.stdout, "envrig.cli" in ran.stderr, "pydantic" in ran.stderr) == (True, True, False)
