"""What a new user gets wrong is answered by one line that says what to do."""

import io
import json
import sys
from pathlib import Path

import pytest

from envrig.cli import main

KETTLE = '''
from envrig import Observation, ToolEnv, Verdict, tool


class Kettle(ToolEnv):
    splits = ("train", "test")

    def tasks(self, split):
        return ["tea"] if split == "train" else ["coffee"]

    def reset(self, task, seed):
        return Observation("A kettle.", goal="Fill it.")

    def evaluate(self):
        return Verdict(False, 0)

    @tool
    def fill(self, cups: int = 1, hot: bool = False, note: str = ""):
        """Pour water in."""
'''
OWN = "--env py:kettle.py:Kettle"


@pytest.fixture
def envrig(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("kettle.py").write_text(KETTLE)
    Path("unfinished.py").write_text("x = 1\ndef f(:\n")
    Path("own.yaml").write_text("env: Kettle\ntask: tea\n")
    Path("games.yaml").write_text("env: alfworld\ntask: x\n")

    def run(line):
        try:
            code = main(line.split())
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("eval --rolouts 3", "--rolouts 3 (did you mean --rollouts?). See `envrig eval --help`."),
        ("rig --max_cost=5", "did you mean --max-cost?"),
        ("duel run --solvers random", "did you mean --solver?). See `envrig duel run --help`."),
        ("eval house", "unrecognized arguments: house. See"),
        ("rig --band 0.5", "--band: expected 2 arguments"),
        ("evaluate", "invalid choice: 'evaluate'"),
        ("eval --env kettle.py:Kettle", "write py:kettle.py:Kettle."),
        ("eval --env kettle.py", "write py:kettle.py:NAME."),
        ("eval --env py:kettle.py:kettle", "defines no kettle. It has: Kettle."),
        ("eval --env py:unfinished.py:Kettle", "unfinished.py, line 2: "),
        ("eval --env alfworld", "alfworld-download"),
        ("check own.yaml", "--env py:FILE:Kettle."),
        ("check games.yaml", "--env alfworld:WHERE."),
    ],
)
def test_a_slip_exits_2_with_one_line_of_advice(envrig, line, advice):
    code, out, err = envrig(line)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert advice in err


def test_a_misspelt_split_that_gets_anothers_tasks_is_warned_of(envrig):
    with pytest.warns(UserWarning, match="no split 'trian', and gives the tasks of 'test'"):
        assert envrig(f"eval {OWN} --agent idle --split trian")[0] == 0


@pytest.mark.parametrize("train", ['["tea"]', "1 / 0"])
def test_a_split_that_is_not_declared_is_played_if_it_has_tasks_of_its_own(envrig, train):
    Path("kettle.py").write_text(KETTLE.replace('splits = ("train", "test")', "").replace('["tea"]', train))
    code, out, _ = envrig(f"eval {OWN} --agent idle --split test")
    assert (code, "coffee" in out) == (0, True)


def test_a_file_that_raises_on_import_shows_its_own_frames_alone(envrig):
    Path("raising.py").write_text("1 / 0\n")
    code, _, err = envrig("eval --env py:raising.py:Kettle")
    assert (code, err.count('File "'), 'raising.py", line 1' in err) == (2, 1, True)


@pytest.mark.parametrize(("line", "command"), [("", "diagnose"), ("duel", "audit")])
def test_with_no_command_the_commands_are_listed(envrig, line, command):
    code, _, err = envrig(line)
    assert (code, command in err) == (2, True)


def test_play_takes_calls_as_envrig_prints_them_and_runs_none(envrig, monkeypatch):
    read = ["fill", "fill()", 'fill(cups=2, hot=true, note="a (b)")', "fill (hot=True)", 'fill {"note": "(x)"}']
    unread = ["fill(2)", "fill(cups=2", "fill(**{})", "fill(note={1})", "fill 2", 'fill(note=open("mark", "w"))']
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(unread + read)))
    code, out, err = envrig(f"play {OWN} --task tea --json")
    args = [{}, {}, {"cups": 2, "hot": True, "note": "a (b)"}, {"hot": True}, {"note": "(x)"}]
    assert [step["action"] for step in json.loads(out)["steps"]] == [{"tool": "fill", "args": one} for one in args]
    assert (code, err.count("could not be read"), Path("mark").exists()) == (0, len(unread), False)
