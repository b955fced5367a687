"""The taskset under verifiers' own `vf-eval`, with a real curriculum server and a scripted model. See .ci/openenv."""

import json
import os
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
from corridor import DOORS, right_door
from docs_examples import blocks
from scripted import Scripted, calls, error, tool_call
from served import CORRIDOR, command, curriculum_counts

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("verifiers"), reason="needs the verifiers extra")]


def opening(room, wrong=False):
    """Spaced as envrig would not space it, so that a reworded history shows."""
    door = DOORS[(right_door(room) + wrong) % len(DOORS)]
    return calls(tool_call("do", f'{{"text":  "open {door} {room}"}}'), content=" Onward. ")


def room_of(request):
    return int(request["messages"][-1]["content"].partition("Room ")[2].partition(".")[0])


@pytest.fixture
def url(tmp_path):
    flags = ["--env", CORRIDOR, "--task", "3-a", "--designer", f"py:{Path(__file__).with_name('staging.py')}:Staging"]
    with command("serve", "--curriculum", *flags, "--out", tmp_path / "run") as url:
        yield url


def evaluate(tmp_path, url, script, *flags, **taskset):
    """Run the manual's settings, and return the traces and the model's requests."""
    (settings,) = blocks("docs/guides/trainers.md", "toml")
    more = "".join(f", {name} = {json.dumps(value)}" for name, value in {"env": CORRIDOR, **taskset}.items())
    with Scripted(script) as model:
        settings = settings.replace('"http://127.0.0.1:8000"', f'"{url}"{more}')
        settings = settings.replace("http://127.0.0.1:8080/v1", model.url)
        read = tomllib.loads(settings)  # verifiers' defaults would use its makers' cloud
        assert (read["push"], read["client"]["base_url"], read["env"]["taskset"]["url"]) == (False, model.url, url)
        (tmp_path / "envrig.toml").write_text(settings)
        argv = [sys.executable, Path(sys.executable).with_name("vf-eval"), "@", "envrig.toml", "--no-rich", *flags]
        done = subprocess.run(
            argv, cwd=tmp_path, env=os.environ | {"MODEL_KEY": "none"}, capture_output=True, text=True
        )
    files = list(tmp_path.glob("outputs/*/traces.jsonl"))
    assert files, done.stderr[-3000:]
    return [json.loads(line)["traces"][0] for line in files[0].read_text().splitlines()], model.requests


def test_the_default_runtime_is_local():
    from verifiers.v1.utils.loaders import resolve_env_config

    for more in {}, {"player": {"max_turns": 2}}:
        assert resolve_env_config({"taskset": {"id": "envrig-verifiers"}, **more}).player.runtime.type == "subprocess"


def test_groups_are_drawn_and_reported_so_that_losses_bring_a_stage_whose_turns_are_not_sampled(tmp_path, url):
    def script(request):
        """Is wrong only in the first room, which the Stage plays."""
        return opening(room_of(request), wrong=room_of(request) == 0)

    traces, requests = evaluate(tmp_path, url, script, "-n", "5", "-r", "4", "--max-concurrent", "1")
    rewards = [trace["rewards"]["verdict"]["score"] for trace in traces]
    assert (len(rewards), rewards[:4], max(rewards)) == (20, [0] * 4, 1)
    assert curriculum_counts(url)["groups_complete"] == 5
    assert not any("seed" in request for request in requests)
    for trace in traces:  # one sequence for the trainer: the system prompt, then a prompt and a reply for each turn
        sampled = [bool(node.get("sampled")) for node in trace["nodes"][2::2]]
        assert sampled == ([False, True, True] if trace["metrics"]["success"] else [True])
        assert len(trace["nodes"]) == 1 + 2 * len(sampled)


def test_an_outage_is_no_loss_but_a_limit_on_turns_is_and_held_out_tasks_are_not_reported(tmp_path, url):
    replies = iter([error(400, "broken"), opening(0), opening(1)])
    flags = ["-n", "2", "-r", "1", "--max-concurrent", "1", "--env.player.max-turns", "2"]
    (broken, stopped), _ = evaluate(tmp_path, url, lambda _: next(replies), *flags, held_out="train")
    assert (broken["ok"], broken.get("rewards", {})) == (False, {})
    assert (stopped["ok"], stopped["stop_condition"], stopped["rewards"]["verdict"]["score"]) == (True, "max_turns", 0)
    assert stopped["info"]["envrig"]["task"] == "8-b"
    assert curriculum_counts(url)["groups_waiting"] == 0
