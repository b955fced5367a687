"""Runs the stress test of docs/guides/test.md as it is written."""

import json
import shutil
from pathlib import Path

import pytest
from docs_examples import ROOT, blocks, commands

from envrig.cli import main

PAGE = "docs/guides/test.md"


@pytest.fixture(autouse=True)
def in_the_example(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples" / "support_desk", tmp_path / "desk"))


@pytest.mark.slow
def test_the_desk_goes_from_a_stress_test_through_a_fix_to_a_passing_gate(capsys):
    stress, gate, compare = commands(f"{PAGE}#Stress test")
    assert main(stress) == 0
    printed = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [printed[0], *printed[2:6]] == [line.split() for line in blocks(PAGE, "text")[0].splitlines()]
    assert main([*stress, *gate[-2:], "--json"]) == 1
    assert [one["difference"] for one in json.loads(capsys.readouterr().out)["templates"]] == [-1] * 3 + [0] * 10
    assert main(gate) == 0
    capsys.readouterr()
    assert main([*compare, "--json"]) == 0
    comparison = json.loads(capsys.readouterr().out)
    assert (comparison["verdict"], len(comparison["tasks"]), comparison["b"]["unplayed"]) == ("better", 12 * 14, 0)


def test_the_template_shown_is_played_and_a_dry_run_counts_its_pairings(capsys):
    Path("mine.yaml").write_text(blocks(PAGE, "yaml")[0], encoding="utf-8")
    given = ["eval", "--env", "py:desk.py:Desk", "--agent", "py:hardened.py:after"]
    given += ["--harness", "mine.yaml", "--limit", "1", "--json"]
    assert main(given) == 0
    (template,) = json.loads(capsys.readouterr().out)["templates"]
    assert (template["name"], template["changed"]) == ("mine", 1)
    assert main([*given, "--dry-run"]) == 0
    assert json.loads(capsys.readouterr().out)["episodes"] == [2, 2]
