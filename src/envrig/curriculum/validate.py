"""From a draft to an accepted harness, or to the reasons why not. No model has a say here."""

from dataclasses import dataclass

from envrig.certify import Fault
from envrig.core.threads import run_in_thread
from envrig.curriculum import calibrate, paper_rule
from envrig.curriculum.attribute import target_of
from envrig.curriculum.fewer_steps import shorten
from envrig.curriculum.ladder import Ladder, Reading
from envrig.curriculum.library import Library
from envrig.curriculum.screen import screen
from envrig.curriculum.trials import HarnessBroke, Trials
from envrig.curriculum.trim import trims
from envrig.design.brief import Aim, Brief, Draft, Miss, Refusal
from envrig.design.components import is_budget
from envrig.harness.describe import describe
from envrig.harness.spec import Harness, Measured, Rate, Target

_WORTH_KEEPING = 0.5  # with rollouts left, a setting less likely than this to be in the band is not settled for


@dataclass(frozen=True, slots=True)
class Accepted:
    harness: Harness
    """With its witness and measurements."""
    rate: Rate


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

    def target_at(rung: Harness) -> Target | None:
        return target_of(brief, draft.weakness, trials.around(rung), trials.plan.focus_weaknesses)

    try:
        ladder = Ladder(trials, harness)
        if unmet := await run_in_thread(envs.inline, screen, harness, brief, envs):
            return Refusal(draft, (unmet,))
        reading, ladder = await _measure(ladder, brief, library, lambda rung: bool(target_at(rung)))
    except HarnessBroke as broke:
        return Refusal(draft, (broke.fault,))
    if reading.best is None or reading.rate is None:
        return Refusal(draft, (_untested(brief),) if reading.untested else _why_not(ladder, brief))
    if reading.best is trials.bare:
        return NeedsNone(reading.rate)
    if (target := _waste(brief, draft) if brief.aim is Aim.SHORTER else target_at(reading.best)) is None:
        return Refusal(draft, (_untested(brief),))
    finished = await _documented(reading.best, reading.rate, target, ladder)
    alone = await trials.check_alone(finished)
    return Accepted(finished, reading.rate) if alone.ok else Refusal(draft, alone.faults)


async def _measure(
    ladder: Ladder, brief: Brief, library: Library, teaches: calibrate.Teaches
) -> tuple[Reading, Ladder]:
    """Climb the draft's ladder and then, while the answer is not clear, its trims."""
    if brief.aim is Aim.SHORTER:
        return await shorten(ladder), ladder
    trials = ladder.trials

    async def climb(rungs: Ladder) -> tuple[Reading, Ladder]:
        if trials.plan.rule == "paper":
            return await paper_rule.climb(rungs), rungs
        reading = await calibrate.climb(rungs, library.borrowed(rungs), teaches)
        library.note_curve(rungs)
        return reading, rungs

    readings = [await climb(ladder)]
    for finer in trims(trials, readings[0][0], brief.reference):
        if readings[-1][0].clear or not trials.left:
            break
        readings.append(await climb(finer))
    reading, climbed = max(readings, key=lambda pair: (pair[0].clear, pair[0].chance))
    settled = reading.clear or reading.chance >= _WORTH_KEEPING or not trials.left
    if settled and reading.best:
        return reading, climbed
    return Reading(untested=any(reading.untested for reading, _ in readings)), ladder


def _untested(brief: Brief) -> Miss:
    wanted = f"the weakness asked for ({brief.focus})" if brief.focus else "a diagnosed weakness"
    return Miss("untested", f"Its episodes test {wanted} no more often than the baseline's did.")


def _why_not(ladder: Ladder, brief: Brief) -> tuple[Fault | Miss, ...]:
    curve = ladder.points()
    if not curve or (ladder.faults and not ladder.open):
        return tuple(ladder.faults) or (Fault("inert", "No setting of the dial changes anything."),)
    seen = "; ".join(f"{wins:g} of {rollouts} at dial {dial:g}" for dial, wins, rollouts in curve)
    tried = describe(ladder.harness.model_copy(update={"dial": curve[0][0]}))
    missed = "made wins clearly shorter and no rarer" if brief.aim is Aim.SHORTER else f"is in the band {brief.band}"
    return (Miss("missed", f"No setting {missed} ({tried}). The agent won {seen}."), *ladder.faults)


def _waste(brief: Brief, draft: Draft) -> Target | None:
    findings = sorted((*brief.findings, *brief.elsewhere), key=lambda finding: finding.weakness != draft.weakness)
    return Target(name=findings[0].weakness, summary=findings[0].summary) if findings else None


async def _documented(harness: Harness, after: Rate, target: Target, ladder: Ladder) -> Harness:
    trials, plan = ladder.trials, ladder.trials.plan
    check = await trials.check(harness)
    before = trials.rate_of(trials.bare)
    curve = ladder.points() if harness.components is ladder.harness.components else ()
    who = {"agent": plan.player.name, "metric": plan.metric, "max_steps": plan.runner.envs.max_steps}
    measured = Measured.model_validate({**who, "before": before, "after": after, "curve": curve})
    return harness.model_copy(
        update={"witness": check.witness, "certificate": check.certificate, "weakness": target, "measured": measured}
    )
