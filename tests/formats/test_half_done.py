"""Runs that the first release left half done. They resume, and keep what was finished."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from scripted import Scripted

import envrig


@pytest.fixture
def runs(tmp_path):
    return Path(shutil.copytree(Path(__file__).parent / "v1/half-done", tmp_path / "runs"))


def rows(run, query):
    with closing(sqlite3.connect(run / "run.sqlite")) as database:
        return set(database.execute(query))


def kept(run):
    notes = rows(run, "SELECT kind, key, value FROM notes WHERE kind IN ('outcome', 'checkpoint', 'reply')")
    return notes | rows(run, "SELECT id, record FROM episodes")


def test_rig_keeps_its_outcomes_and_plays_only_the_task_that_is_left(runs):
    run = runs / "rig"
    before = kept(run)
    played = dict(rows(run, "SELECT task, count(*) FROM episodes GROUP BY task"))
    result = envrig.rig(agent="random", limit=5, max_rollouts=15, max_steps=10, out=run)
    assert (len(result.tasks), result.unfinished) == (5, {})
    assert before < kept(run)
    assert len(rows(run, "SELECT task, count(*) FROM episodes GROUP BY task") - played.items()) == 1


def test_the_learner_goes_on_from_its_checkpoint(runs):
    run = runs / "weights"
    before = kept(run)
    ((note,),) = rows(run, "SELECT value FROM notes WHERE kind = 'trainee' AND key = 'rigged/0'")
    old = json.loads(note)
    result = envrig.evolve(seeds=1, steps=1200, limit=4, held_out_sample=2, checkpoints=2, max_steps=20, out=run)
    assert before < kept(run)
    assert [point.steps for point in result.curves["rigged"]] == [0, old["curriculum"]["spent"]["agent_steps"], 1200]
    assert result.spent["rigged"].search_steps >= old["curriculum"]["spent"]["search_steps"] > 0
    learned = json.loads(Path(result.learned["rigged"][0].removeprefix("learner:")).read_text())
    assert learned["weights"].keys() >= old["weights"].keys() != set()


def test_skills_keep_their_bank_and_the_episodes_of_the_batch_that_was_cut_off(runs):
    run = runs / "skills"
    before = kept(run)
    cut_off = "SELECT DISTINCT task, purpose FROM episodes WHERE purpose LIKE 'baseline.0.2@065%'"
    batch = rows(run, cut_off)
    with Scripted(lambda _: json.dumps({"skills": []})) as server:
        agent, sizes = f"py:{runs}/guesser.py:guesser", {"steps": 120, "limit": 2, "held_out_sample": 1, "max_steps": 6}
        result = envrig.evolve(agent=agent, inducer=server.spec, seeds=1, checkpoints=1, **sizes, out=run)
    assert before < kept(run)
    assert rows(run, cut_off) == batch != set()
    assert [path.name for path in Path(result.learned["original"][0]).iterdir()] == ["look"]
    assert result.spent["original"].agent_steps == 120
