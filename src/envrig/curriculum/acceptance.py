"""The conditions under which a calibrated setting becomes an accepted harness. No model has a say here."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from envrig.certify import Fault
from envrig.core.episode import Episode
from envrig.core.types import Action
from envrig.curriculum.causes import target_of
from envrig.curriculum.effect import effect_of
from envrig.curriculum.grid import DialGrid
from envrig.curriculum.outcome import Contrast
from envrig.curriculum.posterior import Tally
from envrig.curriculum.rollouts import Setting
from envrig.design.brief import Aim, Brief, Miss
from envrig.harness.dial import resolve
from envrig.harness.spec import Effect, Harness, Measured, Rate, Target

_FEWEST_ROLLOUTS = 5
_LEAST_CHANGE = 0.1
"""From the bare rate. A draft with an effect still has next to none at the far end of its dial."""


@dataclass(frozen=True, slots=True)
class Candidate:
    """A setting that is about a weakness. It still needs a real effect, and a certificate."""

    grid: DialGrid
    setting: Setting
    rate: Rate
    target: Target
    harnessed: Tally
    """The draft's rollouts at every setting, so that picking one cannot flatter its effect."""


def judge(grid: DialGrid, setting: Setting, rate: Rate, brief: Brief, harnessed: Tally) -> Candidate | Miss:
    """The setting must leave the weak step to the agent, and be lost to one weakness."""
    task = grid.task
    if harnessed.rollouts < _FEWEST_ROLLOUTS:
        return Miss("missed", f"{harnessed.rollouts:g} rollouts are too few to judge it by.")
    bare = task.rollouts.rate(task.bare).rate
    if (rate.rate - bare) * (1 if brief.aim is Aim.EASIER else -1) < _LEAST_CHANGE:
        return Miss("no_effect", f"Its rate of {rate.rate:.2f} is no clear change from the bare task's {bare:.2f}.")
    for episode in task.rollouts.episodes(setting).values():
        if miss := _plays_weak_step(_done_by_harness(episode), brief):
            return miss
    target = target_of(task, brief, setting.harness, grid.episodes_near(setting))
    return target if isinstance(target, Miss) else Candidate(grid, setting, rate, target, harnessed)


async def with_more_rollouts(candidate: Candidate) -> Candidate:
    """Spend what is left of the allowance, up to as many again, on a candidate whose effect is not yet shown."""
    task = candidate.grid.task
    if not (fresh := await task.rollouts.roll(candidate.setting, int(candidate.harnessed.rollouts))):
        return candidate
    more = Tally(sum(episode.reward(task.config.metric) for episode in fresh), len(fresh))
    return replace(candidate, rate=task.rollouts.rate(candidate.setting), harnessed=candidate.harnessed + more)


def tested_effect(candidate: Candidate, aim: Aim, pooled: Sequence[Contrast]) -> Effect | Miss | None:
    """None under a rule that does not test it."""
    task = candidate.grid.task
    own = Contrast(control=task.rollouts.tally(task.bare), harnessed=candidate.harnessed)
    return effect_of(aim, own, pooled) if task.config.rule.tests_effect else None


def stages_weak_step(harness: Harness, brief: Brief) -> Miss | None:
    """Known before any rollout, so that such a setting is never paid for."""
    return _plays_weak_step((a for part in resolve(harness) if part.stage for a in part.stage.actions), brief)


async def certified(candidate: Candidate, effect: Effect | None) -> Harness | tuple[Fault, ...]:
    """The harness with its witness and measurements, or the faults that the certifier found."""
    grid, setting = candidate.grid, candidate.setting
    task, config = grid.task, grid.task.config
    if not (check := await grid.certifier.check(setting)).ok:
        return check.faults
    measured = Measured(
        agent=config.agent,
        metric=config.metric,
        max_steps=config.envs.max_steps,
        before=task.rollouts.rate(task.bare),
        after=candidate.rate,
        curve=grid.points(),
        effect=effect,
    )
    proof = {"witness": check.witness, "certificate": check.certificate}
    harness = setting.harness.model_copy(update={**proof, "weakness": candidate.target, "measured": measured})
    faults = (await grid.certifier.check_alone(harness)).faults if task.traits.inline else ()
    return faults or harness


def _plays_weak_step(actions: Iterable[Action], brief: Brief) -> Miss | None:
    if brief.aim is not Aim.EASIER or brief.weak_step is None or not brief.reference:
        return None
    weak = brief.reference[brief.weak_step]
    if Counter(actions)[weak] <= brief.reference[: brief.weak_step].count(weak):
        return None
    named = "" if brief.secret else f', "{weak!s:.120}"'
    return Miss("plays_weak_step", f"It plays the very step that the agent fails{named}. Leave that to the agent.")


def _done_by_harness(episode: Episode) -> list[Action]:
    sent = [effect.action for step in episode.steps for effect in step.effects if effect.action != step.action]
    return [*(effect.action for effect in episode.staged), *sent]
