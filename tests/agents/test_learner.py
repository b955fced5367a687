import asyncio
import json
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from random import Random
from statistics import fmean

import pytest

from envrig.agents.learner import Learner
from envrig.agents.learner.practice import train
from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.session import play_episode
from envrig.core.types import Action, Observation, Tool, Verdict
from envrig.envs.house import House
from envrig.harness.chain import Chain
from envrig.runtime.default_learner import practised
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool


class Bells(Env):
    """One chance to ring the bell that the goal names."""

    runs_in = "inline"
    local_options = ("volume", "tower")
    max_steps = 1

    def __init__(self, volume=0, verb="ring"):
        self.verb = verb if volume == 0 else "bang"

    def tasks(self, split):
        return ["red", "green", "blue"] if split == "train" else ["gold", "iron", "tin"]

    def choice(self, verb, colour):
        return f"{verb} {colour}"

    def reset(self, task, seed):
        self.task, self.won = task, False
        colours = self.tasks("train" if task in self.tasks("train") else "new")
        choices = [self.choice(verb, colour) for verb in (self.verb, "dust") for colour in colours]
        return Observation("Bells.", choices, goal=f"Sound the {task} bell.")

    def step(self, action):
        self.won = str(action) == str(self.choice(self.verb, self.task))
        return Observation("Dong.", done=self.won)

    def evaluate(self):
        return Verdict(self.won, float(self.won))


class ToolBells(Bells):
    tools = tuple(Tool(verb, "", {"type": "object", "properties": {"bell": {}}}) for verb in ("ring", "dust"))

    def choice(self, verb, colour):
        return Action(verb, {"bell": colour})


def episodes(env, learner, task, count):
    async def play():
        return [await play_episode(env, task, 0, learner, seed) for seed in range(count)]

    return asyncio.run(play())


def rates(env, learner, split, count):
    return [fmean(episode.won for episode in episodes(env, learner, task, count)) for task in env.tasks(split)]


def practise(env, options=None, **settings):
    with EnvPool([Source.of(env, options)], **settings) as envs:
        return practised(envs)


@pytest.mark.parametrize("env", [Bells(), ToolBells()], ids=["strings", "actions"])
def test_what_is_learned_from_recorded_episodes_carries_over_to_new_words(env):
    learner = Learner()
    assert fmean(rates(env, learner, "new", 20)) < 0.35
    for _ in range(5):
        learner.update([episodes(env, learner, task, 8) for task in env.tasks("train")])
    assert fmean(rates(env, learner, "new", 20)) > 0.9


def test_errors_and_even_groups_teach_nothing():
    learner = Learner()
    played = episodes(Bells(), learner, "red", 20)
    wins, losses = [e for e in played if e.won], [e for e in played if not e.won]
    learner.update([wins, losses, [], wins + [replace(e, verdict=None, error="outage") for e in losses]])
    assert learner.fingerprint() == Learner().fingerprint()
    learner.update([played])
    assert learner.fingerprint() != Learner().fingerprint()


def test_updates_use_only_what_was_shown():
    played = episodes(Bells(), Learner(), "red", 20)
    bare = [replace(e, steps=tuple(replace(step, effects=(), blocked=True) for step in e.steps)) for e in played]
    one, other = Learner(), Learner()
    one.update([played])
    other.update([bare])
    assert one.fingerprint() == other.fingerprint()


def test_withheld_choices_fall_back_on_the_last_ones_seen():
    class Stubborn(Bells):
        max_steps = 5

        def step(self, action):
            return Observation("No.")

    (episode,) = episodes(Stubborn(), Learner(), "red", 1)
    assert len(episode.steps) == 5
    assert all(str(action) in episode.first.choices for action in episode.actions)


def test_memory_starts_afresh_on_each_leg_of_a_chain():
    class Open(Bells):
        def step(self, action):
            return Observation("Dong.", done=True)

    never_again = Learner({"verb|ring": 30, "role|0|<subject>": 30, "tried|once": -100})
    (episode,) = episodes(Chain(Open(), [(Open(), "blue", 0), (Open(), "red", 0)]), never_again, "red", 1)
    assert [str(action) for action in episode.actions] == ["ring red", "ring blue", "ring red"]


def test_a_goal_repeated_at_every_step_does_not_wipe_the_memory():
    class Nagging(Bells):
        max_steps = 6

        def step(self, action):
            return self.reset(self.task, 0)

    (episode,) = episodes(Nagging(), Learner({"tried|never": 100}), "red", 1)
    assert len(set(episode.actions)) == 6


def test_a_saved_or_pickled_learner_plays_the_same(tmp_path):
    learner, path = practise(Bells), tmp_path / "learner.json"
    learner.save(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    for copy in Learner.load(path), pickle.loads(pickle.dumps(learner)):
        assert copy.fingerprint() == learner.fingerprint()
        assert episodes(Bells(), copy, "tin", 5) == episodes(Bells(), learner, "tin", 5)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (None, "cannot be read"),
        (b"\xff\xfe", "not UTF-8"),
        (b"{", "Invalid JSON"),
        (b'{"weights": {}}', "format: Field required"),
        (b'{"format": 2, "table": []}', "has format 2"),
        (b'{"format": 1, "weights": {"a": NaN}}', "weights: a: "),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, expected):
    path = tmp_path / "bad.json"
    if content:
        path.write_bytes(content)
    with pytest.raises(InputError, match=f"bad.json.*{expected}"):
        Learner.load(path)


def test_practice_ignores_the_step_budget_and_local_options_but_no_other():
    def fresh(**options):
        return Bells(**options)

    plain = practise(Bells).fingerprint()
    assert practise(fresh, {"volume": 11}, max_steps=7).fingerprint() == plain
    assert practise(Bells, {"verb": "chime"}).fingerprint() != plain
    assert practise(lambda tower: Bells(), {"tower": "north"}).fingerprint() == plain


def test_training_one_practised_learner_leaves_the_next_alone():
    learner = practise(Bells)
    before = learner.fingerprint()
    learner.update([episodes(Bells(), Learner(), "red", 20)])
    assert learner.fingerprint() != before == practise(Bells).fingerprint()


def test_practice_outlasts_an_action_that_crashes():
    class Cracked(Bells):
        def step(self, action):
            if str(action) == "dust red":
                raise OSError("cracked")
            return super().step(action)

    assert fmean(rates(Bells(), practise(Cracked), "new", 10)) > 0.8


def test_without_choices_or_tasks_other_agents_are_suggested():
    class Free(Bells):
        def reset(self, task, seed):
            return replace(super().reset(task, seed), choices=None)

    assert episodes(Free(), Learner(), "red", 1)[0].steps == ()
    with pytest.raises(InputError, match=r"Free offers none.*`random`"):
        practise(Free)
    with pytest.raises(InputError, match=r"which is empty.*`random`"):
        practise(type("Empty", (Bells,), {"tasks": lambda self, split: []}))


def assert_mixed(found):
    assert 0.35 < fmean(found) < 0.65
    assert fmean(rate > 0.7 for rate in found) > 0.2
    assert fmean(rate < 0.3 for rate in found) > 0.2
    assert any(0 < rate < 1 for rate in found)


@pytest.mark.slow
def test_practice_on_house_leaves_strengths_and_weaknesses():
    assert_mixed(rates(House(), practise("house"), "train", 4))


@pytest.mark.slow
def test_practice_on_alfworld_leaves_strengths_and_weaknesses(alfworld_dir):
    spec = f"alfworld:{alfworld_dir}"
    assert_mixed(rates(Source.of(spec).make(), practise(spec), "valid_train", 5))


@pytest.mark.slow
def test_longer_training_goes_well_beyond_practice():
    env, learner = House(), Learner()
    groups = list(islice(train(learner, env, env.tasks("train"), Random(0)), 800))
    assert fmean(episode.won for group in groups[-120:] for episode in group) > 0.8


@pytest.mark.slow
def test_every_process_arrives_at_the_same_weights_and_episodes():
    script = (
        "import asyncio, json; from envrig.runtime.default_learner import practised;"
        "from envrig.runtime.pool import EnvPool;"
        "from envrig.runtime.lookup import Source; from envrig.core.session import play_episode;"
        "source = Source.of('house'); learner = practised(EnvPool([source]));"
        "episode = asyncio.run(play_episode(source.make(), 'wash-mug-table-large', 0, learner, 3));"
        "print(json.dumps([learner.fingerprint(), list(map(str, episode.actions))]))"
    )
    learner = practise("house")
    here = [learner.fingerprint(), list(map(str, episodes(House(), learner, "wash-mug-table-large", 4)[3].actions))]
    for hash_seed in "1", "2":
        printed = subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": hash_seed}
        )
        assert json.loads(printed) == here
