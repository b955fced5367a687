"""From a draft to an accepted harness, or to the reasons why not. No model has a say here."""

from dataclasses import dataclass

from envrig.certify import Fault
from envrig.core.threads import run_in_thread
from envrig.curriculum.attribute import target_of
from envrig.curriculum.certifier import TaskCertifier
from envrig.curriculum.grid import Calibration, DialGrid
from envrig.curriculum.reuse import DraftCache
from envrig.curriculum.rollouts import HarnessBroke, Setting
from envrig.curriculum.rules import Guidance
from envrig.curriculum.screen import screen
from envrig.design.brief import Aim, Brief, Draft, Miss, Refusal
from envrig.design.components import is_budget, kind_of
from envrig.harness.describe import describe
from envrig.harness.spec import Harness, Measured, Rate, Target


@dataclass(frozen=True, slots=True)
class Accepted:
    harness: Harness
    """With its witness and measurements."""
    rate: Rate | None


@dataclass(frozen=True, slots=True)
class NeedsNone:
    """With more rollouts, the bare task turned out to be in the band."""

    rate: Rate


async def validate(
    draft: Draft, brief: Brief, certifier: TaskCertifier, cache: DraftCache
) -> Accepted | NeedsNone | Refusal:
    config, harness = certifier.task.config, brief.harness(draft)
    if problem := _invalid(draft, brief):
        return Refusal(draft, (Fault("invalid", problem),))
    certifier.hints += [draft.witness] if draft.witness else []

    def target_at(grid: DialGrid, setting: Setting) -> Target | None:
        return target_of(brief, draft.weakness, grid.episodes_near(setting), config.focus_weaknesses)

    guidance = Guidance(brief, cache.prior, cache.note_curve, lambda *where: bool(target_at(*where)))
    try:
        grid = DialGrid(certifier, harness)
        if config.rule.settles and (
            unmet := await run_in_thread(config.envs.inline, screen, harness, brief, config.envs)
        ):
            return Refusal(draft, (unmet,))
        found = await config.rule.calibrate(grid, guidance)
    except HarnessBroke as broke:
        return Refusal(draft, (broke.fault,))
    if found.best is None:
        return Refusal(draft, (_untested(brief),) if found.untested else _why_not(grid, brief))
    if found.rate is None or not config.rule.settles:
        return _for_training(found.best, found, draft, brief)
    if found.best.is_bare:
        return NeedsNone(found.rate)
    if (target := _aimed_at(brief, draft) if brief.aim is Aim.SHORTER else target_at(found.grid, found.best)) is None:
        return Refusal(draft, (_untested(brief),))
    finished = await _documented(found.best, found.rate, target, found.grid)
    alone = await certifier.check_alone(finished)
    return Accepted(finished, found.rate) if alone.ok else Refusal(draft, alone.faults)


def _invalid(draft: Draft, brief: Brief) -> str | None:
    if draft.unreadable or not draft.components:
        return draft.unreadable or "The draft has no components."
    if all(map(is_budget, draft.components)):
        return "A step budget alone teaches nothing. Aim at a weakness."
    if unwanted := {kind_of(component) for component in draft.components} - set(brief.components):
        return f"The draft has a {min(unwanted)}, and this run allows only: {', '.join(brief.components)}."
    return None


def _for_training(setting: Setting, found: Calibration, draft: Draft, brief: Brief) -> Accepted:
    """A learning agent has no fixed rate to measure, so the harness says only what it was written against."""
    state = found.grid.task.state
    active, check = state.drafts[brief.aim], state.checks.get(setting.id)
    active.target = active.target or _aimed_at(brief, draft)
    proof = {"witness": check.witness, "certificate": check.certificate} if check else {}
    return Accepted(setting.harness.model_copy(update={**proof, "weakness": active.target}), found.rate)


def _untested(brief: Brief) -> Miss:
    wanted = f"the weakness asked for ({brief.focus})" if brief.focus else "a diagnosed weakness"
    return Miss("untested", f"Its episodes test {wanted} no more often than the baseline's did.")


def _why_not(grid: DialGrid, brief: Brief) -> tuple[Fault | Miss, ...]:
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


async def _documented(setting: Setting, after: Rate, target: Target, grid: DialGrid) -> Harness:
    task, config = grid.task, grid.task.config
    check = await grid.certifier.check(setting)
    measured = Measured(
        agent=config.agent,
        metric=config.metric,
        max_steps=config.envs.max_steps,
        before=task.rollouts.rate(task.bare),
        after=after,
        curve=grid.points() if setting.harness.components == grid.harness.components else (),
    )
    return setting.harness.model_copy(
        update={"witness": check.witness, "certificate": check.certificate, "weakness": target, "measured": measured}
    )
