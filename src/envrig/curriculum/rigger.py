"""The rigger's work on one task: observe, diagnose, draft, validate."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from envrig.core.args import arg
from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.core.threads import run_in_thread
from envrig.core.types import Action
from envrig.curriculum.certifier import TaskCertifier
from envrig.curriculum.findings import findings_of
from envrig.curriculum.outcome import Attempt, Kind, Outcome
from envrig.curriculum.reference import find_reference
from envrig.curriculum.reuse import DraftCache
from envrig.curriculum.rules import Baseline, paper
from envrig.curriculum.rules.fewer_steps import is_wasteful
from envrig.curriculum.state import DraftState
from envrig.curriculum.task import Task
from envrig.curriculum.validate import Accepted, NeedsNone, validate
from envrig.design.brief import Aim, Brief, Draft, Neighbour, Refusal
from envrig.diagnosis import Finding

_FEW_WINS = "The agent wins too seldom for its wins to be shortened."


@dataclass(frozen=True, slots=True)
class OtherTasks:
    """What the rigger knows of the curriculum's other tasks."""

    neighbours: Sequence[Neighbour] = ()
    outcomes: Sequence[Outcome] = ()


async def rig_task(task: Task, others: OtherTasks, may_design: bool = True) -> Outcome:
    """Decide what the task should be played as. Without `may_design`, only a draft that it already has is used."""
    config = task.config
    baseline = await config.rule.observe(task)
    if baseline.aim is None:
        findings = _diagnose(task, task.rollouts.episodes(task.bare))
        return _outcome(task, baseline, "in_band", after=baseline.rate, findings=findings)
    certifier = TaskCertifier(task)
    work = _Drafting(certifier, await _brief(certifier, baseline, baseline.aim, others), DraftCache(others.outcomes))
    if baseline.aim is Aim.SHORTER and not is_wasteful(task, len(work.brief.reference or ())):
        wins_enough = baseline.rate.rate >= config.band.low
        return work.ended(baseline, "in_band") if wins_enough else work.ended(baseline, "gave_up", reason=_FEW_WINS)
    async for draft in work.drafts(may_design):
        match await validate(draft, work.brief, certifier, work.cache):
            case Accepted(harness, rate):
                return work.ended(baseline, "rigged", harness=harness, after=rate)
            case NeedsNone(rate):
                return work.ended(baseline, "in_band", after=rate)
            case Refusal() as refusal:
                work.refuse(refusal)
    return work.ended(baseline, "gave_up", reason=_reason(certifier, work.brief))


async def measure_partner(task: Task) -> Outcome:
    """A task of another environment is measured just enough to be offered as a Chain's leg."""
    await task.rollouts.roll(task.bare, paper.ROLLOUTS)
    return _outcome(task, Baseline(task.rollouts.rate(task.bare), None), "in_band")


@dataclass(slots=True)
class _Drafting:
    """The drafts that are tried on a task."""

    certifier: TaskCertifier
    brief: Brief
    cache: DraftCache
    attempts: list[Attempt] = field(default_factory=list)

    async def drafts(self, may_design: bool) -> AsyncIterator[Draft]:
        """The draft in use, what worked on other tasks, and then the designer's, while rollouts are left for them."""
        task, aim = self.certifier.task, self.brief.aim
        config, state = task.config, task.state
        if active := state.drafts.get(aim):
            yield self._try(active.draft)
            self.brief = _with_diagnosis(task, self.brief)
        if not may_design or config.designer is None:
            return
        reused = await run_in_thread(config.envs.inline, self.cache.drafts, self.brief, config.envs)
        rounds = config.rounds - len(self.brief.refusals)
        for known in [*reused, *[None] * rounds]:
            if task.rollouts.left < config.rule.least_rollouts:
                return
            if (draft := known or await config.designer.write(self.brief)) is None:
                # With nothing better on offer, a draft that only missed the band gets another try as the agent learns.
                state.refusals[aim] = [one for one in self.brief.refusals if one.faults[0].kind != "missed"]
                return
            if not isinstance(draft, Draft):
                raise InputError(f"The designer's write() returned {draft!r:.100}, not an envrig.Draft or None.")
            state.designer_calls += draft.calls
            state.drafts[aim] = DraftState(draft=draft, blind=self.brief.reference is None)
            yield self._try(draft)

    def refuse(self, refusal: Refusal) -> None:
        state, self.brief = self.certifier.task.state, self.brief.after(refusal)
        self.attempts[-1] = self.attempts[-1].model_copy(update={"faults": refusal.faults})
        state.drafts.pop(self.brief.aim, None)
        state.refusals.setdefault(self.brief.aim, []).append(Refusal(refusal.draft, refusal.faults))

    def ended(self, baseline: Baseline, kind: Kind, **result: Any) -> Outcome:
        brief = self.brief
        learnt = {"aim": brief.aim, "findings": brief.findings, "reference": brief.reference, "attempts": self.attempts}
        return _outcome(self.certifier.task, baseline, kind, curves=self.cache.curves, **learnt, **result)

    def _try(self, draft: Draft) -> Draft:
        self.attempts.append(Attempt(components=draft.components, weakness=draft.weakness, reused=not draft.calls))
        return draft


async def _brief(certifier: TaskCertifier, baseline: Baseline, aim: Aim, others: OtherTasks) -> Brief:
    task = certifier.task
    reference = await find_reference(certifier, aim)
    brief = Brief(
        bare=task.bare.harness,
        aim=aim,
        band=task.config.band,
        rate=baseline.rate.rate,
        episodes={},
        findings=task.state.findings,
        elsewhere=_most_common(others),
        reference=reference,
        neighbours=tuple(others.neighbours),
        focus=task.config.focus,
        refusals=tuple(task.state.refusals.get(aim, ())),
        secret=task.traits.secret,
        max_steps=task.traits.max_steps,
        offers_choices=task.offers_choices,
        components=tuple(kind for kind in task.config.components if kind != "stage" or _may_stage(task)),
        learning=not task.config.rule.settles,
    )
    return brief if aim in task.state.drafts else _with_diagnosis(task, brief)


def _with_diagnosis(task: Task, brief: Brief) -> Brief:
    """The brief with the baseline's episodes and their diagnosis, which only a new draft needs."""
    stored = {episode_id: task.config.runner.store.episode(episode_id) for episode_id in task.state.episodes}
    episodes = task.rollouts.episodes(task.bare) | {episode_id: one for episode_id, one in stored.items() if one}
    task.state.findings = _diagnose(task, episodes, brief.reference) or task.state.findings
    return replace(brief, episodes=episodes, findings=task.state.findings)


def _may_stage(task: Task) -> bool:
    """Training plays a harness before it is certified where nothing can be replayed, so a Stage might not arrive."""
    return task.config.rule.settles or task.traits.deterministic


def _diagnose(
    task: Task, episodes: dict[str, Episode], reference: Sequence[Action] | None = None
) -> tuple[Finding, ...]:
    references = {task.bare.harness.task: reference} if reference else {}
    return findings_of(episodes, references, task.traits.secret) if episodes else ()


def _most_common(others: OtherTasks) -> tuple[Finding, ...]:
    """One finding for each weakness seen on other tasks, the most widespread first."""
    seen: dict[str, list[Finding]] = {}
    for findings in [other.findings for other in others.outcomes] or [other.findings for other in others.neighbours]:
        for finding in findings:
            seen.setdefault(finding.weakness, []).append(finding)
    return tuple(findings[0] for findings in sorted(seen.values(), key=len, reverse=True))


def _outcome(task: Task, baseline: Baseline, kind: Kind, **known: Any) -> Outcome:
    """A search for a witness or along a dial may have added to the baseline since it was observed."""
    state, episodes = task.state, list(task.rollouts.episodes(task.bare).values())
    return Outcome(
        bare=task.bare.harness,
        goal=episodes[0].goal if episodes else state.goal,
        kind=kind,
        before=task.rollouts.rate(task.bare) if episodes else baseline.rate,
        rollouts=task.rollouts.spent + state.rollouts,
        designer_calls=state.designer_calls,
        **known,
    )


def _reason(certifier: TaskCertifier, brief: Brief) -> str:
    task = certifier.task
    demonstrations = task.config.demonstrations.get(brief.bare.task, ())
    unwon = brief.reference is None and not any(episode.won for episode in brief.episodes.values())
    if unwon and len(certifier.hints) == len(demonstrations):
        return (
            f"The agent never won and no witness turned up. It would help to give a stronger {arg('prover')}, "
            f"{arg('demos')}, a solution() that is not secret, a higher {arg('max_rollouts')}, or a lower pass mark "
            f"with {arg('success_at')}."
        ) + (_why_lost(certifier.lost_demonstration) if certifier.lost_demonstration else "")
    ran_out = task.rollouts.left < task.config.rule.least_rollouts
    ended = f"The rollouts ran out (see {arg('max_rollouts')})" if ran_out else "The designer's rounds ended"
    if not brief.refusals:
        return f"{ended}, and no draft was judged."
    return f"{ended}. The last draft: {brief.refusals[-1].faults[0].message}"


def _why_lost(demonstration: Episode) -> str:
    failed = [f'{step.action!s:.100} got "{step.shown.text:.200}"' for step in demonstration.steps if not step.worked]
    cause = f": {failed[0]}" if failed else ""
    return f" Its demonstration did not win{cause}. See that it was recorded with this {arg('task_seed')}."
