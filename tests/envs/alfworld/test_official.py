import runpy
from importlib.util import find_spec
from pathlib import Path

import pytest

from envrig.core.errors import InputError
from envrig.core.types import as_action
from envrig.envs.alfworld import open_alfworld
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool

pytestmark = pytest.mark.slow

VERBS = "go open close take put move clean heat cool use slice examine look inventory help (refused)"


@pytest.fixture(autouse=True)
def _extra():
    if not (find_spec("textworld") and find_spec("alfworld")):
        pytest.skip("needs the extra envrig[alfworld]")


def test_both_engines_answer_alike_on_walks_that_use_every_verb(env, alfworld_dir):
    compare = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/alfworld_conformance.py"))["compare"]
    kinds = ("look_at", "pick_and", "pick_clean", "pick_heat", "pick_cool", "pick_two")
    tasks = [next(task for task in env.tasks("valid_unseen") if f"/{kind}" in task) for kind in kinds]
    counts, faults = compare(alfworld_dir, tasks, steps=40, seed=0)
    assert faults == []
    assert [verb for verb in VERBS.split() if not counts[verb]] == []


def test_the_official_engine_runs_in_a_quiet_process_and_its_plan_wins(env, alfworld_dir, mug, capfd, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        patch.setenv("TMPDIR", str(tmp_path))
        with EnvPool([Source.of(f"alfworld:{alfworld_dir}", {"engine": "official"})]) as envs, envs.lease() as acquire:
            official = acquire("alfworld")
            assert official.runs_in == "process"
            official.reset(mug, 0)
            official.step(as_action("go to fridge 1"))
            assert official.reset(mug, 0) == env.reset(mug, 0)
            detour = ["go to countertop 2", "take mug 1 from countertop 2", "go to fridge 1"]
            for command in detour:
                assert official.step(as_action(command)) == env.step(as_action(command))
            assert official.solution() == env.solution()
            for command in official.solution():
                assert official.step(as_action(command)) == env.step(as_action(command))
            assert official.evaluate().success
            assert official.solution() == []
            undo = as_action("take mug 1 from coffeemachine 1")
            assert (official.step(undo), official.evaluate()) == (env.step(undo), env.evaluate())
    assert capfd.readouterr().out == ""
    assert list(tmp_path.iterdir()) == []


def test_the_official_engine_plays_and_solves_a_grammar_that_the_fast_one_refuses(edited, mug):
    official = open_alfworld(edited(pddl_problem="(define").parents[4], engine="official")
    with pytest.raises(InputError, match="is not a readable ALFWorld game"):
        official.reset(mug, 0)
    edited(grammar=lambda grammar: grammar.replace("You arrive at", "You reach"))
    official.reset(mug, 0)
    assert official.step(as_action("go to fridge 1")).text.startswith("You reach loc")
    assert [official.step(as_action(command)) for command in official.solution()][-1].done
