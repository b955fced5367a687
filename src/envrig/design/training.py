"""The `search` designer's drafts for an agent that is learning. They need only a win, so they fit any environment."""

from collections.abc import Iterator, Sequence

from envrig.core.episode import Stop
from envrig.core.types import NEXT_LEG, Action
from envrig.design.brief import Aim, Brief, Draft
from envrig.design.components import head_start, kit
from envrig.design.moves import lead_in
from envrig.harness.spec import ChainSpec, Component, Leg, Tied

_THINNED = Tied(easy=0.9, hard=0.5)
_EXPLORING = 0.3
_STEPS_PER_STEP, _SPARE_STEPS = 2, 4


def training_drafts(brief: Brief) -> Iterator[Draft]:
    weakness = next((finding.weakness for finding in (*brief.findings, *brief.elsewhere)), "")
    if brief.aim is Aim.HARDER:
        yield from _chains(brief, weakness)
        return
    win, thins = brief.reference, brief.offers_choices and "contract" in brief.components
    if not win:
        if thins:  # any choice may be hidden, so the agent has to try what it otherwise would not
            yield Draft((kit("thin_choices", share=_EXPLORING),), weakness)
        return
    if thins:
        thinned = kit("thin_choices", share=_THINNED, keep=list(dict.fromkeys(map(str, win))))
        yield Draft((thinned, *_budget(brief, win)), weakness)
    if "stage" in brief.components and brief.offers_choices and (start := lead_in(brief)):
        yield Draft((start, *_budget(brief, win)), weakness)


def last_resort(brief: Brief) -> Iterator[Draft]:
    """A Stage along the whole win, for a task that nothing else can ease. It names no weakness.

    It plays the weak step too, until the staircase has shortened it enough to hand that step back.
    """
    if brief.aim is Aim.EASIER and "stage" in brief.components and (start := head_start(brief.reference)):
        yield Draft((start,), "")


def _budget(brief: Brief, win: Sequence[Action]) -> list[Component]:
    """A loss that is cut short leaves more of the training budget for further tries."""
    steps = _STEPS_PER_STEP * len(win) + _SPARE_STEPS
    shorter = brief.max_steps is None or steps < brief.max_steps
    return [kit("step_budget", steps=steps)] if shorter and "contract" in brief.components else []


def _chains(brief: Brief, weakness: str) -> Iterator[Draft]:
    """The task followed by another that the agent has mastered, the latest first."""
    for other in reversed(brief.neighbours if "chain" in brief.components and brief.reference else ()):
        if other.rate > brief.band.high and other.reference and other.bare.env == brief.bare.env:
            chain = ChainSpec(then=(Leg(task=other.bare.task, seed=other.bare.seed),))
            ended = any(episode.won and episode.stop is Stop.DONE for episode in brief.episodes.values())
            between = () if ended or not brief.episodes else (NEXT_LEG,)
            yield Draft((Component(chain=chain),), weakness, (*(brief.reference or ()), *between, *other.reference))
