"""Each trouble ends in an error that names it, is in no rate, and is made good by the same command."""

import asyncio
import json
import os
import shlex
import signal
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from corridor import DOORS, Corridor, careless, right_door
from engines import children, require_bubblewrap
from scripted import Scripted, call, error

import envrig
from envrig import Harness, RunStopped

ENVRIG = [sys.executable, "-m", "envrig"]
HOUR = 3600


def walks(body):
    """Takes the right door unless its seed says otherwise."""
    room = int(body["messages"][-1]["content"].split("Room ")[-1].partition(".")[0])
    return call("do", {"text": f"open {DOORS[(right_door(room) + (body['seed'] % 4 == 0)) % len(DOORS)]} {room}"})


def kill_our_sandbox_workers():
    for pid in map(int, children()):
        if Path(f"/proc/{pid}/comm").read_text().startswith("monty"):
            os.kill(pid, signal.SIGKILL)


@pytest.fixture
def outage(monkeypatch):
    """A server that goes down after its 20th answer. The clock moves only while envrig waits for it."""
    clock = SimpleNamespace(now=0.0, answers=0)

    async def sleep(seconds):
        clock.now += seconds
        await asyncio.sleep(0)

    def script(body):
        if clock.answers >= 20 and clock.now < HOUR:
            return error(502, "Bad gateway", retry_after=None)
        clock.answers += 1
        return walks(body)

    monkeypatch.setattr("envrig.models.retries.asyncio", SimpleNamespace(sleep=sleep))
    with Scripted(script) as server:
        options = {"agent": server.spec, "designer": "search", "max_rollouts": 60, "concurrency": 1}
        yield clock, {"env": Corridor, "task": "6-a", **options}


@pytest.mark.slow
def test_an_hours_outage_leaves_a_task_unfinished_and_the_same_command_ends_as_if_there_was_none(outage, tmp_path):
    clock, options = outage
    cut = envrig.rig(**options, out=tmp_path)
    assert (cut.tasks, clock.now < HOUR) == ((), True)
    assert "502" in str(cut.unfinished)
    clock.now = HOUR
    resumed = envrig.rig(**options, out=tmp_path)
    assert resumed.harnesses == envrig.rig(**options).harnesses != ()


@pytest.mark.slow
def test_with_enough_retries_the_hour_is_sat_out(outage):
    clock, options = outage
    patient = envrig.rig(**options, model_options={"max_retries": 200})
    assert HOUR <= clock.now < HOUR + 31
    assert patient.harnesses == envrig.rig(**options).harnesses != ()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_killed_sandbox_worker_costs_one_episode_and_no_certificate(tmp_path):
    code = "def filter_action(action, ctx):\n    return action"
    harness, played = Harness(env="Corridor", task="2-a", components=[{"contract": {"code": code}}]), []

    async def killer(session):
        played.append(session)
        if len(played) == 2:
            kill_our_sandbox_workers()
        await careless(session)

    options = {"env": Corridor, "harness": harness, "agent": killer, "rollouts": 4, "concurrency": 1}
    hit = envrig.evaluate(**options, out=tmp_path)
    assert (hit.episodes, hit.errors) == (3, 1)
    assert "sandbox's worker process died" in hit.error_messages[0]
    resumed = envrig.evaluate(**options, out=tmp_path)
    assert resumed.replayed_errors == 1
    assert replace(resumed, run=None, replayed_errors=0, error_ranges=()) == envrig.evaluate(**options)


@pytest.mark.slow
@pytest.mark.parametrize("room", ["8k", "400k"])
def test_a_full_disk_is_named_and_the_run_resumes_once_there_is_room(room, tmp_path):
    require_bubblewrap()
    (disk := tmp_path / "disk").mkdir()
    rig = shlex.join([*ENVRIG, "rig", "--limit", "1", "--max-rollouts", "60", "--json", "--out", "run"])
    script = f"""cd disk; cat /dev/zero > filler; truncate -s -{room} filler
        {rig} > ../cut.json 2> ../cut.txt; echo $? > ../exit; rm filler; {rig} > ../resumed.json"""
    small = ["bwrap", "--dev-bind", "/", "/", "--size", str(16 << 20), "--tmpfs", disk]
    subprocess.run([*small, "sh", "-c", script], cwd=tmp_path, check=True)
    said = (tmp_path / "cut.txt").read_text()
    assert (tmp_path / "exit").read_text() == "1\n", said
    assert "disk is full" in said.splitlines()[-1]
    assert "Traceback" not in said
    unbroken = subprocess.run(rig, shell=True, cwd=tmp_path, capture_output=True, check=True).stdout
    resumed = json.loads((tmp_path / "resumed.json").read_text())
    assert resumed | {"resets": 0} == json.loads(unbroken) | {"resets": 0}  # each try counts its own


@pytest.mark.slow
def test_a_second_process_is_turned_away_and_the_first_goes_on(tmp_path):
    second = []

    async def intruded(session):
        if not second:
            command = [*ENVRIG, "eval", "--out", tmp_path]
            second.append(await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True))
        await careless(session)

    result = envrig.evaluate(env=Corridor, agent=intruded, limit=3, concurrency=1, out=tmp_path)
    assert (result.episodes, result.errors, second[0].returncode) == (3, 0, 1)
    assert "in use by another process" in second[0].stderr


@pytest.mark.slow
@pytest.mark.parametrize("status", [401, 500])
@pytest.mark.parametrize("command", ["eval", "rig", "evolve", "duel"])
def test_a_key_that_the_server_quotes_reaches_no_file_log_or_error(command, status, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("ENVRIG_API_KEY", "sk-hush-0123456789")

    def quotes(_):
        return error(status, f"Refused: {server.headers[-1]['authorization']} at {server.paths[-1]}")

    run = {"eval": envrig.evaluate, "rig": envrig.rig, "evolve": envrig.evolve, "duel": envrig.duel}[command]
    with Scripted(quotes) as server:
        spec = f"{server.spec}?key=sk-hush-in-the-query"
        options = {"model": spec, "count": 1} if command == "duel" else {"agent": spec, "limit": 1}
        try:
            told = repr(run(**options, model_options={"max_retries": 0}, out=tmp_path, progress=True))
        except RunStopped as stop:
            told = f"{stop} {stop.result!r} {stop.__cause__!r}"
    with closing(sqlite3.connect(tmp_path / "run.sqlite")) as store:
        records = [zlib.decompress(record) for (record,) in store.execute("SELECT record FROM episodes")]
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    everything = b" ".join([told.encode(), " ".join(capfd.readouterr()).encode(), *records, *files])
    assert b"Refused: Bearer" in everything
    assert b"sk-hush" not in everything
