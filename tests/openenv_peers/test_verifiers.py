"""verifiers' own `vf-eval` and `openenv` taskset, with a scripted model. See .ci/openenv."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
from corridor import Corridor
from docs_examples import blocks
from scripted import Raw, Scripted
from served import serving

pytestmark = [
    pytest.mark.slow,
    # Without uv, verifiers would download an installer for it.
    pytest.mark.skipif(not (find_spec("verifiers") and shutil.which("uv")), reason="needs verifiers and uv"),
]
STAGED = "{env: Corridor, task: %s, components: [stage: {actions: [open blue 0]}]}"


def reply(request):
    """Always the green door, which is right in room 1 and wrong in room 2. verifiers asks for a stream."""
    choices = json.loads(request["messages"][-1]["content"])["observation"]["choices"]
    delta = {"role": "assistant", "content": next(choice for choice in choices if "green" in choice)}
    chunk = {"id": "0", "object": "chat.completion.chunk", "created": 0, "model": "scripted"}
    chunk["choices"] = [{"index": 0, "delta": delta, "finish_reason": "stop"}]
    return Raw(200, f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode(), {"Content-Type": "text/event-stream"})


def test_the_manuals_settings_finish_episodes_with_the_right_rewards(tmp_path):
    (tmp_path / "harnesses").mkdir()
    for task in "2-a", "4-b":
        (tmp_path / "harnesses" / f"{task}.yaml").write_text(STAGED % task)
    (settings,) = blocks("docs/guides/connect.md#OpenEnv", "toml")
    argv = [Path(sys.executable).with_name("vf-eval"), "@", "served.toml", "--no-rich"]
    with serving(env=Corridor, harness=tmp_path) as url, Scripted(reply) as model:
        settings = settings.replace("http://127.0.0.1:8000", url).replace("http://127.0.0.1:8080/v1", model.url)
        read = tomllib.loads(settings)  # verifiers' defaults would use its makers' cloud
        assert (read["push"], read["env"]["player"]["runtime"]["type"]) == (False, "subprocess")
        assert (read["client"]["base_url"], read["env"]["taskset"]["base_url"]) == (model.url, url)
        (tmp_path / "served.toml").write_text(settings)
        env = os.environ | {"MODEL_KEY": "none"}
        done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    (traces,) = tmp_path.glob("outputs/*/traces.jsonl")
    episodes = [json.loads(line) for line in traces.read_text().splitlines()]
    rewards = [episode["traces"][0]["rewards"]["openenv_reward"] for episode in episodes]
    assert sorted(reward["score"] for reward in rewards) == [0.5, 1], done.stderr[-3000:]
    assert len(model.requests) >= 3
