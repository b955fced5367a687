import asyncio
from dataclasses import replace

import pytest

from envrig.agents.simple import idle, random_agent, reference
from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.session import play_episode
from envrig.core.types import Observation, Verdict
from envrig.envs.house import House
from envrig.harness.build import build
from envrig.harness.spec import Harness
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool

TASK = "stow-flask-pantry-medium"
SWINGS_SHUT = """
def modify_transition(action, obs, ctx):
    if action.args["text"] == "open pantry" and not ctx.memory:
        ctx.memory["done"] = True
        return Then(["close pantry"])
    return obs
"""


class Password(Env):
    """No choices, no solution, and never `done`."""

    runs_in = "inline"

    def tasks(self, split):
        return ["a"]

    def reset(self, task, seed):
        self.said = []
        return Observation("Knock.", goal="Enter.")

    def step(self, action):
        self.said.append(str(action))
        return Observation("swordfish")

    def evaluate(self):
        return Verdict("swordfish" in self.said, float("swordfish" in self.said))


def play(env, agent, task="a", seed=0):
    return asyncio.run(play_episode(env, task, 0, agent, seed))


def harnessed(*components):
    harness = Harness(env="house", task=TASK, components=components)
    with EnvPool([Source.of("house")]) as envs, envs.lease() as acquire, build(harness, acquire) as env:
        return play(env, reference, TASK)


def test_reference_retries_a_blocked_step():
    plain, flaky = harnessed(), harnessed({"contract": {"kit": "fail_first_try"}})
    assert flaky.won
    assert [step.action for step in flaky.steps if not step.blocked] == plain.actions
    assert len(flaky.steps) == 2 * len(plain.steps)


def test_reference_plans_again_when_the_world_moves():
    episode = harnessed({"contract": {"code": SWINGS_SHUT}})
    assert episode.won
    assert not any(step.refused for step in episode.steps)
    assert [str(action) for action in episode.actions].count("open pantry") == 2


def test_reference_follows_a_chain_into_another_environment():
    assert harnessed({"chain": {"then": [{"env": "toy24", "task": "3-3-7-7"}, {"task": TASK}]}}).won


def test_reference_stops_at_the_end_of_a_solution_that_is_never_answered_with_done():
    class Known(Password):
        def solution(self):
            return ["knock", "swordfish"]

        def step(self, action):
            return replace(super().step(action), goal="Enter.")

    episode = play(Known(), reference)
    assert (episode.won, len(episode.steps)) == (True, 2)


def test_reference_needs_a_solution():
    with pytest.raises(InputError, match="task a has none"):
        play(Password(), reference)


def test_random_follows_its_seed_and_keeps_to_the_choices():
    one, again, other = (play(House(), random_agent, TASK, seed) for seed in (1, 1, 2))
    assert one == again != other
    assert all(step.worked for step in one.steps)


def test_random_without_choices_uses_words_that_it_was_shown():
    assert play(Password(), random_agent).won


def test_idle_takes_no_step():
    episode = play(House(), idle, TASK)
    assert (episode.steps, episode.stop, episode.won) == ((), "agent_stopped", False)
