"""Finds the actions of a Stage by playing: a start from which a task is further away, or a short way to one."""

from collections.abc import Sequence
from random import Random

from envrig.core.env import Env
from envrig.core.rates import seed_of
from envrig.core.types import Action, Choice, Observation, as_action, command_of
from envrig.design.brief import Brief
from envrig.design.components import stage
from envrig.diagnosis import FurthestLoss
from envrig.harness.spec import Component, Harness
from envrig.runtime.pool import EnvPool

_WALKS = 60
_WALK = 8


def setback(brief: Brief, envs: EnvPool) -> Component | None:
    """A Stage after which the environment's solution is longer than at the start; None if none is found."""
    if not brief.reference or not brief.offers_choices:
        return None
    with envs.lease() as acquire:
        env = acquire(brief.bare.env, brief.bare.options)
        actions = _furthest(env, brief.bare, brief.reference, Random(seed_of(brief.bare.task)))
    return stage(actions) if actions else None


def direct_route(bare: Harness, loss: FurthestLoss, envs: EnvPool) -> Sequence[Action]:
    """The loss's milestones, each after as few of the steps before it as it needs. It ends at one that needs many.

    Each try takes a reset, so where those are costly the loss is taken as it is, unless its last milestone ends it.
    """
    with envs.lease() as acquire:
        env = acquire(bare.env, bare.options)
        if env.runs_in != "inline":
            earlier = max(loss.milestones[:-1], default=-1)
            return loss.actions if _play(env, bare, loss.actions) else loss.actions[: earlier + 1]
        route: list[Action] = []
        begin = 0
        for mark in loss.milestones:
            starts = range(mark, max(begin, mark - _WALK) - 1, -1)
            tries = ([*route, *loss.actions[start : mark + 1]] for start in starts)
            if (further := next((actions for actions in tries if _play(env, bare, actions)), None)) is None:
                break
            route, begin = further, mark + 1
    return route


def _furthest(env: Env, bare: Harness, reference: Sequence[Action], rng: Random) -> list[Action] | None:
    """Each walk follows the reference part of the way, to get hold of what matters, and then wanders off with it."""
    affordable = env.runs_in == "inline"  # each walk takes a reset
    if not affordable or env.secret_solution or not env.deterministic or not (start := _distance(env, bare, [])):
        return None
    best: list[Action] = []
    furthest = start
    for _ in range(_WALKS):
        walk = list(reference[: rng.randrange(len(reference))])
        seen = _play(env, bare, walk)
        for _ in range(_WALK):
            if seen is None or not seen.choices:
                break
            walk.append(_any_kind(seen.choices, rng))
            seen = env.step(walk[-1])
            if seen.done or seen.refused:
                break
            if (distance := len(env.solution() or ())) > furthest:
                best, furthest = list(walk), distance
    for place in reversed(range(len(best))):
        if _distance(env, bare, shorter := best[:place] + best[place + 1 :]) >= furthest:
            best = shorter
    return best or None


def _any_kind(choices: Sequence[Choice], rng: Random) -> Action:
    """Each kind of action is as likely as another, or the many ways to walk about would crowd out the rest."""
    kinds: dict[str, list[Action]] = {}
    for action in map(as_action, choices):
        kinds.setdefault((command_of(action) or action.tool).split(" ")[0], []).append(action)
    return rng.choice(rng.choice(list(kinds.values())))


def _play(env: Env, bare: Harness, actions: Sequence[Action]) -> Observation | None:
    seen = env.reset(bare.task, bare.seed)
    for action in actions:
        seen = env.step(action)
        if seen.refused or seen.done:
            return None
    return seen


def _distance(env: Env, bare: Harness, actions: Sequence[Action]) -> int:
    return len(env.solution() or ()) if _play(env, bare, actions) else 0
