"""The designer that uses no model: for each diagnosed weakness, it tries the drafts that suit it in turn."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeAlias

from envrig.core.threads import run_in_thread
from envrig.design import moves
from envrig.design.brief import Aim, Brief, Draft
from envrig.design.components import kind_of, kit
from envrig.design.explore import setback
from envrig.design.free_form import free_form_drafts
from envrig.design.training import last_resort, training_drafts
from envrig.diagnosis import Finding
from envrig.harness.spec import Component
from envrig.runtime.pool import EnvPool

Move: TypeAlias = Callable[[Brief, Finding | None, str], Sequence[Component | None]]
"""Builds a draft's components from the brief, a finding and its weakness. A None among them means that it cannot."""

_MOVES: dict[str, Move] = {
    "lead in": lambda b, f, w: [moves.lead_in(b)],
    "thin": lambda b, f, w: [moves.thinning(b)],
    "guard and thin": lambda b, f, w: [moves.prerequisite(b, f, None), moves.thinning(b)],
    # A guard only sends the agent back. Among many choices, an agent that never wins would not find the step.
    "guard": lambda b, f, w: [moves.prerequisite(b, f, moves.FALLING) if b.rate or not b.offers_choices else None],
    "remind": lambda b, f, w: [moves.reminder(b, f, w)],
    "hide repeats": lambda b, f, w: [kit("refuse_repeats", allowed=2, hide=b.offers_choices, share=moves.FALLING)],
    "right arguments": lambda b, f, w: [moves.right_calls(b, f, writes=False)],
    "no other writes": lambda b, f, w: [moves.right_calls(b, f, writes=True)],
    "all done": lambda b, f, w: [None if b.offers_choices else moves.all_done(b, f)],
    "demand": lambda b, f, w: [moves.prerequisite(b, f, moves.RISING)],
    "flaky": lambda b, f, w: [kit("fail_first_try", share=moves.RISING) if b.offers_choices else None],
    "no repeats": lambda b, f, w: [kit("refuse_repeats", share=moves.RISING)],
    "withhold": lambda b, f, w: [kit("withhold_choices", share=moves.RISING) if b.offers_choices else None],
    "chain": lambda b, f, w: [moves.chain(b, w)],
    "end": lambda b, f, w: [moves.early_end(f) if f else None],
}
_SET_BACK = "set back"
_FINDING_THE_WAY = ["lead in", "thin"]

# For each aim: the moves that suit each weakness, and then those worth trying whatever the diagnosis.
_BY_WEAKNESS: dict[Aim, tuple[dict[str, list[str]], list[tuple[str, str]]]] = {
    Aim.EASIER: (
        {
            "parting_point": _FINDING_THE_WAY,
            "wandering": _FINDING_THE_WAY,
            "out_of_steps": _FINDING_THE_WAY,
            "loops": [*_FINDING_THE_WAY, "hide repeats", "remind"],
            "refused_actions": _FINDING_THE_WAY,
            "no_retry": ["remind", "lead in"],
            "skipped_prerequisite": ["guard", "guard and thin", *_FINDING_THE_WAY, "remind"],
            "unchecked_finish": ["guard", "remind"],
            "stops_early": ["all done", *_FINDING_THE_WAY, "remind"],
            "missing_action": ["all done", "remind", "lead in"],
            "wrong_arguments": ["right arguments", "remind", "lead in"],
            "unwanted_action": ["no other writes", "remind"],
            "wrong_answer": ["remind", "lead in"],
            "false_claim": ["all done", "remind"],
        },
        [("wandering", "thin"), ("parting_point", "lead in")],
    ),
    Aim.HARDER: (
        {
            "wandering": [_SET_BACK, "chain"],
            "loops": ["no repeats", "chain"],
            "refused_actions": ["withhold", "chain", "end"],
            "no_retry": ["flaky"],
            "skipped_prerequisite": ["demand", "chain", "end"],
            "unchecked_finish": ["demand", "chain"],
        },
        [("no_retry", "flaky"), ("wandering", _SET_BACK), ("out_of_steps", "chain"), ("refused_actions", "withhold")],
    ),
    Aim.SHORTER: (
        {"loops": ["hide repeats", "remind"], "wandering": ["hide repeats", "thin"]},
        [("wandering", "thin")],
    ),
}
_FOR_ANY_OTHER = {Aim.EASIER: ["guard", "remind"], Aim.HARDER: ["chain"], Aim.SHORTER: []}


class SearchDesigner:
    def __init__(self, envs: EnvPool) -> None:
        self._envs = envs

    async def write(self, brief: Brief) -> Draft | None:
        tried = [refusal.draft.components for refusal in brief.refusals]
        untried = (draft for draft in search_drafts(brief, self._envs) if draft.components not in tried)
        return await run_in_thread(self._envs.inline, next, untried, None)


def search_drafts(brief: Brief, envs: EnvPool, wanted: Collection[str] = ("stage",)) -> Iterator[Draft]:
    """Every draft that fits the brief, the likeliest first. Exploration is costly, and needs "stage" in `wanted`."""
    if brief.learning:
        yield from training_drafts(brief, envs)
        if brief.offers_choices and brief.aim is Aim.HARDER:
            return
    explores = "stage" in wanted and not brief.learning
    for weakness, move, finding in _candidates(brief) if brief.episodes or not brief.learning else ():
        if isinstance(move, Draft):
            draft = move
        elif move == "remind" and brief.learning and not brief.rate and not brief.offers_choices:
            continue  # general advice seldom brings a first win, and each group without one is a wasted update
        elif move == _SET_BACK:
            start = setback(brief, envs) if explores else None
            explores, draft = False, Draft((start,) if start else (), weakness)
        else:
            components = _MOVES[move](brief, finding, weakness)
            draft = Draft(tuple(filter(None, components)) if all(components) else (), weakness)
        if draft.components and all(kind_of(component) in brief.components for component in draft.components):
            yield draft
    if brief.learning:
        yield from last_resort(brief)


def _candidates(brief: Brief) -> list[tuple[str, str | Draft, Finding | None]]:
    """Causes of this task's losses, causes on other tasks, probes for hidden weaknesses, habits, and then the rest."""
    by_weakness, anyway = _BY_WEAKNESS[brief.aim]
    probes = [] if brief.offers_choices else free_form_drafts(brief)

    def suited(weakness: str, finding: Finding | None) -> list[tuple[str, str | Draft, Finding | None]]:
        # A probe is made for the environment's tools, so it goes before a general move.
        fitted = [probe for probe in probes if probe.weakness == weakness]
        options: list[str | Draft] = [*fitted, *by_weakness.get(weakness, _FOR_ANY_OTHER[brief.aim])]
        return [(weakness, move, finding) for move in options]

    # A finding of another task says what to try. Its patterns are about that task, so they are left out.
    findings = [*((f, f) for f in brief.findings), *((f, None) for f in brief.elsewhere)]
    if brief.aim is Aim.EASIER and any(found.losses for found in brief.findings):
        findings = [(found, found) for found in brief.findings if found.losses]  # help with anything else is wasted
    candidates = [one for found, own in findings if found.losses for one in suited(found.weakness, own)]
    candidates += [(probe.weakness, probe, None) for probe in probes]
    candidates += [one for found, own in findings if not found.losses for one in suited(found.weakness, own)]
    candidates += [(weakness, move, None) for weakness, move in anyway]
    if brief.aim is Aim.HARDER and (interruption := moves.interruption(brief)):
        candidates.append((interruption.weakness, interruption, None))
    if focus := list(brief.focus_weaknesses):
        candidates += [one for weakness in focus for one in suited(weakness, None)]
        return sorted((one for one in candidates if one[0] in focus), key=lambda one: focus.index(one[0]))
    return candidates
