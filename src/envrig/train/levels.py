"""The harnesses that training uses. They are built from a win alone, so they know no environment."""

from collections.abc import Sequence
from dataclasses import dataclass

from envrig.core.types import Action
from envrig.design.components import head_start, kit, stage
from envrig.harness.spec import ChainSpec, Component, Harness, Leg, Tied

HELPS = 4
"""Levels of help run from 1 to this. Level 0 is the bare task."""
_THINNED = (0.5, 0.7, 0.85, 0.85)
_STEPS_PER_STEP, _SPARE_STEPS = 2, 4
_EXPLORING = 0.3


@dataclass(frozen=True, slots=True)
class Means:
    """What the study allows and the environment can bear."""

    stage: bool
    contract: bool
    choices: bool
    max_steps: int


def helped(bare: Harness, win: Sequence[Action], level: int, means: Means) -> Harness | None:
    """The task at a level of help; None if the means give nothing at that level.

    Where choices can be thinned, that comes first, and a Stage of one step last: an agent has no memory of what a
    Stage did, so deep inside a task it would learn the right move for the wrong reason.
    """
    components: list[Component] = []
    played = int(means.stage and len(win) > 1)
    if means.contract and means.choices:
        played *= level == HELPS
        dial = 1 - _THINNED[level - 1] / _THINNED[-1]
        keep = list(dict.fromkeys(map(str, win)))
        components += [stage(win[:1])] * played
        components.append(kit("thin_choices", share=Tied(easy=_THINNED[-1], hard=0), keep=keep))
    elif played:
        played = 1 + round((len(win) - 2) * (level - 1) / (HELPS - 1))
        dial = 1 - played / (len(win) - 1)
        components += filter(None, [head_start(win)])
    if not components:
        return None
    # A loss that is cut short leaves more of the budget for further tries.
    if means.contract and (steps := _STEPS_PER_STEP * (len(win) - played) + _SPARE_STEPS) < means.max_steps:
        components.append(kit("step_budget", steps=steps))
    return _around(bare, components, dial)


def exploring(bare: Harness) -> Harness:
    """For a task that nobody has won: any choice may be hidden, so the agent has to try what it would not."""
    return _around(bare, [kit("thin_choices", share=_EXPLORING)], 1.0)


def chained(bare: Harness, other: Harness) -> Harness:
    return _around(bare, [Component(chain=ChainSpec(then=(Leg(task=other.task, seed=other.seed),)))], 1.0)


def _around(bare: Harness, components: Sequence[Component], dial: float) -> Harness:
    return bare.model_copy(update={"components": tuple(components), "dial": round(dial, 4)})
