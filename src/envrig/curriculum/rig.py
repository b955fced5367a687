"""The rigger's loop: observe, diagnose, write, validate."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from envrig.core.args import arg
from envrig.core.episode import Episode
from envrig.core.errors import EpisodeError, InputError, RunStopped
from envrig.core.playthrough import describe
from envrig.core.threads import run_in_thread
from envrig.curriculum import calibrate, fewer_steps, paper_rule
from envrig.curriculum.findings import findings_of
from envrig.curriculum.library import Library
from envrig.curriculum.outcome import Attempt, Kind, Outcome
from envrig.curriculum.plan import Plan
from envrig.curriculum.reference import reference_of
from envrig.curriculum.trials import Trials
from envrig.curriculum.validate import Accepted, NeedsNone, validate
from envrig.design.brief import Aim, Brief, Draft, Neighbour, Refusal
from envrig.diagnosis import Finding
from envrig.harness.spec import Harness
from envrig.runtime.runner import all_of, harness_id

_FIRST_WAVE, _LARGEST_WAVE = 4, 32
_NEIGHBOURS = 24
_TO_JUDGE_BY = 3
_OBSERVE = {"curve": calibrate.observe, "paper": paper_rule.observe, "steps": fewer_steps.observe}
_FEW_WINS = "The agent wins too seldom for its wins to be shortened."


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
            except (InputError, RunStopped):
                raise
            except Exception as error:  # an environment may raise anything in a replay
                on_end(bare, describe(error))
                return None
            store.put_note("outcome", harness_id(bare), outcome.model_dump(mode="json"))
        on_end(bare, outcome)
        return outcome

    for wave in _waves(tasks):
        earlier += [outcome for outcome in await all_of(map(finish, wave)) if outcome]


async def rig_task(trials: Trials, earlier: Sequence[Outcome]) -> Outcome:
    plan = trials.plan
    baseline = await _OBSERVE["steps" if plan.objective == "steps" else plan.rule](trials)
    if baseline.clear:
        findings = findings_of(trials.episodes(trials.bare), {}, await trials.declared("secret_solution"))
        return _outcome(trials, "in_band", after=baseline.rate, findings=findings)
    work = _Work(trials, await _brief(trials, earlier), Library(earlier))
    if plan.objective == "steps" and not fewer_steps.is_wasteful(trials, len(work.brief.reference or ())):
        return work.ended("in_band") if work.brief.rate >= plan.band.low else work.ended("gave_up", reason=_FEW_WINS)
    async for draft in work.drafts():
        match await validate(draft, work.brief, trials, work.library):
            case Accepted(harness, rate):
                return work.ended("rigged", harness=harness, after=rate)
            case NeedsNone(rate):
                return work.ended("in_band", after=rate)
            case Refusal() as refusal:
                work.brief = work.brief.after(refusal)
    return work.ended("gave_up", reason=_reason(trials, work.brief))


@dataclass(slots=True)
class _Work:
    """A task on which drafts are being tried."""

    trials: Trials
    brief: Brief
    library: Library
    tried: list[Draft] = field(default_factory=list)

    async def drafts(self) -> AsyncIterator[Draft]:
        """What worked elsewhere, and then the designer's rounds, while rollouts are left to judge them by."""
        plan, envs = self.trials.plan, self.trials.plan.runner.envs
        reused = await run_in_thread(envs.inline, self.library.drafts, self.brief, envs)
        needed = paper_rule.ROLLOUTS if plan.rule == "paper" else _TO_JUDGE_BY
        for known in [*reused, *[None] * plan.rounds]:
            if self.trials.left < needed or (draft := known or await plan.designer.write(self.brief)) is None:
                return
            self.tried.append(draft)
            yield draft

    def ended(self, kind: Kind, **result: Any) -> Outcome:
        brief = self.brief
        refused = [*(refusal.faults for refusal in brief.refusals), ()]
        attempts = [
            Attempt(components=draft.components, weakness=draft.weakness, reused=not draft.calls, faults=faults)
            for draft, faults in zip(self.tried, refused, strict=False)
        ]
        learnt = {"aim": brief.aim, "findings": brief.findings, "reference": brief.reference, "attempts": attempts}
        calls = sum(draft.calls for draft in self.tried)
        return _outcome(self.trials, kind, designer_calls=calls, curves=self.library.curves, **learnt, **result)


async def _partner(trials: Trials) -> Outcome | None:
    """A task of another environment, measured just enough to be offered as a Chain's leg."""
    try:
        await trials.roll(trials.bare, paper_rule.ROLLOUTS)
    except EpisodeError:
        return None
    return _outcome(trials, "in_band")


async def _brief(trials: Trials, earlier: Sequence[Outcome]) -> Brief:
    plan, bare = trials.plan, trials.bare
    reference = await reference_of(trials)
    episodes = dict(trials.episodes(bare))
    rate = trials.rate(list(episodes.values())).rate
    aim = Aim.SHORTER if plan.objective == "steps" else Aim.HARDER if rate > plan.band.centre else Aim.EASIER
    secret = await trials.declared("secret_solution")
    findings = findings_of(episodes, {bare.task: reference} if reference else {}, secret)
    neighbours = [Neighbour(o.bare, o.goal, o.before.rate, o.findings) for o in earlier[-_NEIGHBOURS:]]
    brief = Brief(bare, aim, plan.band, rate, episodes, findings, _common(earlier), reference)
    return replace(brief, neighbours=tuple(neighbours), focus=plan.focus, secret=secret)


def _common(earlier: Sequence[Outcome]) -> tuple[Finding, ...]:
    """One finding for each weakness seen on other tasks, the most widespread first."""
    seen: dict[str, list[Finding]] = {}
    for outcome in earlier:
        for finding in outcome.findings:
            seen.setdefault(finding.weakness, []).append(finding)
    return tuple(findings[0] for findings in sorted(seen.values(), key=len, reverse=True))


def _outcome(trials: Trials, kind: Kind, **known: Any) -> Outcome:
    episodes = list(trials.episodes(trials.bare).values())
    before = trials.rate(episodes)
    return Outcome(bare=trials.bare, goal=episodes[0].goal, kind=kind, before=before, rollouts=trials.spent, **known)


def _reason(trials: Trials, brief: Brief) -> str:
    demonstrations = trials.plan.demonstrations.get(trials.bare.task, ())
    unwon = brief.reference is None and not any(e.won for e in brief.episodes.values())
    if unwon and len(trials.leads) == len(demonstrations):
        return _no_witness() + (_why_lost(trials.lost_demonstration) if trials.lost_demonstration else "")
    ended = (
        f"The rollouts ran out (see {arg('max_rollouts')})"
        if trials.left < _TO_JUDGE_BY
        else "The designer's rounds ended"
    )
    if not brief.refusals:
        return f"{ended}, and no draft was judged."
    return f"{ended}. The last draft: {brief.refusals[-1].faults[0].message}"


def _why_lost(demonstration: Episode) -> str:
    failed = [f'{step.action!s:.100} got "{step.shown.text:.200}"' for step in demonstration.steps if not step.worked]
    cause = f": {failed[0]}" if failed else ""
    return f" Its demonstration did not win{cause}. See that it was recorded with this {arg('task_seed')}."


def _waves(tasks: Sequence[Harness]) -> Iterator[Sequence[Harness]]:
    start = 0
    while start < len(tasks):
        size = min(max(start, _FIRST_WAVE), _LARGEST_WAVE)
        yield tasks[start : start + size]
        start += size


def _no_witness() -> str:
    return (
        f"The agent never won and no witness turned up. It would help to give a stronger {arg('prover')}, "
        f"{arg('demos')}, a solution() that is not secret, a higher {arg('max_rollouts')}, or a lower pass mark with "
        f"{arg('success_at')}."
    )
