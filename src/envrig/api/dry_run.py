"""`--dry-run`: what a run would cost, worked out without calling a model."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import fmean

from envrig.agents.blind import random_action
from envrig.api.agents import is_free, name_of_model, names_model, require_agent, require_price
from envrig.api.baseline import is_run
from envrig.api.environments import bare_tasks, open_envs
from envrig.api.settings import AgentArg, PathArg, RunSettings
from envrig.api.skill_source import skills_of
from envrig.core.args import arg
from envrig.core.env import Env
from envrig.core.errors import EnvrigError, EpisodeError
from envrig.core.playthrough import Playthrough, describe
from envrig.core.types import Observation, Tokens
from envrig.harness.build import build
from envrig.harness.spec import Harness
from envrig.models.prices import Prices, cost
from envrig.runtime.store import Store, run_folder
from envrig.train.skills.bank import MAX_SHOWN

_CHARACTERS_A_TOKEN = 3.5
_INSTRUCTIONS, _REPLY = 120, 40
_DESIGNER_CALL = (2500, 400)
_CALLS_A_DRAFT = 3
_SKILL = 80
_SAMPLED_TASKS, _SAMPLED_STEPS = 5, 6


@dataclass(frozen=True, slots=True)
class RoleEstimate:
    """Each pair runs from short episodes to ones that take every step. Neither end is a bound. None is unknown."""

    role: str
    model: str
    calls: tuple[int, int] | None
    tokens: tuple[int, int] | None
    cost: tuple[float, float] | None


@dataclass(frozen=True, slots=True)
class Estimate:
    dry_run: bool
    tasks: int
    episodes: tuple[int, int]
    roles: tuple[RoleEstimate, ...]
    basis: str
    upper_bound: bool = False
    """Always false: what an agent makes the environment show, and how long it reasons, cannot be known."""
    resets: tuple[int, int] | None = None
    """Each further leg of a Chain takes one more. None where they are not rationed: rigging inline, and training."""


def estimate(
    settings: RunSettings,
    harnesses: Sequence[Harness],
    rollouts: tuple[int, int],
    designer: AgentArg = "search",
    rounds: int = 0,
    baseline: PathArg | None = None,
    learning: Sequence[tuple[str, AgentArg, tuple[int, int]]] = (),
    trains: bool = False,
) -> Estimate:
    """`rollouts` are the fewest and the most for one task. `learning` has the role, model and calls behind skills."""
    require_agent(settings.agent)
    for model in filter(names_model, (settings.agent, designer)):
        require_price(settings, model)
    sizes = [len(skill.text) / _CHARACTERS_A_TOKEN for skill in skills_of(settings)]
    sizes += [_SKILL] * MAX_SHOWN * bool(learning)
    skills = min(len(sizes), MAX_SHOWN) * fmean(sizes or [0])
    with open_envs(settings, harnesses) as envs, envs.lease() as acquire:
        harnesses = harnesses or bare_tasks(envs, envs.main, settings)
        sampled, inline = [], acquire(envs.main.name).runs_in == "inline"
        for harness in harnesses[:: max(len(harnesses) // _SAMPLED_TASKS, 1)][:_SAMPLED_TASKS]:
            try:
                with build(harness, acquire) as env:
                    sampled.append(_conversations(env, harness, skills))
            except EnvrigError:
                raise
            except Exception as error:
                raise EpisodeError(f"The environment failed on task {harness.task}:\n{describe(error)}") from None
    short, long = ([calls[end] for calls in sampled] for end in (0, 1))
    basis = "the environment's text under random play, with short replies, no reasoning tokens and no caching"
    if measured := _measured(baseline):
        short = long = measured
        basis = "the tokens that the baseline run measured"
    episodes = (len(harnesses) * rollouts[0], len(harnesses) * rollouts[1])
    roles = []
    if names_model(settings.agent) or measured:
        name = measured[0][0].model if measured else name_of_model(settings.agent)
        roles.append(_role("agent", name, (short, long), episodes, settings.prices))
    elif not is_free(settings.agent):
        roles.append(
            RoleEstimate(
                "agent", f"your own: give {arg('baseline')}, an eval run in which it reports tokens", None, None, None
            )
        )
    if designer != "search":
        call = [[Tokens("", *_DESIGNER_CALL)]]
        roles.append(
            _role(
                "designer",
                name_of_model(designer),
                (call, call),
                (0, len(harnesses) * rounds * _CALLS_A_DRAFT),
                settings.prices,
            )
        )
    roles += [
        _role(role, name_of_model(m), ([[Tokens("", *_DESIGNER_CALL)]],) * 2, calls, settings.prices)
        for role, m, calls in learning
    ]
    rigs = rounds > 0
    resets = None if (rigs and inline) or trains else (episodes[0], episodes[1] * (1 + rigs))
    return Estimate(True, len(harnesses), episodes, tuple(roles), basis, resets=resets)


def _conversations(env: Env, harness: Harness, skills: float) -> tuple[list[Tokens], list[Tokens]]:
    """The calls of a short episode and of one that uses up its steps. Each call sends the whole history again."""
    play = Playthrough(env, harness.task, harness.seed)
    tools = json.dumps([[tool.name, tool.description, dict(tool.parameters)] for tool in env.tools])
    opening = _INSTRUCTIONS + skills + (len(play.goal) + len(tools)) / _CHARACTERS_A_TOKEN + _size(play.first)
    shortest = len(env.solution() or ()) or max(env.max_steps // 4, 1)
    rng = Random(0)
    # An environment that is not deterministic may itself call a model at each step.
    while env.deterministic and not play.stop and len(play.steps) < _SAMPLED_STEPS:
        play.step(random_action(env.tools, play.observation, play.goal, rng))
    turn = _REPLY + fmean(map(_size, [step.shown for step in play.steps] or [play.first]))
    calls = [Tokens("", round(opening + turn * step), _REPLY) for step in range(env.max_steps)]
    return calls[:shortest], calls


def _size(observation: Observation) -> float:
    return len("\n".join([observation.text, *map(str, observation.choices or ())])) / _CHARACTERS_A_TOKEN


def _measured(baseline: PathArg | None) -> list[list[Tokens]]:
    if baseline is None or not is_run(Path(baseline)):
        return []
    with closing(Store.read(run_folder(Path(baseline)))) as store:
        episodes = store.episodes(purposes=["eval"]).values()
    return [list(e.tokens) for e in episodes if e.tokens and all(call.input is not None for call in e.tokens)]


def _role(
    role: str, model: str, samples: tuple[Sequence[Sequence[Tokens]], ...], times: tuple[int, int], given: Prices
) -> RoleEstimate:
    calls, tokens, dollars = [], [], []
    for sample, count in zip(samples, times, strict=True):
        every = [Tokens(model, c.input, c.output, c.cached, c.cache_written) for episode in sample for c in episode]
        scale, prices = count / len(sample), [cost(call, given) for call in every]
        calls.append(round(scale * len(every)))
        tokens.append(round(scale * sum((call.input or 0) + (call.output or 0) for call in every)))
        dollars += [] if None in prices else [round(scale * sum(filter(None, prices)), 4)]
    priced = (dollars[0], dollars[1]) if len(dollars) == 2 else None
    return RoleEstimate(role, model, (calls[0], calls[1]), (tokens[0], tokens[1]), priced)
