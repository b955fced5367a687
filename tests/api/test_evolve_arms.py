import asyncio
import math
from dataclasses import replace

import pytest
from post import Post, calls

import envrig
from envrig import Action, Harness, InputError, Learner, Observation, Verdict
from envrig.core.episode import Effect, Episode, Step, Stop
from envrig.curriculum.metered import MeteredPool
from envrig.envs.house.tasks import tasks_of
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool
from envrig.train.baselines import Filtered, Learnability, PrefixSampling

RIVALS = ["filtered", "learnability", "prefix", "untargeted"]
SMALL = {"env": Post, "seeds": 1, "steps": 400, "checkpoints": 1}
TASKS = [Harness(env="house", task=name) for name in "abcd"]


def episode(won, commands=("one", "two", "three", "four")):
    actions = [Action("do", {"text": command}) for command in commands]
    steps = tuple(Step(action, Observation(""), (Effect(action, Observation("")),)) for action in actions)
    return Episode("a", "", Observation("", ("one", "two")), steps, Stop.DONE, Verdict(won, float(won)))


def groups(sampler, wins_of, count):
    """The harnesses that a sampler draws, and how many episodes of each group it trains on."""

    async def run():
        seen = []
        for number in range(count):
            harness = await sampler.draw(number)
            played = [episode(place < wins_of(harness)) for place in range(8)]
            seen.append((harness, len(await sampler.report(number, played))))
        return seen

    return asyncio.run(run())


def test_filtered_drops_the_groups_that_are_all_won_or_all_lost():
    seen = groups(Filtered(TASKS, 0, "success"), lambda h: {"a": 0, "b": 8, "c": 1, "d": 7}[h.task], 4)
    assert {harness.task: kept for harness, kept in seen} == {"a": 0, "b": 0, "c": 8, "d": 8}


def test_learnability_draws_a_task_by_its_variance_and_still_visits_all():
    seen = groups(Learnability(TASKS, 0, "success"), lambda h: {"a": 0, "b": 8, "c": 1, "d": 4}[h.task], 400)
    drawn = {name: sum(harness.task == name for harness, _ in seen) for name in "abcd"}
    assert 0 < drawn["a"] < drawn["c"] < drawn["d"]
    assert abs(drawn["a"] - drawn["b"]) <= 1


def test_prefix_sampling_follows_a_skewed_group_with_a_prefix_and_lengthens_one_that_is_too_hard():
    with EnvPool([Source.of("house")]) as envs:
        tasks = [Harness(env="house", task=name) for name in list(tasks_of("train"))[:4]]
        sampler = PrefixSampling(tasks, 0, "success", MeteredPool(envs, solutions=False))
        seen = groups(sampler, lambda harness: int(harness.task == tasks[0].task), 300)
    staged = [(harness.task, len(harness.components[0].stage.actions)) for harness, _ in seen if harness.components]
    assert {task for task, _ in staged} == {tasks[0].task}
    assert staged[0][1] < staged[-1][1] == 3


def test_an_entropy_bonus_evens_out_the_choices_of_a_group_that_teaches_nothing_else():
    def odds_of_one(entropy):
        learner = Learner({"verb|one": 2.0})
        learner.update([[episode(False, ["one"])] * 8], entropy=entropy)
        return math.exp(learner._policy.weights["verb|one"] - learner._policy.weights.get("verb|two", 0))

    assert odds_of_one(0) == pytest.approx(math.exp(2))
    assert 1 < odds_of_one(0.5) < odds_of_one(0.1) < odds_of_one(0)


@pytest.mark.slow
def test_every_arm_takes_the_same_steps_and_is_set_against_rigged(tmp_path):
    calls.clear()
    result = envrig.evolve(**SMALL, arms=["Rigged", *RIVALS], solutions=False, entropy=0.3, out=tmp_path)
    assert list(result.arms) == [*RIVALS, "rigged"]
    assert {spent.agent_steps for spent in result.spent.values()} == {400}
    assert list(result.differences) == [f"rigged-{arm}" for arm in RIVALS]
    assert not calls["solution"]
    assert (tmp_path / "report.html").is_file()


@pytest.mark.slow
@pytest.mark.parametrize("arm", RIVALS)
def test_an_arm_that_is_added_or_stopped_ends_as_in_one_run(arm, tmp_path):
    options = {**SMALL, "checkpoints": 2, "solutions": False, "steps": 1200}
    whole = envrig.evolve(**options, arms=["original", arm])
    envrig.evolve(**options, arms="original", out=tmp_path)

    with pytest.MonkeyPatch.context() as patch:
        calls.clear()
        original = Post.step

        def step(self, action):
            if calls["step"] > 1100:
                raise envrig.RunStopped("Stopped.")
            return original(self, action)

        patch.setattr(Post, "step", step)
        with pytest.raises(envrig.RunStopped):
            envrig.evolve(**options, arms=["original", arm], out=tmp_path)
    resumed = envrig.evolve(**options, arms=["original", arm], out=tmp_path)
    assert replace(resumed, run=None, learned={}) == replace(whole, learned={})


def test_with_all_steps_charged_an_arm_that_replays_plays_less():
    spent = envrig.evolve(**SMALL, arms=["original", "prefix"], charge="all").spent
    assert spent["original"].agent_steps == 400 > spent["prefix"].agent_steps
    assert spent["prefix"].agent_steps + spent["prefix"].replay_steps >= 400


@pytest.mark.slow
def test_the_harnesses_of_a_rig_run_are_an_arm_on_that_runs_tasks_and_agent(tmp_path):
    rigged = envrig.rig(limit=6, max_rollouts=40, out=tmp_path / "rig")
    small = {"seeds": 1, "steps": 1500, "checkpoints": 1, "held_out_sample": 20}
    result = envrig.evolve(harness=rigged.run, arms=["none", "original"], **small)
    assert (result.training_tasks, list(result.arms)) == (6, ["none", "original", "harnessed"])
    assert "harnessed-original" in result.differences
    assert result.spent["harnessed"] != result.spent["original"]
    assert result.arms["none"]["held_out"].success_rate > 0.1  # it has had its practice


def test_a_harness_that_plays_a_held_out_task_is_refused():
    train, held_out = (next(iter(tasks_of(split))) for split in ("train", "held_out"))
    chained = Harness.model_validate(
        {"env": "house", "task": train, "components": [{"chain": {"then": [{"task": held_out}]}}]}
    )
    with pytest.raises(InputError, match="held-out split"):
        envrig.evolve(harness=chained)


@pytest.mark.slow
def test_every_arm_trains_under_the_task_seed_of_the_harnesses(monkeypatch):
    seeds, reset = set(), Post.reset

    def noting_reset(self, task, seed):
        seeds.add(seed)
        return reset(self, task, seed)

    monkeypatch.setattr(Post, "reset", noting_reset)
    given = {**SMALL, "steps": 50, "agent": Learner(), "arms": "original"}
    given["harness"] = Harness(env="Post", task="book-mill", seed=3)
    assert not envrig.evolve(**given).warnings
    assert seeds == {3}
    (warning,) = envrig.evolve(**given, task_seed=0).warnings
    assert "the seed 3, and the other arms' tasks have 0" in warning
