"""verifiers' own `vf-eval` and `openenv` taskset, with a scripted model. See .ci/openenv."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from corridor import Corridor
from docs_examples import blocks
from scripted import Scripted
from served import serving

pytestmark = [
    pytest.mark.slow,
    # Without uv, verifiers would download an installer for it.
    pytest.mark.skipif(not (find_spec("verifiers") and shutil.which("uv")), reason="needs verifiers and uv"),
]
STAGED = "{env: Corridor, task: %s, components: [stage: {actions: [open blue 0]}]}"


def reply(request):
    """Always the green door, which is right in room 1 and wrong in room 2."""
    choices = json.loads(request["messages"][-1]["content"])["observation"]["choices"]
    return next(choice for choice in choices if "green" in choice)


def test_the_manuals_command_finishes_episodes_with_the_right_rewards(tmp_path):
    (tmp_path / "harnesses").mkdir()
    for task in "2-a", "4-b":
        (tmp_path / "harnesses" / f"{task}.yaml").write_text(STAGED % task)
    (line,) = [block for block in blocks("docs/openenv.md", "sh") if block.startswith("vf-eval")]
    argv = shlex.split(line.replace("\\\n", " "))
    assert {"--no-push", "subprocess"} <= set(argv)  # verifiers' defaults would use its makers' cloud
    with serving(env=Corridor, harness=tmp_path) as url, Scripted(reply) as model:
        argv[0] = Path(sys.executable).with_name(argv[0])
        argv[argv.index("--env.taskset.base-url") + 1], argv[argv.index("--client.base-url") + 1] = url, model.url
        done = subprocess.run(
            argv, cwd=tmp_path, env=os.environ | {"MODEL_KEY": "none"}, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr[-3000:]
    (traces,) = tmp_path.glob("outputs/*/traces.jsonl")
    episodes = [json.loads(line) for line in traces.read_text().splitlines()]
    rewards = [episode["traces"][0]["rewards"]["openenv_reward"] for episode in episodes]
    assert sorted(reward["score"] for reward in rewards) == [0.5, 1], done.stderr[-3000:]
    assert len(model.requests) >= 3
