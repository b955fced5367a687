"""The brief practice that gives the default learner its strengths and weaknesses."""

import copy
import json
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from random import Random

from envrig.agents.learner.agent import Learner
from envrig.agents.learner.memory import Memory
from envrig.core.env import Env
from envrig.core.envs import Envs
from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.core.lookup import Source
from envrig.core.playthrough import Playthrough

GROUP = 8
_STEPS = 80_000
_HOSTED_STEPS = 1_000
_GOOD_ENOUGH = 0.5
_WINDOW = 24

_practised: dict[tuple[object, str], Learner] = {}


def practised(envs: Envs) -> Learner:
    """A learner that has practised on the main environment's first split, until it wins about half the time."""
    with envs.lease() as lend:
        local = lend(envs.main.name).local_options
    source = replace(envs.main, options={k: v for k, v in envs.main.options.items() if k not in local})
    key = (source.target, json.dumps(source.options, sort_keys=True, default=repr))
    if key not in _practised:
        with Envs([source], timeout=envs.timeout) as own, own.lease() as lend:
            own.on_tokens = envs.on_tokens
            _practised[key] = _practise(lend(source.name))
    return copy.copy(_practised[key])


def _practise(env: Env) -> Learner:
    learner, tasks = Learner(), env.tasks(env.splits[0])
    budget = _STEPS if env.runs_in == "inline" else _HOSTED_STEPS
    recent: deque[int] = deque(maxlen=_WINDOW)
    for group in train(learner, env, tasks, Random(0)):
        budget -= sum(len(episode.steps) + 1 for episode in group)
        recent.append(sum(episode.won for episode in group))
        if budget <= 0 or sum(recent) >= _GOOD_ENOUGH * GROUP * _WINDOW:
            break
    return learner


def train(learner: Learner, env: Env, tasks: Sequence[str], rng: Random) -> Iterator[list[Episode]]:
    """Go through the tasks in shuffled rounds without end, and yield each group of episodes once it is learned from."""
    while True:
        for task in rng.sample(tasks, len(tasks)):
            group = [_play(learner, env, task, rng) for _ in range(GROUP)]
            learner.update([group])
            yield group


def _play(learner: Learner, env: Env, task: str, rng: Random) -> Episode:
    # Not `play_episode`, so that practice can be called with or without a running event loop.
    play = Playthrough(env, task, 0)
    memory = Memory(play.goal, play.first)
    while memory.choices and not play.stop:
        memory.see(play.step(learner._choose(memory, rng)))
    return play.finish()
