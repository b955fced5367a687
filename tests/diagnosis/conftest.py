import asyncio
import importlib
from pathlib import Path

import pytest

from envrig.core.session import play_episode
from envrig.harness.build import build
from envrig.harness.spec import Harness
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool


@pytest.fixture(scope="session")
def planted():
    """The benchmark's module, which also holds the planted agents and the desk."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
        return importlib.import_module("diagnosis_planted")


@pytest.fixture
def play():
    """Plays `count` episodes of an agent, or of a list of actions, in a harness."""

    def episodes(target, task, agent, *components, count=1):
        async def scripted(session):
            for action in agent:
                await session.step(action)

        async def one(seed):
            with envs.lease() as acquire, build(harness, acquire, seed) as env:
                return await play_episode(env, task, 0, agent if callable(agent) else scripted, seed)

        async def every():
            return [await one(seed) for seed in range(count)]

        with EnvPool([Source.of(target)]) as envs:
            harness = Harness(env=envs.main.name, task=task, components=components)
            played = asyncio.run(every())
        assert not [episode.error for episode in played if episode.error]
        return played

    return episodes
