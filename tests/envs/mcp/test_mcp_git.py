"""The real mcp-server-git, with the example's tasks and scripted agents."""

import json
import os
import sys
from pathlib import Path

import pytest
from docs_examples import ROOT

import envrig
from envrig.cli import main

pytestmark = pytest.mark.slow
pytest.importorskip("mcp_server_git")
EXAMPLE = ROOT / "examples/mcp_git"
ENV = f"mcp:{EXAMPLE}/mcp.yaml"


@pytest.fixture(autouse=True)
def server_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def run(capsys):
    def run(*arguments, agent=None):
        playing = ["--agent", f"py:{EXAMPLE}/agents.py:{agent}", "--concurrency", "2"] if agent else []
        assert main([*arguments, *playing, "--env", ENV, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_a_forgotten_commit_is_measured_diagnosed_and_rigged(run):
    measured = run("eval", "--task", "typo", "--rollouts", "8", "--out", "bare", agent="forgets_commit")
    assert measured["success_rate"] < 0.5
    causes = run("diagnose", "bare")["causes"]
    assert {cause["weakness"] for cause in causes} == {"stops_early"}
    # On one task alone, 30 rollouts are too few to show this effect.
    rigged = [task["harness"] for task in run("rig", "--out", "rigged", agent="forgets_commit")["tasks"]]
    weaknesses = [envrig.load_harness(file).weakness for file in rigged if file]
    assert {weakness.name for weakness in weaknesses} == {"stops_early"}
    assert all("git_commit" in weakness.summary for weakness in weaknesses)


def test_the_stock_templates_and_the_rigger_find_an_agent_that_never_retries(run):
    stock = run("eval", "--task", "typo", "--harness", "stock", "--dial", "1", "--rollouts", "2", agent="no_retry")
    rates = {template["name"]: template["success_rate"] for template in stock["templates"]}
    assert (rates["timeout"], rates["noise"]) == (0, 1)
    (task,) = run("rig", "--task", "license", "--out", "rigged", agent="no_retry")["tasks"]
    assert envrig.load_harness(task["harness"]).weakness.name == "no_retry"
    assert run("eval", "--harness", "rigged", "--rollouts", "4", agent="careful")["success_rate"] == 1
