"""What programs written against a release rely on. Anything may be added, and nothing taken away."""

import json
import runpy
from pathlib import Path

import pytest
from corridor import Corridor

import envrig
from envrig.cli import main

HERE = Path(__file__).parent


def test_every_released_name_keyword_attribute_and_flag_is_there():
    now = runpy.run_path(str(HERE / "surface.py"))["surface"]()
    released = json.loads((HERE / "0.1.0.json").read_text())
    lost = {key: gone for key, words in released.items() if (gone := set(words.split()) - set(now.get(key, ())))}
    assert lost == {}


@pytest.mark.parametrize(
    ("line", "folder"),
    [
        ("eval --agent idle --limit 2 --rollouts 2 --success-at 1", "eval-25c85718"),
        ("rig --agent idle --limit 1 --max-rollouts 2 --rounds 1 --band 0 0.5", "rig-f49f6ead"),
        (
            "evolve --seeds 1 --steps 50 --limit 2 --held-out-sample 1 --checkpoints 1 --components stage",
            "evolve-daa50bcc",
        ),
    ],
)
def test_a_command_without_out_finds_the_folder_that_the_release_chose(tmp_path, monkeypatch, line, folder):
    monkeypatch.chdir(tmp_path)
    assert main(line.split()) == 0
    assert [path.name for path in Path("runs").iterdir()] == [folder]


def test_a_whole_number_names_the_same_folder_as_in_the_release(tmp_path):
    result = envrig.rig(agent="idle", limit=1, max_rollouts=2, rounds=1, band=(0, 0.5), success_at=1, runs=tmp_path)
    assert Path(result.run).name == "rig-9abe42b8"


def test_shared_keywords_that_a_command_has_no_use_for_are_still_accepted():
    assert envrig.play([], env=Corridor, task="1-a", progress=False, agent="idle").task == "1-a"
