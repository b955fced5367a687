"""With `background=True`, the caller never waits for the designer."""

import asyncio

import pytest
from corridor import Corridor, walker

import envrig
from envrig import Curriculum, InputError, RunStopped

LOSER, WINNER = walker(0), walker(1)
WAY = ["open blue 0", "open green 1", "open red 2", "open grey 3"]


class Slow:
    """A designer that answers once it is let through, with a Stage that is shorter each time."""

    def __init__(self):
        self.asked, self.let_through = [], asyncio.Semaphore(0)

    async def write(self, brief):
        self.asked.append(brief.bare.task)
        await self.let_through.acquire()
        return envrig.Draft([envrig.Component(stage={"actions": WAY[: 4 - len(brief.refusals)]})], "unexplained")


async def group(curriculum, key, agent, **draw):
    async with asyncio.timeout(20):
        harness = await curriculum.draw(key, **draw)
        return harness, await curriculum.report(key, await curriculum.play(harness, agent, 4))


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.001)


@pytest.mark.parametrize("draw", [{}, {"task": "8-a"}], ids=["scheduled", "named"])
def test_groups_go_on_with_the_last_harness_while_the_designer_writes(draw):
    async def run():
        designer, keys = Slow(), iter(range(10**6))
        async with Curriculum(env=Corridor, limit=1, designer=designer, background=True, max_rollouts=4) as curriculum:

            async def groups_until(condition):
                async with asyncio.timeout(20):
                    while not condition(played := await group(curriculum, next(keys), LOSER, **draw)):
                        await asyncio.sleep(0.001)
                        assert not curriculum.warnings
                return played[0]

            await groups_until(lambda _: designer.asked)
            harness, trained = await group(curriculum, "waiting", LOSER, **draw)
            assert (harness.components, len(trained)) == ((), 4)
            designer.let_through.release()
            first = await groups_until(lambda played: played[0].components)
            assert envrig.check(first, env=Corridor).ok
            await groups_until(lambda _: len(designer.asked) == 2)  # the first draft stayed out of the band
            harness, trained = await group(curriculum, "waiting again", LOSER, task="8-a")
            assert (harness.components, len(trained)) == (first.components, 4)

    asyncio.run(run())


def test_other_tasks_are_played_while_one_waits_for_the_designer():
    async def run():
        async with Curriculum(env=Corridor, limit=6, designer=(designer := Slow()), background=True) as curriculum:
            await group(curriculum, "lost", LOSER)
            await until(lambda: curriculum.state()["shared"].get("reports"))
            tasks = {(await group(curriculum, key, WINNER))[0].task for key in range(30)}
            assert len(tasks) > 3
            await until(lambda: designer.asked)

    asyncio.run(run())


@pytest.mark.parametrize("pauses", [False, True])
def test_draws_that_outrun_the_rigger_bring_a_warning(pauses, monkeypatch):
    monkeypatch.setattr("envrig.curriculum.background._WATCHED", 10)

    async def run():
        async with Curriculum(env=Corridor, limit=1, band=(0, 1), background=True) as curriculum:
            await group(curriculum, "first", WINNER)
            await until(lambda: curriculum.state()["shared"].get("reports"))
            for key in range(10):
                await curriculum.draw(key)
                for _ in range(10 * pauses):
                    await asyncio.sleep(0)
            return curriculum.warnings

    assert ["cannot keep up" in warning for warning in asyncio.run(run())] == ([] if pauses else [True])


def test_closing_gives_up_a_draft_and_stores_every_reported_group(tmp_path):
    async def run():
        settings = {"env": Corridor, "limit": 1, "designer": (designer := Slow()), "out": tmp_path}
        async with Curriculum(**settings, background=True) as curriculum:
            await group(curriculum, 0, LOSER, task="8-a")
            await until(lambda: designer.asked)
            await group(curriculum, 1, LOSER, task="8-a")
            await group(curriculum, 2, LOSER, task="8-a")
        async with Curriculum(**settings) as curriculum:
            assert curriculum.state()["tasks"]["8-a"]["rollouts"] == 12

    asyncio.run(run())


def test_restoring_drops_the_work_under_way():
    async def run():
        async with Curriculum(env=Corridor, limit=1, designer=(designer := Slow()), background=True) as curriculum:
            start = curriculum.state()
            await group(curriculum, 0, LOSER, task="8-a")
            await until(lambda: designer.asked)
            await group(curriculum, 1, LOSER, task="8-a")
            curriculum.restore(start)
            await group(curriculum, 0, LOSER, task="8-a")
            await until(lambda: len(designer.asked) == 2)
            assert curriculum.state()["tasks"]["8-a"]["rollouts"] == 4

    asyncio.run(run())


def test_what_stops_the_designer_is_raised_by_a_later_call():
    class Stopped(Slow):
        async def write(self, brief):
            raise RunStopped("wrong key")

    async def run():
        async with Curriculum(env=Corridor, limit=1, designer=Stopped(), background=True) as curriculum:
            for key in range(1000):
                await group(curriculum, key, LOSER)
                await asyncio.sleep(0.001)

    with pytest.raises(RunStopped, match="wrong key"):
        asyncio.run(run())


def test_a_rule_for_frozen_agents_cannot_work_in_the_background():
    with pytest.raises(InputError, match="needs the staircase"):
        asyncio.run(Curriculum(rule="curve", background=True).__aenter__())
