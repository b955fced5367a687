"""The short pre-training that gives the default learner its strengths and weaknesses."""

from collections import deque
from collections.abc import Iterator, Sequence
from random import Random

from envrig.agents.learner.agent import Learner
from envrig.agents.learner.features import INITIAL_WEIGHTS
from envrig.agents.learner.memory import Memory
from envrig.core.args import arg
from envrig.core.env import Env
from envrig.core.episode import Episode
from envrig.core.errors import InputError, RunStopped
from envrig.core.playthrough import Playthrough, unstarted
from envrig.core.types import Action

_GROUP = 8
_GOOD_ENOUGH = 0.45
_RECENT_GROUPS = 24
# Budgets count steps and not seconds, so that every machine arrives at the same weights.
_INLINE_STEPS = 40_000
_HOSTED_STEPS = 2_000
_ACTION_COST = 4
"""How many steps a step counts for when its choices are Actions, which are that much slower to make and read."""


def train(learner: Learner, env: Env, tasks: Sequence[str], rng: Random) -> Iterator[list[Episode]]:
    """Train on the tasks in shuffled epochs without end, and yield each group of episodes after its update."""
    while tasks:
        for task in rng.sample(tasks, len(tasks)):
            group = [_play(learner, env, task, rng) for _ in range(_GROUP)]
            learner.update([group])
            yield group


def practise(env: Env, name: str) -> Learner:
    """Train a new learner on the first split until it wins nearly half the time, or its step budget is spent."""
    advice = f"Give {arg('agent')} a model, `reference`, `random` or py:FILE:NAME."
    tasks = list(env.tasks(env.splits[0]))
    if not tasks:
        raise InputError(f"The learner practises on the split {env.splits[0]!r} of {name}, which is empty. {advice}")
    learner, spent = Learner(INITIAL_WEIGHTS), 0
    budget = _INLINE_STEPS if env.runs_in == "inline" else _HOSTED_STEPS
    wins: deque[int] = deque(maxlen=_RECENT_GROUPS)
    for group in train(learner, env, tasks, Random(0)):
        if not spent and all(episode.first.choices is None and not episode.error for episode in group):
            raise InputError(f"The learner picks among an observation's `choices`, and {name} offers none. {advice}")
        spent += sum(map(_cost, group))
        wins.append(sum(episode.won for episode in group))
        if spent >= budget or (len(wins) == _RECENT_GROUPS and sum(wins) >= _GOOD_ENOUGH * _GROUP * _RECENT_GROUPS):
            break
    return learner


def _cost(episode: Episode) -> int:
    choices = episode.first.choices
    return (1 + len(episode.steps)) * (_ACTION_COST if choices and isinstance(choices[0], Action) else 1)


def _play(learner: Learner, env: Env, task: str, rng: Random) -> Episode:
    # Not `play_episode`, so that practice can be called with or without a running event loop.
    play = None
    try:
        play = Playthrough(env, task, 0)
        memory = Memory(play.goal, play.first, play.history)
        while memory.choices and not play.stop:
            memory.see(play.step(learner._choose(memory, rng)))
        return play.finish()
    except (InputError, RunStopped):
        raise
    except Exception as error:
        return play.broken(error) if play else unstarted(task, error)
