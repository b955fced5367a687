"""`evolve` for an agent that learns by skills: a model, or the user's own."""

from collections.abc import Callable
from math import ceil
from typing import Any

from envrig.api.agents import is_free, names_model
from envrig.api.evolving_settings import MAX_ROLLOUTS, EvolveSettings
from envrig.api.rigging import ROUNDS, designer_for, make_designer
from envrig.api.run import RunContext
from envrig.api.settings import AgentArg
from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.runtime.play import most_steps
from envrig.runtime.recorded_model import RecordedModel
from envrig.runtime.runner import NamedAgent, Runner
from envrig.train.skills.induction import MOST_SKILLS
from envrig.train.skills.method import ROLLOUTS, Skills
from envrig.train.study import KINDS, Study

SKILL_SETTINGS = ("inducer", "designer", "max_rollouts", "check_skills")


def by_skills(
    ready: RunContext, settings: EvolveSettings, study: Study, player: NamedAgent
) -> tuple[dict[str, Any], Callable[[Runner], Skills]]:
    """What a resumed run must keep the same, and the method once the run is open."""
    if is_free(settings.agent):
        raise InputError(
            f"{arg('agent', player.name)} cannot learn. Give learner, learner:FILE, a model or py:FILE:NAME."
        )
    if settings.learning_rate or len(study.components) < len(KINDS):
        raise InputError(
            f"{arg('learning_rate')} and {arg('components')} are for the learner, and {player.name} learns by skills."
        )
    inducer = ready.agents.model(_inducer(settings), "inducer")
    named = designer_for(settings, settings.designer)
    designer = None if named == "search" else ready.agents.model(named, "designer")
    rollouts, pairs = settings.max_rollouts or MAX_ROLLOUTS, settings.check_skills or 0
    longest = max(most_steps(bare, ready.envs) for bare in (study.train[0], *study.generated[:1]))
    if study.steps < (least := (1 + (1 + MOST_SKILLS) * pairs) * longest):
        raise InputError(f"{arg('steps', study.steps)} may not cover the episodes for one task. Give at least {least}.")
    if seen := ready.skill_source.sources_among(bare.task for tasks in study.held_out.values() for bare in tasks):
        raise InputError(
            f"{arg('skills')} came in part from held-out tasks, such as {seen[0]!r}. Start from other skills."
        )

    def method(runner: Runner) -> Skills:
        return Skills(
            *(study, runner, player, ready.skill_source.skills, ready.skill_source.embedder(runner)),
            inducer=RecordedModel(inducer, runner, "inducer"),
            designer=lambda envs: make_designer(designer, runner, envs),
            max_rollouts=rollouts,
            check_pairs=pairs,
            warn=ready.reporter.warn,
        )

    who = {"agent": player.name, "inducer": inducer.name, "designer": designer.name if designer else named}
    return {**who, "max_rollouts": rollouts, "check_skills": pairs}, method


def learning_calls(settings: EvolveSettings, max_steps: int) -> list[tuple[str, AgentArg, tuple[int, int]]]:
    """For `--dry-run`: the calls of each role, from episodes that use all their steps to ones that use a quarter."""
    if is_free(settings.agent):
        return []
    episodes = settings.seeds * settings.steps / max_steps
    arms = settings.trained_arms
    fewest = ceil((arms - 1) * episodes / ROLLOUTS + episodes / (settings.max_rollouts or MAX_ROLLOUTS))
    visits = ceil(4 * episodes / ROLLOUTS)
    calls = [("inducer", _inducer(settings), (fewest, max(arms * visits, fewest)))]
    designer = designer_for(settings, settings.designer)
    return calls + [("designer", designer, (0, visits * ROUNDS))] * (designer != "search")


def _inducer(settings: EvolveSettings) -> AgentArg:
    if settings.inducer is None and not names_model(settings.agent):
        raise InputError(f"Your own agent learns by skills, which a model must write. Give {arg('inducer', 'MODEL')}.")
    return settings.inducer or settings.agent
