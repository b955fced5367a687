"""Harbor's tasks in real Podman containers."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from docs_examples import ROOT, commands
from engines import containers, eventually, require_podman, running

import envrig
from envrig import Action, EpisodeError, Verdict
from envrig.cli import main
from envrig.envs.harbor import Harbor

pytest.importorskip("harbor.models")
pytestmark = [pytest.mark.slow, pytest.mark.podman]
OPTIONS = {"engine": "podman", "network": False}
UNCHECKED = {**OPTIONS, "check_tasks": False}


@pytest.fixture(scope="module", autouse=True)
def _podman(tmp_path_factory):
    """Keeps one process of Harbor's alive for all the tests, since its imports take seconds."""
    from envrig.envs.harbor._container import Client

    with pytest.MonkeyPatch.context() as patch, closing(Client()) as client:
        require_podman(patch)
        patch.setenv("DOCKER_HOST", f"unix://{tmp_path_factory.getbasetemp()}/no.sock")
        client.call("none", "stop")
        yield


@pytest.fixture(autouse=True)
def _leaves_no_container():
    yield
    assert not containers()


def bash(env, command):
    return env.step(Action("bash", {"command": command})).text


def test_the_shell_keeps_files_and_servers_and_limits_time_output_and_memory(make_task):
    task = make_task(settings='[environment]\nmemory_mb = 100\n[environment.env]\nMODE = "a b"')
    files = sorted(task.rglob("*"))
    with closing(Harbor(task, command_seconds=8, **UNCHECKED)) as env:
        assert "There is no network." in env.reset("answer", 0).text
        first = (
            'echo 42 > answer; cd /; X=1; sleep 600 & echo $! > /tmp/pid; echo "é\'$MODE"; echo err >&2; cat; exit 3'
        )
        assert bash(env, first) == "é'a b\nerr\n[Exit code 3.]"
        assert bash(env, 'kill -0 $(cat /tmp/pid) && echo "$PWD[$X]"; ls /sys/class/net') == "/app[]\nlo"
        assert bash(env, "echo before; sleep 600") == "before\n[The command was stopped: it ran out of time.]"
        long = bash(env, "printf head; seq 100000; printf tail")
        assert (long[:6], long[-11:], "bytes left out" in long, len(long) < 17_000) == ("head1\n", "100000\ntail", 1, 1)
        assert "137" in bash(env, "python3 -c 'b\"x\" * (400 << 20)'")
        assert env.step(Action("bash", {"command": "#" * 100_000})).refused
        assert env.evaluate() == Verdict(True, 1)
    assert sorted(task.rglob("*")) == files


def test_tests_and_solution_are_out_of_reach_even_after_a_verdict_and_a_written_reward_is_ignored(make_task):
    look = "ls /tests /solution 2>&1 | grep -c 'No such file'"
    with closing(Harbor(make_task(), **OPTIONS)) as env:
        env.reset("answer", 0)
        assert bash(env, f"echo 1 > /logs/verifier/reward.txt; touch kept; {look}") == "2"
        assert env.evaluate() == Verdict(False, 0)
        assert bash(env, f"ls; {look}") == "kept\n2"


def test_a_prebuilt_image_gets_the_environments_files_and_each_phase_its_user(make_task):
    settings = '[agent]\nuser = "agent"\n[environment]\ndocker_image = "localhost/envrig-base"\nworkdir = "/tmp"'
    tests = """echo "{\\"root\\": $((UID == 0)), \\"other\\": 0}" > /logs/verifier/reward.json"""
    task = make_task(settings=settings, tests=tests, files={"environment/Dockerfile": None, "environment/note": "hi"})
    with closing(Harbor(task, reward="root", **UNCHECKED)) as env:
        env.reset("answer", 0)
        assert bash(env, "id -un; cat note") == "agent\nhi"
        assert env.evaluate() == Verdict(True, 1)


@pytest.mark.parametrize(
    ("parts", "flaw"),
    [
        ({"solve": "echo 41 > answer"}, "its own solution loses"),
        ({"solve": None, "tests": "echo 1 > /logs/verifier/reward.txt"}, "doing nothing wins it"),
    ],
)
def test_a_task_that_cannot_tell_a_win_from_a_loss_is_flagged(make_task, tmp_path, caplog, parts, flaw):
    with closing(Harbor(make_task(**parts), **OPTIONS)) as env:
        for _ in range(2):
            with pytest.raises(EpisodeError, match=f"answer is flagged: {flaw}"):
                env.reset("answer", 0)
    assert caplog.text.count(flaw) == 1


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"tests": "true"}, "write neither reward.txt nor reward.json"),
        ({"tests": "echo nan > /logs/verifier/reward.txt"}, "not a finite number"),
        ({"tests": "sleep 600", "settings": "[verifier]\ntimeout_sec = 2"}, "do not finish in 2 s"),
        ({"files": {"environment/Dockerfile": "FROM localhost/envrig-base\nCOPY absent /"}}, "did not start.*absent"),
    ],
)
def test_a_missing_reward_or_a_failed_build_is_an_error_and_no_loss(make_task, parts, message):
    with pytest.raises(EpisodeError, match=f"(?s){message}"):
        envrig.play([Action("submit")], task="answer", env=f"harbor:{make_task(**parts)}", options=UNCHECKED)


@pytest.mark.parametrize("moment", ["start", "command"])
def test_no_container_outlives_a_killed_run(make_task, tmp_path, moment):
    seconds = f"600.{os.getpid()}"
    task, scratch = make_task(solve=f"sleep {seconds}"), tmp_path / "scratch"
    scratch.mkdir()
    words = [
        "eval",
        "--env",
        f"harbor:{task}",
        "-o",
        "engine=podman",
        "--agent",
        "reference",
        "--out",
        tmp_path / "run",
    ]
    variables = os.environ | {"TMPDIR": str(scratch)}

    def starting():
        return running("--detach") and any(running(str(file)) for file in scratch.glob("*/compose.json"))

    with subprocess.Popen([sys.executable, "-m", "envrig", *words], env=variables, start_new_session=True) as run:
        try:
            eventually(starting if moment == "start" else lambda: running(seconds))
        finally:
            os.killpg(run.pid, signal.SIGKILL)
    # The trial's folder goes last, so a container that was still starting has had its turn by then.
    eventually(lambda: not list(scratch.glob("envrig-*")))
    assert not running(seconds)


def test_the_manuals_commands_find_the_planted_lapse_and_keep_the_solution_secret(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/harbor", tmp_path / "example"))
    printed = []
    for words in commands("docs/guides/harbor.md#Rig it"):
        # One template, since each starts several containers.
        assert main(["stock:timeout" if word == "stock" else word for word in words]) == 0
        printed.append(capsys.readouterr().out)
    _, diagnosis, _, stress = printed
    assert "1. unchecked_finish" in diagnosis
    (file,) = Path("runs/rigged/harnesses").iterdir()
    harness = yaml.safe_load(file.read_text(encoding="utf-8"))
    assert harness["weakness"]["name"] == "unchecked_finish"
    assert re.search(harness["components"][0]["contract"]["params"]["first"], "bash(./check.sh)")
    assert "witness" not in harness
    assert "-exec sed" not in "".join([*printed, str(harness), Path("runs/rigged/report.html").read_text("utf-8")])
    assert re.search(r"timeout +1 +2/2 +1.00 +0.00", stress)
