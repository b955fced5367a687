import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import elsewhere
import pytest
from corridor import Corridor, careless
from docs_examples import commands
from elsewhere import Deadly, Signing, is_running, paying, signatures, stored, until
from scripted import Scripted, call, error

import envrig
from envrig.cli import main

slow = pytest.mark.slow
FALLS = call("do", {"text": "open red 0"}, usage=(90, 10))


@pytest.mark.slow
def test_workers_play_the_episodes_that_one_process_plays(tmp_path):
    book = tmp_path / "book"
    run = {"env": Signing, "options": {"book": str(book)}, "agent": paying, "rollouts": 5}
    spread = envrig.evaluate(**run, workers=2, out=tmp_path / "two")
    players = {pid for pid, _ in signatures(book)}
    assert len(players) == 2
    assert not any(map(is_running, players))
    assert replace(spread, run=None) == envrig.evaluate(**run)
    assert spread.spending[0].calls == len(stored(tmp_path / "two")) == 60


@pytest.mark.parametrize("options", [{}, {"workers": 1}, {"concurrency": 512}])
def test_no_worker_starts_unless_asked_for(monkeypatch, options):
    monkeypatch.setattr("envrig.api.workers.LocalWorker", lambda: pytest.fail("a worker was started"))
    assert envrig.evaluate(agent="random", limit=2, **options).episodes == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [({"workers": 0}, "greater than 0"), ({"workers": 5000}, "the limit on one machine is 256")],
)
def test_a_senseless_number_of_workers_is_refused(options, words):
    with pytest.raises(envrig.InputError, match=words):
        envrig.evaluate(**options)


def test_an_environment_that_cannot_travel_is_refused():
    lock = threading.Lock()

    class Locked(Corridor):
        guard = lock

    with pytest.raises(envrig.InputError, match="cannot be sent to a worker"):
        envrig.evaluate(env=Locked, agent="random", workers=2)


@slow
def test_an_agent_that_cannot_travel_plays_at_home_with_a_warning(capsys):
    lock = threading.Lock()

    async def locked(session):
        with lock:
            await careless(session)

    assert envrig.evaluate(env=Corridor, agent=locked, workers=2, concurrency=2, progress=True).episodes == 12
    assert capsys.readouterr().err.count("the agent cannot be sent to a worker") == 1


@slow
def test_the_rigger_writes_the_same_harnesses_with_workers(tmp_path):
    one, two = (envrig.rig(limit=3, workers=count, out=tmp_path / str(count)) for count in (1, 2))
    assert one.harnesses
    assert one.harnesses == two.harnesses
    assert stored(tmp_path / "1") == stored(tmp_path / "2")


@slow
def test_a_tournament_has_the_same_result_with_workers():
    run = {"solver": ["reference", "random"], "pool": "sound/disk", "seeds": 2}
    assert envrig.duel(**run, workers=2) == envrig.duel(**run)


@slow
def test_the_manuals_command_plays_in_workers(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([*commands("docs/guides/runs.md#Workers and Ray")[0], "--json", "--rollouts", "2"]) == 0
    assert json.loads(capsys.readouterr().out)["episodes"] > 0


@slow
def test_workers_call_a_model_with_their_own_key_under_the_runs_budget(tmp_path, monkeypatch):
    monkeypatch.setenv("ENVRIG_API_KEY", "sk-of-this-test")
    run = {"env": Corridor, "rollouts": 3, "workers": 2, "out": tmp_path}
    with Scripted(lambda _: FALLS) as server:
        with pytest.raises(envrig.RunStopped, match="max_tokens=950") as stop:
            envrig.evaluate(**run, agent=server.spec, max_tokens=950)
        assert len(server.requests) == stop.value.result.episodes == 10
    assert {headers["authorization"] for headers in server.headers} == {"Bearer sk-of-this-test"}
    assert (tmp_path / "report.html").exists()


@slow
def test_what_stops_a_worker_stops_the_run():
    with Scripted(lambda _: error(401)) as server, pytest.raises(envrig.RunStopped, match="In worker process"):
        envrig.evaluate(env=Corridor, agent=server.spec, workers=2)


@slow
def test_a_killed_worker_loses_and_doubles_nothing(tmp_path):
    book, run = tmp_path / "book", {"env": Signing, "agent": paying, "rollouts": 5}
    with ThreadPoolExecutor() as pool:
        options = {"book": str(book), "hold_after": 20}
        going = pool.submit(envrig.evaluate, **run, options=options, workers=2, out=tmp_path / "killed")
        until(lambda: len(signatures(book)) > 20 or going.done())
        os.kill(signatures(book)[20][0], signal.SIGKILL)
        book.with_name("go").touch()
        result = going.result()
    assert len(signatures(book)) > 60
    whole = envrig.evaluate(**run, options={"book": str(book)}, out=tmp_path / "whole")
    assert replace(result, run=None) == replace(whole, run=None)
    assert stored(tmp_path / "killed") == stored(tmp_path / "whole")


@slow
def test_an_episode_that_kills_every_worker_is_an_error_and_spares_the_others():
    result = envrig.evaluate(env=Deadly, agent="reference", limit=4, workers=2)
    assert [task.errors for task in result.tasks] == [0, 1, 0, 0]
    assert result.success_rate == 1
    assert "Three workers died" in result.error_messages[0]
    assert "exit code 7" in result.error_messages[0]


@slow
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_the_run(tmp_path, ending):
    book, env = tmp_path / "book", f"py:{Path(elsewhere.__file__)}:Signing"
    options = ["-o", f"book={book}", "-o", "hold_after=4", "--workers", "2", "--agent", "random", "--out", tmp_path]
    command = [sys.executable, "-m", "envrig", "eval", "--env", env, *options]
    # A shell's background job ignores SIGINT, and its children inherit that.
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as run:
        until(lambda: len(signatures(book)) > 4 or run.poll())
        run.send_signal(ending)
    assert run.returncode == (1 if ending == signal.SIGINT else -ending)
    until(lambda: not any(is_running(pid) for pid, _ in signatures(book)), 60)
