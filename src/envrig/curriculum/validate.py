"""From a draft to a candidate harness, or to the reasons why not."""

from dataclasses import dataclass
from functools import partial

from envrig.certify import Fault
from envrig.core.threads import run_in_thread
from envrig.curriculum.acceptance import Candidate, judge, stages_weak_step
from envrig.curriculum.causes import target_of
from envrig.curriculum.certifier import TaskCertifier
from envrig.curriculum.grid import Calibration, DialGrid
from envrig.curriculum.outcome import Contrast
from envrig.curriculum.posterior import Tally
from envrig.curriculum.reuse import DraftCache
from envrig.curriculum.rollouts import AgentBroke, HarnessBroke, Setting
from envrig.curriculum.rules import Guidance
from envrig.curriculum.screen import screen
from envrig.design.brief import Aim, Brief, Draft, Miss, Refusal
from envrig.design.components import is_budget, kind_of
from envrig.harness.describe import describe
from envrig.harness.spec import Component, Harness, Rate, Target, as_tied

_LOSSES_TO_ASK = 5  # before a draft is abandoned because of what its losses are put down to
_EPISODES_SHOWN = 6
_NO_FINDING = "The diagnosis found no waste that it could be about."


@dataclass(frozen=True, slots=True)
class Provisional:
    """The setting that a learning agent should play next."""

    harness: Harness
    rate: Rate | None


@dataclass(frozen=True, slots=True)
class NeedsNone:
    """With more rollouts, the bare task turned out to be in the band."""

    rate: Rate


async def validate(
    draft: Draft, brief: Brief, certifier: TaskCertifier, cache: DraftCache
) -> Candidate | Provisional | NeedsNone | Refusal:
    """A candidate may be outside the band, if that is as near as the draft comes."""
    task, config, harness = certifier.task, certifier.task.config, brief.harness(draft)
    if problem := _invalid(draft, brief):
        return Refusal(draft, (Fault("invalid", problem),))
    certifier.hints += [draft.witness] if draft.witness else []
    grid = DialGrid(certifier, harness)
    guidance = Guidance(brief, cache.prior, cache.note_curve, partial(_off_target, brief))
    if not config.rule.settles:
        found = await config.rule.calibrate(grid, guidance)
        return _provisional(found.best, found, draft, brief) if found.best else Refusal(draft, _why_not(found, brief))
    if faults := await _before_rollouts(grid, brief):
        return Refusal(draft, faults)
    try:
        found, harnessed = await _calibrate(grid, guidance, draft, cache)
    except HarnessBroke as broke:
        return Refusal(draft, (broke.fault,))
    setting, rate = (found.best, found.rate) if found.best else (found.nearest, found.nearest_rate)
    result: Candidate | Miss | None = found.miss
    if setting and rate and setting.is_bare:
        return NeedsNone(rate)
    if setting and rate and brief.aim is Aim.SHORTER:
        target = _aimed_at(brief, draft)
        result = Candidate(found.grid, setting, rate, target, harnessed) if target else Miss("untested", _NO_FINDING)
    elif setting and rate:
        result = judge(found.grid, setting, rate, brief, harnessed)
    if brief.aim is not Aim.SHORTER and config.band.holds((bare := task.rollouts.rate(task.bare)).rate):
        return NeedsNone(bare)
    if isinstance(result, Candidate):
        return result
    faults = (result,) if result and (found.best or found.miss) else _why_not(found, brief)
    played = [e for index in grid.own for e in task.rollouts.episodes(grid.settings[index]).values()]
    return Refusal(draft, faults, tuple(played[-_EPISODES_SHOWN:]))


async def _before_rollouts(grid: DialGrid, brief: Brief) -> tuple[Fault | Miss, ...]:
    """Close the settings that play the weak step, and see that the draft would change a recorded episode."""
    misses = {index: stages_weak_step(grid.settings[index].harness, brief) for index in grid.own}
    grid.open = [index for index in grid.open if not misses.get(index)]
    if misses and all(misses.values()):
        return tuple(filter(None, misses.values()))[:1]
    envs = grid.task.config.envs
    # Where resets cost, the rollouts themselves have to show that a draft does nothing.
    unmet = await run_in_thread(envs.inline, screen, grid.harness, brief, envs) if grid.task.traits.inline else None
    return (unmet,) if unmet else ()


async def _calibrate(grid: DialGrid, guidance: Guidance, draft: Draft, cache: DraftCache) -> tuple[Calibration, Tally]:
    """Calibrate, and then play the controls that the test of the draft's effect needs."""
    task, aim = grid.task, guidance.brief.aim
    rollouts, rule = task.rollouts, task.config.rule
    if rule.tests_effect:
        rollouts.reserve_controls(task.bare)
    try:
        found = await rule.calibrate(grid, guidance)
    except AgentBroke as broke:
        # An outage would break the bare task too, and then raises here.
        await rollouts.play_controls(task.bare, at_least=1)
        raise HarnessBroke(f"The agent fails under this draft, and not without it. {broke}") from None
    played = {setting.id: setting for one in (grid, found.grid) for setting in one.settings if not setting.is_bare}
    harnessed = sum(map(rollouts.tally, played.values()), Tally())
    if rule.tests_effect and harnessed.rollouts and (control := await rollouts.play_controls(task.bare)).rollouts:
        cache.note_contrast(draft, aim, Contrast(control=control, harnessed=harnessed))
    return found, harnessed


def _off_target(brief: Brief, grid: DialGrid, setting: Setting) -> Miss | None:
    episodes = grid.episodes_near(setting)
    if sum(not episode.won for episode in episodes.values()) < _LOSSES_TO_ASK:
        return None
    target = target_of(grid.task, brief, setting.harness, episodes)
    return target if isinstance(target, Miss) else None


def _invalid(draft: Draft, brief: Brief) -> str | None:
    if draft.unreadable or not draft.components:
        return draft.unreadable or "The draft has no components."
    if all(map(is_budget, draft.components)):
        return "A step budget alone teaches nothing. Aim at a weakness."
    if unwanted := {kind_of(component) for component in draft.components} - set(brief.components):
        return f"The draft has a {min(unwanted)}, and this run allows only: {', '.join(brief.components)}."
    if brief.aim is Aim.EASIER and not brief.learning and any(_cuts_steps(part, brief) for part in draft.components):
        return "A smaller step budget takes back the help that the rest of the draft gives. Leave it out."
    return None


def _cuts_steps(component: Component, brief: Brief) -> bool:
    if not component.contract or not is_budget(component) or brief.max_steps is None:
        return False
    steps = component.contract.params.get("steps")
    fewest = min(tied.easy, tied.hard) if (tied := as_tied(steps)) else steps
    return isinstance(fewest, int | float) and fewest < brief.max_steps


def _provisional(setting: Setting, found: Calibration, draft: Draft, brief: Brief) -> Provisional:
    """A learning agent has no fixed rate to measure, so the harness says only what it was written against."""
    state = found.grid.task.state
    active, check = state.drafts[brief.aim], state.checks.get(setting.id)
    active.target = active.target or (_aimed_at(brief, draft) if draft.weakness else None)
    proof = {"witness": check.witness, "certificate": check.certificate} if check else {}
    return Provisional(setting.harness.model_copy(update={**proof, "weakness": active.target}), found.rate)


def _why_not(found: Calibration, brief: Brief) -> tuple[Fault | Miss, ...]:
    grid = found.grid
    curve = grid.points()
    if not curve or (grid.faults and not grid.open):
        return tuple(grid.faults) or (Fault("inert", "No setting of the dial changes anything."),)
    seen = "; ".join(f"{wins:g} of {rollouts} at dial {dial:g}" for dial, wins, rollouts in curve)
    tried = describe(grid.harness.model_copy(update={"dial": curve[0][0]}))
    missed = "made wins clearly shorter and no rarer" if brief.aim is Aim.SHORTER else f"is in the band {brief.band}"
    return (Miss("missed", f"No setting {missed} ({tried}). The agent won {seen}."), *grid.faults)


def _aimed_at(brief: Brief, draft: Draft) -> Target | None:
    """The diagnosed weakness that the designer named, or else the worst one."""
    findings = sorted((*brief.findings, *brief.elsewhere), key=lambda finding: finding.weakness != draft.weakness)
    return Target(name=findings[0].weakness, summary=findings[0].summary) if findings else None
