"""From a draft to an accepted harness, or to the reasons why not. No model has a say here."""

from collections.abc import Sequence
from dataclasses import dataclass

from envrig.core.threads import call_aside
from envrig.harness.describe import describe
from envrig.harness.spec import Harness, Measured, Rate, Target
from envrig.rigger import calibrate, paper_rule
from envrig.rigger.attribute import target_of
from envrig.rigger.brief import Aim, Brief, Draft, Miss, Refusal
from envrig.rigger.certify import Fault
from envrig.rigger.fewer_steps import shorten
from envrig.rigger.ladder import Ladder, Reading
from envrig.rigger.library import Library
from envrig.rigger.parts import is_budget
from envrig.rigger.screen import screen
from envrig.rigger.trials import HarnessBroke, Trials
from envrig.rigger.trim import trims

_WORTH_KEEPING = 0.5  # with rollouts left, a setting less likely than this to be in the band is not settled for


@dataclass(frozen=True, slots=True)
class Accepted:
    draft: Draft
    harness: Harness
    """With its witness and measurements."""


@dataclass(frozen=True, slots=True)
class NeedsNone:
    """On a closer look, the bare task is in the band."""

    rate: Rate


async def validate(draft: Draft, brief: Brief, trials: Trials, library: Library) -> Accepted | NeedsNone | Refusal:
    envs, harness = trials.plan.runner.envs, brief.harness(draft)
    if draft.unreadable or not draft.components:
        return Refusal(draft, (Fault("invalid", draft.unreadable or "The draft has no components."),))
    if all(map(is_budget, draft.components)):
        return Refusal(draft, (Fault("invalid", "A step budget alone teaches nothing. Aim at a weakness."),))
    trials.leads += [draft.witness] if draft.witness else []
    try:
        ladder = Ladder(trials, harness)
        if unmet := await call_aside(envs.inline, screen, harness, brief, envs):
            return Refusal(draft, (unmet,))
        reading, ladder = await _measure(ladder, brief, library)
    except HarnessBroke as broke:
        return Refusal(draft, (broke.fault,))
    if reading.best is None or reading.rate is None:
        return Refusal(draft, _why_not(ladder, brief))
    if reading.best is trials.bare:
        return NeedsNone(reading.rate)
    if brief.aim is Aim.SHORTER:
        target = _waste(brief, draft)
    else:
        target = target_of(brief, draft.weakness, trials.episodes(reading.best), trials.plan.focus_weaknesses)
    if target is None:
        wanted = f"the weakness asked for ({brief.focus})" if brief.focus else "any diagnosed weakness"
        message = f"It reached the band, but its episodes test {wanted} no more often than the baseline's did."
        return Refusal(draft, (Miss("untested", message),))
    return Accepted(draft, await _documented(reading.best, reading.rate, target, ladder))


async def _measure(ladder: Ladder, brief: Brief, library: Library) -> tuple[Reading, Ladder]:
    """Climb the draft's ladder and then, while the answer is not clear, its trims."""
    if brief.aim is Aim.SHORTER:
        return await shorten(ladder), ladder
    trials = ladder.trials
    climb = paper_rule.climb if trials.plan.rule == "paper" else calibrate.climb
    readings = [(await climb(ladder, library.borrowed(ladder)), ladder)]
    for finer in trims(trials, readings[0][0], [str(action) for lead in trials.leads for action in lead]):
        if readings[-1][0].clear or not trials.left:
            break
        readings.append((await climb(finer, library.borrowed(finer)), finer))
    for _, climbed in readings:
        library.note_curve(climbed)
    reading, climbed = max(readings, key=lambda pair: (pair[0].clear, pair[0].chance))
    settled = reading.clear or reading.chance >= _WORTH_KEEPING or not trials.left
    return (reading, climbed) if settled and reading.best else (Reading(), ladder)


def _why_not(ladder: Ladder, brief: Brief) -> tuple[Fault | Miss, ...]:
    curve = _curve(ladder)
    if not curve:
        return tuple(ladder.faults) or (Fault("inert", "No setting of the dial changes anything."),)
    seen = "; ".join(f"{wins:g} of {rollouts} at dial {dial:g}" for dial, wins, rollouts in curve)
    missed = "made wins clearly shorter and no rarer" if brief.aim is Aim.SHORTER else f"is in the band {brief.band}"
    return (Miss("missed", f"No setting {missed} ({describe(ladder.harness)}). The agent won {seen}."), *ladder.faults)


def _curve(ladder: Ladder) -> Sequence[tuple[float, float, int]]:
    own = [rung for rung in ladder.rungs if rung.components is ladder.harness.components]
    tallies = [(rung.dial, ladder.trials.tally(rung)) for rung in own]
    return [(dial, round(tally.wins, 3), int(tally.rollouts)) for dial, tally in tallies if tally.rollouts]


def _waste(brief: Brief, draft: Draft) -> Target | None:
    findings = sorted((*brief.findings, *brief.elsewhere), key=lambda finding: finding.weakness != draft.weakness)
    return Target(name=findings[0].weakness, summary=findings[0].summary) if findings else None


async def _documented(harness: Harness, after: Rate, target: Target, ladder: Ladder) -> Harness:
    trials, plan = ladder.trials, ladder.trials.plan
    check = await trials.check(harness)
    before = trials.rate(list(trials.episodes(trials.bare).values()))
    curve = tuple(_curve(ladder)) if harness.components is ladder.harness.components else ()
    who = {"agent": plan.player.name, "metric": plan.metric, "max_steps": plan.runner.envs.max_steps}
    measured = Measured.model_validate({**who, "before": before, "after": after, "curve": curve})
    return harness.model_copy(
        update={"witness": check.witness, "certificate": check.certificate, "weakness": target, "measured": measured}
    )
