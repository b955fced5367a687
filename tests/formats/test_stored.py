"""Files as each released format wrote them. They are never written again: every later release must open them."""

import asyncio
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import envrig

TASK = "move-bowl-desk-small"


@pytest.fixture
def v1(tmp_path):
    return Path(shutil.copytree(Path(__file__).parent / "v1", tmp_path / "v1"))


def test_a_harness_file_opens_and_still_wins(v1):
    harness = envrig.load_harness(v1 / f"rig/harnesses/{TASK}.yaml")
    assert (harness.weakness.name, harness.measured.after.rate) == ("parting_point", 0.5058)
    assert envrig.play(harness.witness, harness=harness).won


def test_a_rig_run_is_diagnosed_and_resumed(v1):
    assert envrig.diagnose(v1 / "rig").episodes == 7
    stored = envrig.load_harness(v1 / f"rig/harnesses/{TASK}.yaml")
    result = envrig.rig(agent="random", task=TASK, max_rollouts=30, band=(0.3, 0.8), out=v1 / "rig")
    assert (result.harnesses, result.episodes) == ((stored,), 29)


def test_an_evolve_run_is_resumed_and_its_learner_loads(v1):
    stored = envrig.Learner.load(v1 / "evolve/learners/rigged-seed0.json").fingerprint()
    shutil.rmtree(v1 / "evolve/learners")
    envrig.evolve(seeds=1, steps=300, limit=2, held_out_sample=2, checkpoints=1, out=v1 / "evolve")
    assert envrig.Learner.load(v1 / "evolve/learners/rigged-seed0.json").fingerprint() == stored
    assert stored != envrig.Learner().fingerprint()


def test_a_bank_of_skills_reaches_the_agent(v1):
    given = []

    async def agent(session):
        given.extend(session.skills)

    envrig.evaluate(agent=agent, task="move-jar-table-medium", skills=v1 / "skills")
    assert "Open each closed container in turn." in given[0]


@pytest.mark.parametrize("name", ["chat.jsonl", "atif.jsonl"])
def test_an_export_is_diagnosed(v1, name):
    result = envrig.diagnose(v1 / "exports" / name)
    assert (result.episodes, result.won) == (1, 1)


def test_a_rig_run_is_exported_and_reading_it_leaves_its_folder_as_it_was(v1):
    def files():
        return {path: path.read_bytes() for path in (v1 / "rig").rglob("*") if path.is_file()}

    before = files()
    result = envrig.export_episodes(v1 / "rig", out=v1 / "chat.jsonl")
    envrig.diagnose(v1 / "rig")
    assert (result.episodes, result.without_tools, files()) == (29, 0, before)


@pytest.mark.slow
def test_a_tournament_is_exported_with_its_solvers_and_each_environments_tools(v1):
    result = envrig.export_episodes(v1 / "duel")
    solvers = {json.loads(file.read_bytes())["agent"]["name"] for file in (v1 / "duel/atif").iterdir()}
    assert (solvers, result.without_tools) == ({"able@server", "needy@server"}, 0)


def test_no_stored_run_has_been_opened_in_place():
    assert not [path for path in Path(__file__).parent.rglob("*") if path.name.endswith(("-wal", "-shm", ".lock"))]


def test_a_harness_with_its_effect_opens_and_still_wins():
    harness = envrig.load_harness(Path(__file__).parent / "v2/effect.yaml")
    assert (harness.format, harness.measured.effect.tasks) == (2, 1)
    assert envrig.play(harness.witness, harness=harness).won


def test_a_curriculum_goes_on_from_its_state():
    state = json.loads((Path(__file__).parent / "notes-v1/curriculum.json").read_bytes())

    async def restored():
        async with envrig.Curriculum(env="house", limit=2) as curriculum:
            curriculum.restore(state)
            return curriculum.harnesses, await curriculum.draw("next", task=TASK)

    harnesses, drawn = asyncio.run(restored())
    assert [(harness.task, harness.dial) for harness in harnesses] == [(TASK, 0), ("stow-flask-pantry-medium", 0.3333)]
    assert drawn.components == harnesses[0].components


@pytest.mark.slow
def test_a_seed_that_is_added_to_an_evolve_run_gets_the_entropy_bonus_of_the_first(tmp_path, monkeypatch):
    bonuses = []
    monkeypatch.setattr(envrig.Learner, "update", lambda self, groups, rate, entropy: bonuses.append(entropy))
    shutil.copytree(Path(__file__).parent / "v2/evolve", tmp_path / "old")
    sizes = {"steps": 900, "limit": 2, "held_out_sample": 2, "checkpoints": 1}
    for run, seeds, bonus in ("old", 2, 0), ("new", 1, 0.3), ("new", 2, 0.3):
        bonuses.clear()
        envrig.evolve(**sizes, seeds=seeds, arms="original", out=tmp_path / run)
        assert set(bonuses) == {bonus}


def test_an_evolve_run_of_version_2_keeps_what_it_learnt(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "v2/evolve", tmp_path / "run")
    with closing(sqlite3.connect(run / "run.sqlite")) as database:
        ((note,),) = database.execute("SELECT value FROM notes WHERE kind = 'training' AND key = 'rigged/0'")
    result = envrig.evolve(seeds=1, steps=900, limit=2, held_out_sample=2, checkpoints=1, out=run)
    learned = json.loads(Path(result.learned["rigged"][0].removeprefix("learner:")).read_bytes())
    assert learned["weights"] == json.loads(note)["trainer"] != {}
