"""The public curriculum, driven as a trainer drives it."""

import asyncio
import gc
import inspect
import json
import runpy
from dataclasses import replace
from functools import wraps

import numpy as np
import pytest
from corridor import Corridor, careless, walker
from docs_examples import ROOT
from post import Post, calls

import envrig
from envrig import Curriculum, InputError

lost, perfect = walker(0.1), walker(1)


def in_a_loop(test):
    @wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


async def turn(curriculum, group, agent, **choice):
    harness = await curriculum.draw(group, **choice)
    return harness, await curriculum.report(group, await curriculum.play(harness, agent, 4))


@in_a_loop
async def test_help_comes_with_losses_and_is_withdrawn_one_setting_at_a_time():
    async with Curriculum(env=Corridor, task="4-a") as curriculum:
        agents = [lost] * 4 + [perfect] * 5
        drawn = [(await turn(curriculum, n, agent, task="4-a"))[0] for n, agent in enumerate(agents)]
    dials = [round(harness.dial, 2) if harness.components else None for harness in drawn]
    assert dials == [None, 0.33, 0, 0, 0, 0.33, 0.67, 1, None]
    assert drawn[1].weakness.name
    assert envrig.check(drawn[1], env=Corridor).ok
    assert curriculum.harnesses == [drawn[-2]]


@in_a_loop
async def test_a_mastered_task_is_chained_with_another():
    async with Curriculum(env=Corridor, task=["4-a", "3-b"]) as curriculum:
        for task in curriculum.tasks:
            await turn(curriculum, task, perfect, task=task)
        harness, episodes = await turn(curriculum, "again", perfect, task="4-a")
    assert [leg.task for leg in harness.components[0].chain.then] == ["3-b"]
    assert {len(episode.steps) for episode in episodes} == {7}


@in_a_loop
async def test_groups_may_be_out_at_once_and_be_reported_late_twice_or_never():
    async with Curriculum(env=Corridor) as curriculum:
        drawn = await asyncio.gather(*(curriculum.draw(("step", n % 6)) for n in range(12)))
        assert drawn[:6] == drawn[6:]
        assert len({harness.task for harness in drawn}) == 6
        for n in (5, 2):
            episodes = await curriculum.play(drawn[n], lost)
            assert await curriculum.report(("step", n), episodes) == episodes
        state = curriculum.state()
        assert await curriculum.report(("step", 2), episodes) == episodes
        assert curriculum.state() == state
        assert await curriculum.draw(("step", 2)) == drawn[2]
        assert (await curriculum.draw("next")).components


@in_a_loop
async def test_help_takes_at_most_half_of_a_batch():
    async with Curriculum(env=Corridor) as curriculum:
        await turn(curriculum, "first", lost)
        batch = [await curriculum.draw(n) for n in range(8)]
    assert [bool(harness.components) for harness in batch] == [True, False] * 4


@in_a_loop
async def test_a_restart_changes_nothing(tmp_path):
    async def train(groups, **where):
        async with Curriculum(env=Corridor, limit=3, **where) as curriculum:
            for n in groups:
                harness = await curriculum.draw(n)
                if n % 5 != 4:  # never reported
                    await curriculum.report(n, [envrig.play(["open red 0"], harness=harness, env=Corridor)] * 4)
            return [await curriculum.draw(n) for n in range(groups.stop)], curriculum.state()

    whole = await train(range(9))
    await train(range(5), out=tmp_path)
    assert await train(range(4, 9), out=tmp_path) == whole
    assert any(harness.components for harness in whole[0][5:])
    assert envrig.diagnose(tmp_path).episodes > 0


@in_a_loop
async def test_its_state_goes_with_a_checkpoint_as_json():
    async with Curriculum(env=Corridor, task="4-a") as first, Curriculum(env=Corridor, task="4-a") as second:
        for n in range(3):
            await turn(first, n, lost, task="4-a")
        second.restore(json.loads(json.dumps(first.state())))
        assert await second.draw(3, task="4-a") == await first.draw(3, task="4-a")
        with pytest.raises(InputError, match="format 99"):
            second.restore({"format": 99})


@in_a_loop
async def test_errors_and_uncertified_harnesses_are_not_to_be_trained_on():
    class Live(Corridor):
        deterministic = False

    async def flaky(session):
        if session.random.random() < 0.5:
            raise OSError("down")
        await lost(session)

    async with Curriculum(env=Live, task="4-a") as curriculum:
        episodes = await curriculum.play(await curriculum.draw(0), flaky)
        assert 0 < len(await curriculum.report(0, episodes)) == sum(not episode.error for episode in episodes) < 8
        harness, trainable = await turn(curriculum, 1, lost)
        assert (bool(harness.components), trainable, curriculum.harnesses) == (True, [], [])
        assert len((await turn(curriculum, 2, perfect))[1]) == 4
        assert curriculum.harnesses[0].certificate.kind == "live"


@in_a_loop
async def test_a_frozen_agent_settles_every_task_and_keeps_its_episodes_over_a_restart(tmp_path):
    options = {"env": Corridor, "limit": 2, "rule": "curve", "max_rollouts": 60, "out": tmp_path}
    group = 0
    for stop_at in (4, 1000):
        async with Curriculum(**options) as curriculum:
            while not curriculum.done and group < stop_at:
                await turn(curriculum, group := group + 1, walker(0.5))
    assert group * 4 <= 2 * (60 + 4)
    assert [0.3 <= harness.measured.after.rate <= 0.7 for harness in curriculum.harnesses] == [True, True]


@in_a_loop
async def test_without_solutions_none_is_asked_for():
    calls.clear()
    async with Curriculum(env=Post, limit=2, solutions=False) as curriculum:
        for n in range(6):
            await turn(curriculum, n, "random")
    assert calls["solution"] == 0


@in_a_loop
async def test_a_designer_that_crashes_is_warned_of_and_training_goes_on(capsys):
    class Crashing:
        async def write(self, brief):
            raise KeyError("my bug")

    async with Curriculum(env=Corridor, task="4-a", designer=Crashing, progress=True) as curriculum:
        drawn = [(await turn(curriculum, n, lost))[0] for n in range(3)]
    assert not any(harness.components for harness in drawn)
    assert "my bug" in capsys.readouterr().err


@in_a_loop
async def test_a_report_that_is_repeated_at_once_gets_the_same_answer():
    class Threaded(Corridor):
        runs_in, deterministic = "thread", False

    async with Curriculum(env=Threaded, task="4-a") as curriculum:
        await turn(curriculum, 0, lost)
        episodes = await curriculum.play(await curriculum.draw(1), perfect, 2)
        assert await asyncio.gather(curriculum.report(1, episodes), curriculum.report(1, episodes)) == [episodes] * 2


@in_a_loop
async def test_episodes_may_come_as_a_mapping_and_keys_from_numpy():
    async with Curriculum(env=Corridor, task="4-a") as curriculum:
        episodes = await curriculum.play(await curriculum.draw(np.int64(0)), lost, 4)
        assert await curriculum.report(0, {f"mine {n}": one for n, one in enumerate(episodes)}) == episodes
        assert (await curriculum.draw(1)).weakness.name


@in_a_loop
async def test_after_going_back_to_a_checkpoint_its_later_groups_count_again(tmp_path):
    options = {"env": Corridor, "task": "4-a", "out": tmp_path}
    async with Curriculum(**options) as curriculum:
        await turn(curriculum, 0, lost)
        checkpoint = curriculum.state()
        await turn(curriculum, 1, lost, task="4-a")
        curriculum.restore(checkpoint)
        await turn(curriculum, 1, perfect, task="4-a")
        assert (await curriculum.draw(2, task="4-a")).dial > 0.5
        curriculum.restore(checkpoint)
    async with Curriculum(**options) as curriculum:
        assert curriculum.state() == checkpoint
        assert (await curriculum.draw(2, task="4-a")).dial < 0.5


@in_a_loop
async def test_a_group_that_was_out_at_a_checkpoint_can_be_reported_again(tmp_path):
    options = {"env": Corridor, "task": "4-a", "out": tmp_path}
    async with Curriculum(**options) as curriculum:
        episodes = await curriculum.play(await curriculum.draw(0), lost, 2)
        checkpoint = curriculum.state()
        await curriculum.report(0, episodes)
        reported = curriculum.state()
    async with Curriculum(**options) as curriculum:
        curriculum.restore(checkpoint)
        await curriculum.report(0, episodes)
        assert curriculum.state() == reported != checkpoint


@pytest.mark.parametrize("rule", ["staircase", "curve"])
@in_a_loop
async def test_a_task_that_cannot_be_rigged_is_logged_without_progress(rule, caplog):
    class Crashing:
        async def write(self, brief):
            raise KeyError("my bug")

    async with Curriculum(env=Corridor, task="4-a", designer=Crashing, rule=rule) as curriculum:
        for n in range(4):
            await turn(curriculum, n, "idle")
    assert ["my bug" in warning for warning in curriculum.warnings] == [True]
    assert caplog.messages == list(curriculum.warnings)


def test_a_draft_takes_lists_and_plain_actions_and_refuses_what_could_not_be_stored():
    hint = envrig.ContractSpec(kit="hint", params={"text": "Look."})
    part = envrig.Component(contract=hint)
    assert envrig.Draft([part], "loops", ["go"]) == envrig.Draft(
        (part,), "loops", (envrig.Action("do", {"text": "go"}),)
    )
    for fields in [([hint], "loops"), (part, "loops"), ([part], None), ([part], "loops", "go"), ([part], "loops", [1])]:
        with pytest.raises(InputError, match="Draft's"):
            envrig.Draft(*fields)


@in_a_loop
async def test_wrong_use_is_explained():
    with pytest.raises(InputError, match="async with"):
        await Curriculum().draw(0)
    with pytest.raises(InputError, match="max_rollouts=0"):
        Curriculum(max_rollouts=0)
    async with Curriculum(env=Corridor) as curriculum:
        (episode,) = await curriculum.play(await curriculum.draw(0), lost, 1)
        for call, message in [
            (curriculum.report(1, []), "never drawn"),
            (curriculum.report(0, [1.0]), "takes the group's Episodes"),
            (curriculum.report(0, [replace(episode, task="other")]), "episode of 'other'"),
            (curriculum.draw(object()), "a string, a number or a tuple"),
            (curriculum.draw(2, task="other"), "no task of this curriculum"),
            (curriculum.report(0, episode), "takes a list"),
            (curriculum.play("4-a", lost), "takes the Harness"),
            (curriculum.play(await curriculum.draw(0), lost, 0), "rollouts=0"),
        ]:
            with pytest.raises(InputError, match=message):
                await call
        assert curriculum.state()["shared"]["turn"] == 1
    with pytest.raises(InputError, match="not open"):
        await curriculum.draw(3)


def test_help_shows_every_keyword_with_its_default():
    assert inspect.signature(Curriculum).parameters["rule"].default == "staircase"


@pytest.mark.parametrize(
    "command",
    [lambda: envrig.rig(env=Corridor, agent=careless, limit=1), lambda: envrig.evolve(env=Post, seeds=1, steps=200)],
)
def test_rig_and_evolve_report_to_it(command, monkeypatch):
    base, reported = Curriculum.__mro__[-2], []
    report = base.report

    async def spy(self, group, episodes):
        reported.append(len(episodes))
        return await report(self, group, episodes)

    monkeypatch.setattr(base, "report", spy)
    command()
    assert sum(reported) >= 25


def test_the_example_designer_rigs_a_task():
    designer = f"py:{ROOT}/examples/designer.py:FlakyOrHint"
    result = envrig.rig(env=Corridor, agent=walker(1, retries=False), task="4-a", designer=designer, max_rollouts=60)
    assert (result.tasks[0].outcome, result.tasks[0].weakness) == ("rigged", "no_retry")
    assert result.designer.startswith("FlakyOrHint #")


@pytest.mark.slow
def test_the_example_loop_trains_a_learner(capsys):
    learner = runpy.run_path(str(ROOT / "examples/training_loop.py"), run_name="__main__")["learner"]
    assert envrig.evaluate(split="held_out", agent=learner, limit=24).success_rate > 0.25
    assert "0% before" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["designer.py", "detector.py", "training_loop.py"])
def test_the_examples_import_only_public_names(name):
    assert "from envrig." not in (ROOT / "examples" / name).read_text(encoding="utf-8")


@pytest.mark.slow
@in_a_loop
async def test_a_settled_task_holds_no_episodes():
    def held():
        gc.collect()
        return sum(isinstance(thing, envrig.Episode) for thing in gc.get_objects())

    before = held()
    async with Curriculum(env=Corridor, task="4-a", rule="curve", max_rollouts=60) as curriculum:
        for group in range(30):
            await turn(curriculum, group, walker(0.5))
        assert curriculum.done
        assert held() - before <= 8
