"""The rigger's loop: observe, diagnose, write, validate."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from envrig.core.errors import EpisodeError
from envrig.core.threads import call_aside
from envrig.harness.spec import Harness
from envrig.rigger import calibrate, fewer_steps, paper_rule
from envrig.rigger.brief import Aim, Brief, Draft, Neighbour, Refusal
from envrig.rigger.diagnosis import Finding, diagnose
from envrig.rigger.library import Library
from envrig.rigger.outcome import Attempt, Outcome
from envrig.rigger.plan import Plan
from envrig.rigger.reference import reference_of
from envrig.rigger.trials import Trials
from envrig.rigger.validate import Accepted, NeedsNone, validate
from envrig.rollout.runner import all_of, harness_id

_FIRST_WAVE, _LARGEST_WAVE = 4, 32
_NEIGHBOURS = 24
_NO_WITNESS = (
    "The agent never won and no witness turned up. It would help to give a stronger --prover, --demos, a solution() "
    "in the environment, a higher --max-rollouts, or a lower pass mark with --success-at."
)


async def rig_tasks(plan: Plan, tasks: Sequence[Harness], on_end: Callable[[Harness, Outcome | str], None]) -> None:
    """Rig bare tasks, and report each one's outcome or the error that left it unfinished.

    Tasks go in waves. Each learns from earlier waves only, so no result depends on what finishes first.
    """
    store = plan.runner.store
    earlier: list[Outcome] = []
    partners = await all_of(_partner(Trials(plan, bare)) for bare in plan.partners)

    async def finish(bare: Harness) -> Outcome | None:
        if known := store.note("outcome", harness_id(bare)):
            outcome = Outcome.model_validate(known)
        else:
            try:
                outcome = await rig_task(Trials(plan, bare), [*earlier, *filter(None, partners)])
            except EpisodeError as error:
                on_end(bare, str(error))
                return None
            store.put_note("outcome", harness_id(bare), outcome.model_dump(mode="json"))
        on_end(bare, outcome)
        return outcome

    for wave in _waves(tasks):
        earlier += [outcome for outcome in await all_of(map(finish, wave)) if outcome]


async def rig_task(trials: Trials, earlier: Sequence[Outcome]) -> Outcome:
    plan = trials.plan
    if plan.objective == "steps":
        await trials.roll(trials.bare, fewer_steps.baseline_rollouts(trials) - len(trials.episodes(trials.bare)))
    elif (baseline := await (paper_rule if plan.rule == "paper" else calibrate).observe(trials)).clear:
        return _outcome(trials, "in_band", after=baseline.rate, findings=diagnose(trials.episodes(trials.bare)))
    brief = await _brief(trials, earlier)
    known: dict[str, Any] = {"aim": brief.aim, "findings": brief.findings, "reference": brief.reference}
    if brief.aim is Aim.SHORTER and not fewer_steps.is_wasteful(trials, len(brief.reference or ())):
        if brief.rate >= plan.band.low:
            return _outcome(trials, "in_band", **known)
        return _outcome(trials, "gave_up", reason="The agent wins too seldom for its wins to be shortened.", **known)

    library, attempts, calls = Library(earlier), [], 0
    briefs = [brief]
    async for draft in _drafts(trials, library, briefs):
        result = await validate(draft, briefs[-1], trials, library)
        faults = result.faults if isinstance(result, Refusal) else ()
        attempts.append(
            Attempt(components=draft.components, weakness=draft.weakness, reused=not draft.calls, faults=faults)
        )
        calls += draft.calls
        known |= {"attempts": attempts, "designer_calls": calls, "curves": library.curves}
        match result:
            case Accepted(harness=harness):
                return _outcome(
                    trials, "rigged", harness=harness, after=harness.measured and harness.measured.after, **known
                )
            case NeedsNone(rate=rate):
                return _outcome(trials, "in_band", after=rate, **known)
            case Refusal():
                briefs.append(briefs[-1].after(result))
    return _outcome(trials, "gave_up", reason=_reason(trials, briefs[-1]), **known)


async def _partner(trials: Trials) -> Outcome | None:
    """A task of another environment, measured just enough to be offered as a Chain's leg."""
    try:
        await trials.roll(trials.bare, paper_rule.ROLLOUTS)
    except EpisodeError:
        return None
    return _outcome(trials, "in_band")


async def _drafts(trials: Trials, library: Library, briefs: list[Brief]) -> AsyncIterator[Draft]:
    """What worked elsewhere, and then the designer's rounds, for as long as rollouts are left to judge them by."""
    needed = paper_rule.ROLLOUTS if trials.plan.rule == "paper" else 1
    envs = trials.plan.runner.envs
    for draft in await call_aside(envs.inline, library.drafts, briefs[0], envs):
        if trials.left >= needed:
            yield draft
    for _ in range(trials.plan.rounds):
        if trials.left < needed or (written := await trials.plan.designer.write(briefs[-1])) is None:
            return
        yield written


async def _brief(trials: Trials, earlier: Sequence[Outcome]) -> Brief:
    plan, bare = trials.plan, trials.bare
    reference = await reference_of(trials)
    episodes = dict(trials.episodes(bare))
    rate = trials.rate(list(episodes.values())).rate
    aim = Aim.SHORTER if plan.objective == "steps" else Aim.HARDER if rate > plan.band.centre else Aim.EASIER
    findings = diagnose(episodes, {bare.task: reference} if reference else {})
    neighbours = [Neighbour(o.bare, o.goal, o.before.rate, o.findings) for o in earlier[-_NEIGHBOURS:]]
    brief = Brief(bare, aim, plan.band, rate, episodes, tuple(findings), _common(earlier), reference)
    return replace(brief, neighbours=tuple(neighbours), focus=plan.focus)


def _common(earlier: Sequence[Outcome]) -> tuple[Finding, ...]:
    """One finding for each weakness seen on other tasks, the most widespread first."""
    seen: dict[str, list[Finding]] = {}
    for outcome in earlier:
        for finding in outcome.findings:
            seen.setdefault(finding.weakness, []).append(finding)
    return tuple(findings[0] for findings in sorted(seen.values(), key=len, reverse=True))


def _outcome(trials: Trials, kind: Any, **known: Any) -> Outcome:
    episodes = list(trials.episodes(trials.bare).values())
    before = trials.rate(episodes)
    return Outcome(bare=trials.bare, goal=episodes[0].goal, kind=kind, before=before, rollouts=trials.spent, **known)


def _reason(trials: Trials, brief: Brief) -> str:
    if brief.reference is None and not trials.leads and not any(e.won for e in brief.episodes.values()):
        return _NO_WITNESS
    ended = "The rollouts ran out" if not trials.left else f"{len(brief.refusals)} drafts were refused"
    if not brief.refusals:
        return f"{ended} on the baseline." if not trials.left else "The designer had nothing to try."
    return f"{ended}. The last: {brief.refusals[-1].faults[0].message}"


def _waves(tasks: Sequence[Harness]) -> Iterator[Sequence[Harness]]:
    start = 0
    while start < len(tasks):
        size = min(max(start, _FIRST_WAVE), _LARGEST_WAVE)
        yield tasks[start : start + size]
        start += size
