"""The real mcp-server-git, with the manual's commands and the example's scripted agents."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from docs_examples import ROOT, blocks, commands
from elsewhere import is_running
from engines import eventually

import envrig
from envrig import Action
from envrig.cli import main

pytestmark = pytest.mark.slow
pytest.importorskip("mcp_server_git")
psutil = pytest.importorskip("psutil")

PAGE = "docs/extending/environment.md"
EVAL, DIAGNOSE, RIG, STOCK = commands(f"{PAGE}#Rig an MCP server")
ENV = ("--env", "mcp:mcp.yaml")


@pytest.fixture(autouse=True)
def server_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def example(project):
    shutil.copytree(ROOT / "examples/mcp_git", ".", dirs_exist_ok=True)


@pytest.fixture
def run(capsys):
    def run(*arguments):
        assert main([*arguments, "--json", *(["--concurrency", "2"] if "--agent" in arguments else [])]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def git(*arguments):
    identity = ["-c", "user.name=Dev", "-c", "user.email=dev@example.com"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout


def test_the_file_that_init_writes_plays_the_manuals_task_on_a_copy_of_the_repository(run):
    git("init", "-b", "main", "repo")
    git("-C", "repo", "commit", "--allow-empty", "-m", "Start")
    init, idle, reference = commands(f"{PAGE}#An MCP server")
    run(*init)
    written = Path("mcp.yaml").read_text()
    server, tasks = blocks(PAGE, "yaml")[0].split("tasks:")
    assert all(line in written for line in [*server.splitlines(), "git_status  # read:", "git_commit  # write:"])
    Path("mcp.yaml").write_text(f"{written.partition('tasks:')[0]}tasks:{tasks}")
    assert (run(*reference)["success_rate"], run(*idle)["success_rate"]) == (1, 0)
    assert git("-C", "repo", "branch").split() == ["*", "main"]


@pytest.mark.usefixtures("example")
def test_episodes_at_once_and_in_turn_share_no_branch(opened):
    one, other = opened("mcp.yaml"), opened("mcp.yaml")
    branches = Action("git_branch", {"repo_path": "/episode", "branch_type": "local"})
    one.reset("typo", 0)
    other.reset("typo", 0)
    for action in one.solution()[:-1]:
        one.step(action)
    assert ("typo" in one.step(branches).text, "typo" in other.step(branches).text) == (True, False)
    assert (one.evaluate().success, other.evaluate().success) == (True, False)
    one.reset("typo", 0)
    assert one.step(branches).text == other.step(branches).text


@pytest.mark.usefixtures("example")
def test_no_server_outlives_a_killed_run_with_workers():
    Path("waits.py").write_text(
        "import asyncio, pathlib\n"
        "async def agent(session):\n"
        "    pathlib.Path('playing').touch()\n"
        "    await asyncio.sleep(600)\n"
    )
    arguments = ["eval", *ENV, "--agent", "py:waits.py:agent", "--task", "typo", "--rollouts", "1", "--workers", "2"]
    with psutil.Popen([sys.executable, "-m", "envrig", *arguments]) as started:
        try:
            eventually(lambda: started.poll() is not None or Path("playing").exists())
            children = {child: " ".join(child.cmdline()) for child in started.children(recursive=True)}
        finally:
            started.kill()
    assert any("mcp-server-git" in line and "supervisor" not in line for line in children.values())
    eventually(lambda: not any(is_running(child.pid) for child in children))


@pytest.mark.usefixtures("example")
def test_a_forgotten_commit_is_measured_diagnosed_and_rigged(run):
    assert run(*EVAL)["success_rate"] < 0.5
    assert {cause["weakness"] for cause in run(*DIAGNOSE)["causes"]} == {"stops_early"}
    rigged = [task["harness"] for task in run(*RIG)["tasks"]]
    weaknesses = [envrig.load_harness(file).weakness for file in rigged if file]
    assert {weakness.name for weakness in weaknesses} == {"stops_early"}
    assert all("git_commit" in weakness.summary for weakness in weaknesses)


@pytest.mark.usefixtures("example")
def test_the_stock_templates_and_the_rigger_find_an_agent_that_never_retries(run):
    rates = {template["name"]: template["success_rate"] for template in run(*STOCK)["templates"]}
    assert (rates["timeout"], rates["noise"]) == (0, 1)
    (task,) = run("rig", *ENV, "--agent", "py:agents.py:no_retry", "--task", "license", "--out", "rigged")["tasks"]
    assert envrig.load_harness(task["harness"]).weakness.name == "no_retry"
    mended = run("eval", *ENV, "--agent", "py:agents.py:careful", "--harness", "rigged", "--rollouts", "4")
    assert mended["success_rate"] == 1
