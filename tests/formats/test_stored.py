"""Files as each released format wrote them. They are never written again: every later release must open them."""

import shutil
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
