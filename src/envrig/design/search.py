"""The designer that uses no model: Stages from solutions and exploration, and kit contracts chosen by diagnosis."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from envrig.core.threads import run_in_thread
from envrig.design.brief import Aim, Brief, Draft
from envrig.design.components import head_start, kind_of, kit
from envrig.design.explore import setback
from envrig.design.free_form import free_form_drafts
from envrig.design.training import training_drafts
from envrig.diagnosis import Finding, focus_on
from envrig.harness.spec import ChainSpec, Component, Leg, Tied
from envrig.runtime.pool import EnvPool

Move: TypeAlias = Callable[[Brief, Finding | None, EnvPool], Component | None]

_RISING = Tied(easy=0, hard=1)
_FALLING = Tied(easy=1, hard=0)
_CHAIN_LEGS = 3


def _carry(brief: Brief, finding: Finding | None, envs: EnvPool) -> Component | None:
    return head_start(brief.reference)


def _narrow(brief: Brief, finding: Finding | None, envs: EnvPool) -> Component | None:
    if not brief.reference or not brief.offers_choices:
        return None
    return kit("thin_choices", share=Tied(easy=0.98, hard=0), keep=[str(action) for action in brief.reference])


def _hide_repeats(brief: Brief, finding: Finding | None, envs: EnvPool) -> Component | None:
    return kit("refuse_repeats", allowed=2, hide=brief.offers_choices, share=_FALLING)


def _remind(brief: Brief, finding: Finding | None, envs: EnvPool) -> Component | None:
    advice = _ADVICE.get(finding.weakness) if finding else None
    return kit("hint", text=advice, share=_FALLING) if advice else None


def _guard(brief: Brief, finding: Finding | None, envs: EnvPool) -> Component | None:
    if not finding or not finding.action or not finding.first:
        return None
    if brief.aim is Aim.EASIER and brief.offers_choices and not any(e.won for e in brief.episodes.values()):
        return None  # a guard only sends the agent back, to a step that it has never been seen to find
    share = _RISING if brief.aim is Aim.HARDER else _FALLING
    return kit("require_before", action=finding.action, first=finding.first, share=share)


def _flaky(brief: Brief, finding: Finding | None, envs: EnvPool) -> Component | None:
    return kit("fail_first_try", share=_RISING)


def _no_repeats(brief: Brief, finding: Finding | None, envs: EnvPool) -> Component | None:
    return kit("refuse_repeats", share=_RISING)


def _withhold(brief: Brief, finding: Finding | None, envs: EnvPool) -> Component | None:
    return kit("withhold_choices", share=_RISING) if brief.offers_choices else None


def _set_back(brief: Brief, finding: Finding | None, envs: EnvPool) -> Component | None:
    return setback(brief, envs)


def _chain(brief: Brief, finding: Finding | None, envs: EnvPool) -> Component | None:
    """Join tasks that the agent mostly wins, so that the rate falls gently: other environments' first, if given."""

    def shows(findings: Sequence[Finding]) -> bool:
        return any(finding is None or other.weakness == finding.weakness for other in findings)

    able = [neighbour for neighbour in brief.neighbours if neighbour.rate >= brief.band.centre]
    able.sort(
        key=lambda neighbour: (neighbour.bare.env == brief.bare.env, not shows(neighbour.findings), -neighbour.rate)
    )
    legs = tuple(
        Leg(task=n.bare.task, seed=n.bare.seed)
        if n.bare.env == brief.bare.env
        else Leg(task=n.bare.task, seed=n.bare.seed, env=n.bare.env, options=n.bare.options or None)
        for n in able[:_CHAIN_LEGS]
    )
    return Component(chain=ChainSpec(then=legs, legs=Tied(easy=0, hard=len(legs)))) if legs else None


_ADVICE = {
    "loops": "Repeating an action that changed nothing will not help. Try something else.",
    "no_retry": "A call that fails may work if you try it again.",
    "skipped_prerequisite": "Check what has to be true before you act.",
    "unchecked_finish": "Check your work before you finish.",
    "stops_early": "Before you finish, make sure that every request has been dealt with.",
    "missing_action": "Before you finish, make sure that every request has been dealt with.",
}

# For each aim: the moves that suit each weakness, and then those worth trying whatever the diagnosis.
_MOVES: dict[Aim, tuple[dict[str, list[Move]], list[tuple[str, Move]]]] = {
    Aim.EASIER: (
        {
            "parting_point": [_carry],
            "wandering": [_carry, _narrow],
            "out_of_steps": [_carry],
            "loops": [_carry, _hide_repeats, _remind],
            "refused_actions": [_carry],
            "no_retry": [_carry, _remind],
            "skipped_prerequisite": [_guard, _carry, _remind],
            "unchecked_finish": [_guard, _remind],
            "stops_early": [_carry, _remind],
            "missing_action": [_carry, _remind],
            "wrong_arguments": [_carry],
        },
        [("parting_point", _carry), ("wandering", _narrow)],
    ),
    Aim.HARDER: (
        {
            "wandering": [_set_back, _chain],
            "out_of_steps": [_chain],
            "parting_point": [_chain],
            "loops": [_no_repeats],
            "refused_actions": [_withhold],
            "no_retry": [_flaky],
            "skipped_prerequisite": [_guard],
            "unchecked_finish": [_guard],
            "stops_early": [_chain],
            "missing_action": [_chain],
            "wrong_arguments": [_chain],
        },
        [("no_retry", _flaky), ("wandering", _set_back), ("out_of_steps", _chain), ("refused_actions", _withhold)],
    ),
    Aim.SHORTER: (
        {"loops": [_hide_repeats, _remind], "wandering": [_hide_repeats, _narrow]},
        [("wandering", _narrow)],
    ),
}


class SearchDesigner:
    def __init__(self, envs: EnvPool) -> None:
        self._envs = envs

    async def write(self, brief: Brief) -> Draft | None:
        return await run_in_thread(self._envs.inline, self._first_untried, brief)

    def _first_untried(self, brief: Brief) -> Draft | None:
        tried = [refusal.draft.components for refusal in brief.refusals]
        if brief.learning:
            untried = (draft for draft in training_drafts(brief) if draft.components not in tried)
            if (draft := next(untried, None)) or brief.offers_choices or not brief.episodes:
                return draft
        probes = self._probes(brief)
        witnesses = {repr(probe.components): probe.witness for probe in probes}
        for weakness, move, finding in _candidates(brief, probes):
            if (
                (component := move(brief, finding, self._envs))
                and (component,) not in tried
                and kind_of(component) in brief.components
            ):
                return Draft((component,), weakness, witnesses.get(repr((component,)), ()))
        return None

    def _probes(self, brief: Brief) -> list[Draft]:
        if brief.offers_choices:
            return []
        with self._envs.lease() as acquire:
            env = acquire(brief.bare.env, brief.bare.options)
            env.reset(brief.bare.task, brief.bare.seed)  # tools may depend on the task
            return free_form_drafts(brief, env.tools, env.reply_tool)


def _ready(draft: Draft) -> Move:
    return lambda brief, finding, envs: draft.components[0]


def _candidates(brief: Brief, probes: Sequence[Draft]) -> Iterator[tuple[str, Move, Finding | None]]:
    by_weakness, anyway = _MOVES[brief.aim]
    own = [(f.weakness, move, f) for f in brief.findings for move in by_weakness.get(f.weakness, ())]
    others = [(f.weakness, move, f) for f in brief.elsewhere for move in by_weakness.get(f.weakness, ())]
    candidates: list[tuple[str, Move, Finding | None]] = [*own, *others, *((w, move, None) for w, move in anyway)]
    if probes:
        # What a finding pins to an action goes first. Within a weakness, a probe fits the tools better than a move.
        pinned = list(dict.fromkeys(f.weakness for f in (*brief.findings, *brief.elsewhere) if f.action and f.losses))
        candidates = [*((probe.weakness, _ready(probe), None) for probe in probes), *candidates]
        candidates.sort(key=lambda c: pinned.index(c[0]) if c[0] in pinned else len(pinned))
    if focus := focus_on(brief.focus or ""):
        named = [(w, move, None) for w in focus for move in by_weakness.get(w, ())]
        candidates = sorted((c for c in (*candidates, *named) if c[0] in focus), key=lambda c: focus.index(c[0]))
    yield from candidates
