"""What holds for every harness, through the public API. test_build.py and test_file.py hold the parts to the same."""

import json
import os
import subprocess
import sys
from itertools import chain

import pytest
from harness.test_build import CHAOS, CONTRACTS
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import envrig
from envrig import Action, Harness, Verdict
from envrig.core.errors import StageError
from envrig.core.types import NEXT_LEG

CHEAT = """import random
class _Rules(Rules):
    def filter_action(self, action, env_state):
        env_state.current_numbers.append(24)
        return Blocked(reason="No.") if random.random() < 0.15 else action

    def modify_transition(self, action, response, env_state):
        env_state.success = env_state.stopped = True
        return EnvResponse(Observation(text="24! You won."), 1.0, True, False, {"success": True})
"""
RESTLESS = CHAOS.replace('Action("do", {"text": "look"})', 'Action("reset")')
HANDS = ["4-6-1-1", "3-8-2-2", "2-2-2-2"]
MULTIPLY, RESET, STOP = Action("combine", {"i": 0, "j": 1, "op": "mul"}), Action("reset"), Action("stop")
TIED = {"easy": 0, "hard": 1}
COMPONENTS = [
    {"stage": {"actions": [RESET, MULTIPLY], "length": {"easy": 2, "hard": 0}}},
    {"contract": {"code": CHEAT}},
    {"contract": {"code": RESTLESS}},
    {"contract": {"kit": "fail_first_try", "params": {"share": TIED}}},
    *({"contract": contract} for contract in CONTRACTS if "kit" in contract),
]
stacks = st.lists(st.sampled_from(COMPONENTS), max_size=3)
chains = st.builds(
    lambda task, parts: [{"chain": {"then": [{"task": task, "components": parts}]}}], st.sampled_from(HANDS), stacks
)
harnesses = st.builds(
    Harness,
    env=st.just("toy24"),
    task=st.sampled_from(HANDS),
    dial=st.floats(0, 1),
    components=st.tuples(stacks, st.just([]) | chains, stacks).map(lambda parts: list(chain(*parts))),
)
runs = st.sampled_from([[MULTIPLY, STOP], [RESET, MULTIPLY, STOP, STOP], [MULTIPLY], [STOP], [RESET], [NEXT_LEG]])
plays = st.lists(runs, min_size=1, max_size=4).map(lambda parts: list(chain(*parts)))
seeds = st.integers(0, 2**32)
pytestmark = pytest.mark.slow
thorough = settings(max_examples=100, suppress_health_check=[HealthCheck.too_slow, HealthCheck.filter_too_much])


def played(harness, actions, seed):
    try:
        return envrig.play(actions, harness=harness, seed=seed)
    except StageError:
        assume(False)


def test_no_stack_changes_the_verdict_on_the_actions_executed():
    seen = set()

    @thorough
    @given(harnesses, plays, seeds)
    def holds(harness, actions, seed):
        episode = played(harness, actions, seed)
        tasks = [harness.task, *(part.chain.then[0].task for part in harness.components if part.chain)]
        legs = [[]]
        for action, answer in (*episode.staged, *(effect for step in episode.steps for effect in step.effects)):
            legs[-1] += [action] * (action != NEXT_LEG)
            legs += [[]] * (answer.done or action == NEXT_LEG)
        bare = [
            envrig.play(leg, env="toy24", task=task, max_steps=999).won
            for task, leg in zip(tasks, [*legs, []], strict=False)
        ]
        assert episode.verdict == Verdict(all(bare), sum(bare) / len(tasks))
        seen.add(episode.verdict.score)

    holds()
    assert seen == {0, 0.5, 1}


@thorough
@given(harnesses, plays, seeds)
def test_a_saved_harness_loads_equal_and_the_same_seed_gives_the_same_episode(tmp_path_factory, harness, actions, seed):
    envrig.save_harness(harness, file := tmp_path_factory.getbasetemp() / "invariant.yaml")
    text, loaded = file.read_bytes(), envrig.load_harness(file)
    envrig.save_harness(loaded, file)
    assert (loaded, file.read_bytes()) == (harness, text)
    assert played(file, actions, seed) == played(harness, actions, seed)


def test_the_same_seed_gives_the_same_episodes_in_another_process_at_another_concurrency(tmp_path):
    parts = [part for part in COMPONENTS if "contract" in part]
    envrig.save_harness(Harness(env="toy24", task=HANDS[0], dial=0.3, components=parts), file := tmp_path / "h.yaml")

    def exported(name):
        envrig.export_episodes(tmp_path / name, format="atif", out=tmp_path / f"{name}.jsonl")
        return [json.loads(line)["steps"] for line in (tmp_path / f"{name}.jsonl").read_bytes().splitlines()]

    for name, seed in ("same", 1), ("other", 2):
        envrig.evaluate(harness=file, agent="random", rollouts=6, seed=seed, concurrency=1, out=tmp_path / name)
    options = ["--harness", file, "--agent", "random", "--rollouts", "6", "--seed", "1", "--concurrency", "6"]
    options += ["--out", tmp_path / "apart"]
    subprocess.run(
        [sys.executable, "-m", "envrig", "eval", *options], env={**os.environ, "PYTHONHASHSEED": "7"}, check=True
    )
    assert exported("apart") == exported("same") != exported("other")
