"""The `search` designer's drafts for an agent that is learning."""

from collections.abc import Iterator, Sequence

from envrig.core.episode import Stop
from envrig.core.types import NEXT_LEG, Action
from envrig.design.brief import Aim, Brief, Draft
from envrig.design.components import head_start, kit, stage
from envrig.design.explore import direct_route
from envrig.design.moves import thinning
from envrig.diagnosis import FurthestLoss
from envrig.harness.spec import ChainSpec, Component, Leg, Tied
from envrig.runtime.pool import EnvPool

_THINNED = Tied(easy=0.9, hard=0.5)
_EXPLORING, _HABITS_HIDDEN = 0.3, 0.6
_STEPS_PER_STEP, _SPARE_STEPS = 2, 4
_FEWEST_RETRY_STEPS = 10


def training_drafts(brief: Brief, envs: EnvPool) -> Iterator[Draft]:
    weakness = next((finding.weakness for finding in (*brief.findings, *brief.elsewhere)), "")
    if brief.aim is Aim.HARDER:
        yield from _chains(brief, weakness)
        return
    win, thins = brief.reference, brief.offers_choices and "contract" in brief.components
    if not win:
        if brief.furthest and "stage" in brief.components and (retry := _retry(brief, brief.furthest, envs)):
            yield Draft(retry, weakness)
        if thins:  # any choice may be hidden, so the agent has to try what it otherwise would not
            yield Draft((kit("thin_choices", share=_EXPLORING),), weakness)
        return
    start = _approach(brief, win) if brief.offers_choices and "stage" in brief.components else ()
    staged = [stage(start, Tied(easy=len(start), hard=1) if start[1:] else None, as_turns=True)] if start else []
    thinned = [part] if thins and (part := thinning(brief, None if brief.calibrated else _THINNED)) else []
    if staged or thinned:
        yield Draft((*staged, *thinned, *_budget(brief, len(win) - len(start), len(win) - len(staged))), weakness)


def _approach(brief: Brief, win: Sequence[Action]) -> Sequence[Action]:
    """The win up to its weak step. As the agent learns it also has to head for that step, so one more is left."""
    return win[: -1 if brief.weak_step is None else max(brief.weak_step - (not brief.calibrated), 0)]


def _retry(brief: Brief, furthest: FurthestLoss, envs: EnvPool) -> tuple[Component, ...]:
    """Short tries from the last milestone of a loss, in which what the agent has not tried stands out."""
    route = direct_route(brief.bare, furthest, envs)
    steps = max((brief.max_steps or 0) // 3, _FEWEST_RETRY_STEPS)
    if brief.max_steps:  # a win from there has to fit the task's own step limit, to be replayed on it
        steps = min(steps, brief.max_steps - len(route))
    if not route or steps < 1:
        return ()
    thinned = kit("thin_choices", share=_HABITS_HIDDEN, pattern=furthest.habits)
    contracts = (thinned, kit("step_budget", steps=steps)) if "contract" in brief.components else ()
    return stage(route, as_turns=True), *contracts


def last_resort(brief: Brief) -> Iterator[Draft]:
    """A Stage along the whole win, for a task that nothing else can ease. It names no weakness.

    It plays the weak step too, until the staircase has shortened it enough to hand that step back.
    """
    if brief.aim is Aim.EASIER and "stage" in brief.components and (start := head_start(brief.reference)):
        yield Draft((start,), "")


def _budget(brief: Brief, fewest_left: int, most_left: int) -> list[Component]:
    """A loss that is cut short leaves more of the training budget for further tries."""
    easy, hard = (_STEPS_PER_STEP * left + _SPARE_STEPS for left in (fewest_left, most_left))
    if "contract" not in brief.components or easy >= (limit := brief.max_steps or hard + 1):
        return []
    return [kit("step_budget", steps=easy if easy == hard else Tied(easy=easy, hard=min(hard, limit)))]


def _chains(brief: Brief, weakness: str) -> Iterator[Draft]:
    """The task followed by another that the agent has mastered, the latest first."""
    for other in reversed(brief.neighbours if "chain" in brief.components and brief.reference else ()):
        if other.rate > brief.band.high and other.reference and other.bare.env == brief.bare.env:
            chain = ChainSpec(then=(Leg(task=other.bare.task, seed=other.bare.seed),))
            ended = any(episode.won and episode.stop is Stop.DONE for episode in brief.episodes.values())
            between = () if ended or not brief.episodes else (NEXT_LEG,)
            yield Draft((Component(chain=chain),), weakness, (*(brief.reference or ()), *between, *other.reference))
