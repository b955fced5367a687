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


def test_a_left_out_checkout_is_measured_diagnosed_and_rigged(run):
    measured = run("eval", "--task", "typo", "--rollouts", "8", "--out", "bare", agent="stays_on_main")
    assert measured["success_rate"] < 0.5
    causes = run("diagnose", "bare")["causes"]
    assert {cause["weakness"] for cause in causes} == {"missing_action"}
    (task,) = run("rig", "--task", "typo", "--out", "rigged", agent="stays_on_main")["tasks"]
    weakness = envrig.load_harness(task["harness"]).weakness
    assert weakness.name == "missing_action"
    assert "git_checkout" in weakness.summary


def test_the_stock_templates_and_the_rigger_find_an_agent_that_never_retries(run):
    stock = run("eval", "--task", "typo", "--harness", "stock", "--dial", "1", "--rollouts", "2", agent="no_retry")
    rates = {template["name"]: template["success_rate"] for template in stock["templates"]}
    assert (rates["timeout"], rates["noise"]) == (0, 1)
    (task,) = run("rig", "--task", "license", "--out", "rigged", agent="no_retry")["tasks"]
    assert envrig.load_harness(task["harness"]).weakness.name == "no_retry"
    assert run("eval", "--harness", "rigged", "--rollouts", "4", agent="careful")["success_rate"] == 1
