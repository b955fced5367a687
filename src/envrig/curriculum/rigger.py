"""The rigger's work on one task: observe, diagnose, draft, validate."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from envrig.core.args import arg
from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.core.threads import run_in_thread
from envrig.curriculum.acceptance import Candidate, certified, tested_effect, with_more_rollouts
from envrig.curriculum.causes import diagnose_task
from envrig.curriculum.certifier import TaskCertifier
from envrig.curriculum.effect import doubt_about
from envrig.curriculum.outcome import Attempt, Contrast, Kind, Outcome
from envrig.curriculum.reference import find_reference
from envrig.curriculum.reuse import DraftCache
from envrig.curriculum.rollouts import AgentBroke, HarnessBroke
from envrig.curriculum.rules import Baseline, paper
from envrig.curriculum.rules.fewer_steps import is_wasteful
from envrig.curriculum.state import DraftState
from envrig.curriculum.task import Task
from envrig.curriculum.validate import NeedsNone, Provisional, validate
from envrig.design.brief import Aim, Brief, Draft, Miss, Neighbour, Refusal
from envrig.design.search import SearchDesigner
from envrig.diagnosis import Finding
from envrig.harness.spec import Effect, Harness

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
    if config.for_training and baseline.aim is Aim.HARDER:  # a harder one would take steps from tasks that it loses
        baseline = replace(baseline, aim=None)
    if baseline.aim or config.rule.settles:
        task.rollouts.resets += await task.toolbox.load(task.bare.harness)
    if baseline.aim is None:
        findings, _ = diagnose_task(task, task.rollouts.episodes(task.bare), None)
        return _outcome(task, baseline, "in_band", after=baseline.rate, findings=findings)
    certifier = TaskCertifier(task)
    certifier.harder = baseline.aim is Aim.HARDER
    work = _Drafting(
        certifier, baseline, await _brief(certifier, baseline, baseline.aim, others), DraftCache(others.outcomes)
    )
    if baseline.aim is Aim.SHORTER and not is_wasteful(task, len(work.brief.reference or ())):
        wins_enough = baseline.rate.rate >= config.band.low
        return work.ended("in_band") if wins_enough else work.ended("gave_up", reason=_FEW_WINS)
    async for draft in work.drafts(may_design):
        match await validate(draft, work.brief, certifier, work.cache):
            case Candidate() as candidate:
                if outcome := await work.consider(candidate):
                    return outcome
            case Provisional(harness, rate):
                return work.ended("rigged", harness=harness, after=rate)
            case NeedsNone(rate):
                return work.ended("in_band", after=rate)
            case Refusal() as refusal:
                work.refuse(refusal)
    return await work.settle()


async def measure_partner(task: Task) -> Outcome:
    """A task of another environment is measured just enough to be offered as a Chain's leg."""
    await task.rollouts.roll(task.bare, paper.ROLLOUTS)
    await task.toolbox.load(task.bare.harness)
    return _outcome(task, Baseline(task.rollouts.rate(task.bare), None), "in_band")


@dataclass(slots=True)
class _Drafting:
    """The drafts that are tried on a task."""

    certifier: TaskCertifier
    baseline: Baseline
    brief: Brief
    cache: DraftCache
    attempts: list[Attempt] = field(default_factory=list)
    tried: list[Draft] = field(default_factory=list)
    set_aside: dict[int, Candidate] = field(default_factory=dict)
    """By attempt: candidates that are outside the band, or whose effect is not yet shown."""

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
            task.rollouts.resets += draft.calls * (not isinstance(config.designer, SearchDesigner))  # a model's looks
            state.drafts[aim] = DraftState(draft=draft, blind=self.brief.reference is None)
            yield self._try(draft)

    def refuse(self, refusal: Refusal, place: int = -1) -> None:
        state, self.brief = self.certifier.task.state, self.brief.after(refusal)
        self.attempts[place] = self.attempts[place].model_copy(update={"faults": refusal.faults})
        state.drafts.pop(self.brief.aim, None)
        state.refusals.setdefault(self.brief.aim, []).append(Refusal(refusal.draft, refusal.faults))

    async def consider(self, candidate: Candidate) -> Outcome | None:
        """Accept the latest draft's candidate, or set it aside while other drafts are tried."""
        place, rate = len(self.attempts) - 1, candidate.rate.rate
        effect = tested_effect(candidate, self.brief.aim, self.cache.contrasts(self.tried[place], self.brief.aim))
        if not isinstance(effect, Miss) and (self.brief.aim is Aim.SHORTER or self.brief.band.holds(rate)):
            return await self._accept(place, candidate, effect)
        self.set_aside[place] = candidate
        outside = Miss("missed", f"It tests {candidate.target.name}, but gets no nearer to the band than {rate:.2f}.")
        episodes = tuple(self.certifier.task.rollouts.episodes(candidate.setting).values())
        self.refuse(Refusal(self.tried[place], (effect if isinstance(effect, Miss) else outside,), episodes))
        return None

    async def settle(self, everyone: Sequence[Outcome] | None = None) -> Outcome:
        """Accept the candidate nearest to the band that has a real effect, since that matters more than the band.

        If none has one yet, the task gets a second look when `everyone`, the outcomes of all other tasks, is known.
        """
        task, aim, centre = self.certifier.task, self.brief.aim, self.brief.band.centre
        for place, candidate in sorted(self.set_aside.items(), key=lambda item: abs(item[1].rate.rate - centre)):
            pooled = self.cache.contrasts(self.tried[place], aim, everyone)
            if everyone is None and isinstance(tested_effect(candidate, aim, pooled), Miss):
                with suppress(AgentBroke, HarnessBroke):
                    candidate = self.set_aside[place] = await with_more_rollouts(candidate)
            if not isinstance(effect := tested_effect(candidate, aim, pooled), Miss):
                del self.set_aside[place]
                if outcome := await self._accept(place, candidate, effect):
                    return outcome
        task.second_look = self.settle if self.set_aside and everyone is None else None
        return self.ended("gave_up", reason=_reason(self.certifier, self.brief))

    async def _accept(self, place: int, candidate: Candidate, effect: Effect | None) -> Outcome | None:
        if not isinstance(result := await certified(candidate, effect), Harness):
            self.refuse(Refusal(self.tried[place], result), place)
            return None
        self.attempts[place] = self.attempts[place].model_copy(update={"faults": ()})
        band, reason = self.brief.band, None
        if self.brief.aim is not Aim.SHORTER and not band.holds(candidate.rate.rate):
            reason = f"No setting that tests {candidate.target.name} is in the band {band}, and this is the nearest."
            task = self.certifier.task
            own = Contrast(control=task.rollouts.tally(task.bare), harnessed=task.rollouts.tally(candidate.setting))
            reason += doubt_about(self.brief.aim, own) if effect else ""
        return self.ended("rigged", harness=result, after=candidate.rate, reason=reason)

    def ended(self, kind: Kind, **result: Any) -> Outcome:
        brief = self.brief
        learnt = {"aim": brief.aim, "findings": brief.findings, "reference": brief.reference, "attempts": self.attempts}
        return _outcome(
            self.certifier.task,
            self.baseline,
            kind,
            curves=self.cache.curves,
            contrasts=self.cache.own_contrasts,
            **learnt,
            **result,
        )

    def _try(self, draft: Draft) -> Draft:
        self.attempts.append(Attempt(components=draft.components, weakness=draft.weakness, reused=not draft.calls))
        self.tried.append(draft)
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
        focus_weaknesses=task.config.focus_weaknesses,
        refusals=tuple(task.state.refusals.get(aim, ())),
        secret=task.traits.secret,
        max_steps=task.traits.max_steps,
        reply_tool=task.traits.reply_tool,
        judges_reads=task.profile().judges_reads,
        offers_choices=task.offers_choices,
        components=tuple(kind for kind in task.config.components if kind != "stage" or _may_stage(task)),
        learning=task.config.for_training or not task.config.rule.settles,
        calibrated=task.config.rule.settles,
        furthest=task.state.furthest,
    )
    return brief if aim in task.state.drafts else _with_diagnosis(task, brief)


def _with_diagnosis(task: Task, brief: Brief) -> Brief:
    """The brief with the baseline's episodes and their diagnosis, which only a new draft needs."""
    stored = {episode_id: task.config.runner.store.episode(episode_id) for episode_id in task.state.episodes}
    episodes = task.rollouts.episodes(task.bare) | {episode_id: one for episode_id, one in stored.items() if one}
    if episodes and task.config.diagnoses:
        task.state.findings, task.state.weak_step = diagnose_task(task, episodes, brief.reference)
    tools = task.toolbox.tools(brief.bare, episodes.values())
    return replace(brief, episodes=episodes, findings=task.state.findings, weak_step=task.state.weak_step, tools=tools)


def _may_stage(task: Task) -> bool:
    """Training plays a harness before it is certified where nothing can be replayed, so a Stage might not arrive."""
    return task.config.rule.settles or task.traits.deterministic


def _most_common(others: OtherTasks) -> tuple[Finding, ...]:
    """One finding for each weakness seen on other tasks, the cause of most losses first."""
    seen: dict[str, list[Finding]] = {}
    for findings in [other.findings for other in others.outcomes] or [other.findings for other in others.neighbours]:
        for finding in findings:
            seen.setdefault(finding.weakness, []).append(finding)
    for target in (other.harness.weakness for other in others.outcomes if other.harness and other.harness.weakness):
        # Some weaknesses cost wins only under a harness.
        seen.setdefault(target.name, []).append(Finding(target.name, target.summary, losses=1))
    ranked = sorted(seen.values(), key=lambda same: (-sum(finding.losses for finding in same), -len(same)))
    return tuple(max(same, key=lambda finding: finding.losses) for same in ranked)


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
