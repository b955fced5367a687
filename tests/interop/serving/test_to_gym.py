import contextlib
import json

import pytest
from corridor import Corridor
from docs_examples import blocks, commands
from served import STICKY, STICKY_WAY, WAY

import envrig
from envrig import Harness
from envrig.cli import main

gymnasium = pytest.importorskip("gymnasium")
check_env = pytest.importorskip("gymnasium.utils.env_checker").check_env

FLAKY = {"contract": {"kit": "thin_choices", "params": {"share": 0.5}}}
CHAIN = {"chain": {"then": [{"env": "toy24", "task": "1-2-3-4"}]}}


@pytest.mark.filterwarnings("error")
def test_a_stack_of_components_passes_gymnasiums_checker():
    stage = {"stage": {"actions": WAY[:1]}}
    harnesses = [Harness(env="Corridor", task=task, components=[stage, FLAKY, CHAIN]) for task in ("3-a", "4-b")]
    with envrig.to_gym(harnesses, env=Corridor) as env:
        check_env(env)


def test_the_reward_is_the_verdict_at_the_end(tmp_path):
    (tmp_path / "sticky.yaml").write_text(STICKY)
    with envrig.to_gym(tmp_path, env=Corridor) as env:
        text, info = env.reset(options={"harness": "sticky"})
        steps = [env.step(action) for action in STICKY_WAY]
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step("look")
    assert text.startswith("Goal: Reach the end.")
    assert STICKY_WAY[0] in info["choices"]
    assert [step[1:4] for step in steps] == [(0, False, False), (0, False, False), (1, True, False)]
    assert (steps[0][0], steps[-1][4]["is_success"]) == ("It sticks.", True)


@pytest.mark.parametrize(("metric", "reward"), [("score", 0.5), ("success", 0)])
def test_running_out_of_steps_truncates(metric, reward):
    with envrig.to_gym(env=Corridor, task="4-a", max_steps=2, metric=metric) as env:
        env.reset()
        assert [env.step(action)[1:4] for action in WAY[:2]] == [(0, False, False), (reward, False, True)]


def test_tool_calls_are_json_or_dicts_and_finish_ends_a_leg():
    with envrig.to_gym(Harness(env="Corridor", task="2-a", components=[CHAIN]), env=Corridor) as env:
        env.reset()
        text, _, terminated, _, info = env.step({"tool": "envrig_finish"})
        assert ("Goal:" in text, terminated, json.loads(info["choices"][0])["tool"]) == (True, False, "combine")
        for _ in range(3):
            env.step(json.dumps({"tool": "combine", "args": {"i": 0, "j": 1, "op": "mul"}}))
        assert env.step({"tool": "stop"})[1:3] == (0.5, True)


def test_the_seed_decides_the_task_and_the_contracts_draws():
    with envrig.to_gym([Harness(env="Corridor", task=f"3-{n}", components=[FLAKY]) for n in "ab"], env=Corridor) as env:
        starts = [(info["task"], *info["choices"]) for _, info in (env.reset(seed=n % 10) for n in range(20))]
    assert starts[:10] == starts[10:]
    assert len({start[0] for start in starts}) == 2 < len(set(starts))


def test_it_works_in_a_vector():
    envs = gymnasium.vector.SyncVectorEnv([lambda: envrig.to_gym(env=Corridor, task="1-a")] * 2)
    envs.reset(seed=0)
    assert envs.step((WAY[0], "open red 0"))[1].tolist() == [1, 0]
    envs.close()


def test_a_crash_raises_and_gives_no_reward():
    class Brittle(Corridor):
        def step(self, action):
            raise RuntimeError("out of order")

    with envrig.to_gym(env=Brittle) as env:
        env.reset()
        with pytest.raises(envrig.EnvrigError, match="out of order"):
            env.step("look")


@pytest.mark.slow
def test_the_manual_rigs_taxi_for_the_learner_and_gives_it_back_to_gymnasium(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [main(args) for args in commands("docs/guides/connect.md#Gymnasium")] == [0, 0]
    assert list(tmp_path.glob("runs/taxi/harnesses/*.yaml"))
    exec(*blocks("docs/guides/connect.md#Gymnasium", "python"), names := {})
    assert names["reward"] == names["info"]["is_success"]


class Wordy(Corridor):
    def _room(self):
        return f"Zoë's room {self.at}. " * 100


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("options", [{}, {"copy": False}, {"shared_memory": False}])
def test_an_async_vector_shows_the_text_that_a_sync_one_does(options):
    def seen(vector):
        with contextlib.closing(vector):
            return tuple(vector.reset(seed=0)[0]), tuple(vector.step((WAY[0], "dance"))[0])

    makers = [lambda: envrig.to_gym(env=Wordy)] * 2
    expected = seen(gymnasium.vector.SyncVectorEnv(makers))
    assert "Zoë's room 1" in expected[1][0]
    assert seen(gymnasium.vector.AsyncVectorEnv(makers, context="fork", **options)) == expected
