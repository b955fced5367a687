"""A tournament and a settings file as format 1 has them. Every later release must open them."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from duels.players import specs
from scripted import Scripted

import envrig

V1 = Path(__file__).parent / "v1"
RULES = {"count": 1, "seeds": 1, "rounds": 1}


def holds(new, old):
    """Whether every key of `old` has its value in `new`."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == pytest.approx(old, abs=1e-3) if isinstance(old, float) else new == old


def test_a_tournament_resumes_to_the_same_result_without_a_call(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(V1 / "duel", "duel", ignore=shutil.ignore_patterns("result.json"))
    with Scripted([]) as server:
        result = envrig.duel(model=specs(server, "able", "needy"), **RULES, out="duel")
    assert [environment.countermove_outcome for environment in result.environments] == ["accepted", "refused"]
    assert holds(*(json.loads((folder / "duel/result.json").read_text()) for folder in (tmp_path, V1)))


@pytest.mark.slow
def test_a_new_solver_meets_the_stored_files_on_the_engine_that_audited_them(tmp_path):
    shutil.copytree(V1 / "duel", tmp_path / "duel")
    result = envrig.duel(solver="reference", **RULES, out=tmp_path / "duel")
    assert {environment.standing.engine for environment in result.environments} == {"monty"}
    assert (result.solvers["reference"].solve_rate, result.missing) == (1, 0)


def test_a_tournament_of_a_later_format_is_refused(tmp_path):
    shutil.copytree(V1 / "duel", tmp_path / "duel")
    with closing(sqlite3.connect(tmp_path / "duel/run.sqlite")) as db, db:
        db.execute("UPDATE notes SET value = json_set(value, '$.duel_format', 2) WHERE key = 'settings'")
    with pytest.raises(envrig.InputError, match="duel_format: was 2, now 1"):
        envrig.duel(solver="reference", **RULES, out=tmp_path / "duel")


@pytest.mark.slow
def test_a_settings_file_of_evolve_still_means_the_same():
    result = envrig.evolve(config=V1 / "evolve.yaml")
    assert (result.seeds, result.training_tasks, result.solutions) == (1, 2, False)
    assert [spent.agent_steps for spent in result.spent.values()] == [0, 40, 40, 40]
    assert (len(result.curves["generated"]), result.arms["generated"]["held_out"].episodes) == (3, 4)
