"""A task's harnesses from easiest to hardest. Level 0 is the bare task, lower levels help, higher ones chain."""

from collections.abc import Sequence

from envrig.core.nouns import Action
from envrig.harness.spec import ChainSpec, Component, Harness, Leg, Tied
from envrig.rigger.parts import head_start, kit

MOST_LEGS = 2
_THINNINGS = 4
_STEPS_PER_STEP, _SPARE_STEPS = 2, 4


def staged(bare: Harness, reference: Sequence[Action], level: int, max_steps: int | None) -> Harness:
    """The first `-level` steps of a win are played for the agent. With `max_steps`, losses are cut short too."""
    longest = len(reference) - 1
    components = [head_start(reference)]
    if max_steps and (hard := _STEPS_PER_STEP * len(reference) + _SPARE_STEPS) < max_steps:
        components.append(kit("step_budget", steps=Tied(easy=_STEPS_PER_STEP + _SPARE_STEPS, hard=hard)))
    return _around(bare, components, 1 + level / longest)


def thinned(bare: Harness, reference: Sequence[Action], level: int) -> Harness:
    """Choices that are no part of a win are hidden at random."""
    contract = kit("thin_choices", share=Tied(easy=0.9, hard=0), keep=[str(action) for action in reference])
    return _around(bare, [contract], max(1 + level / _THINNINGS, 0))


def unrepeated(bare: Harness) -> Harness:
    """What the agent has done is taken off its choices, so that it gets around and may win a first time."""
    return _around(bare, [kit("refuse_repeats", allowed=1, hide=True)], 1.0)


def chained(bare: Harness, others: Sequence[Harness]) -> Harness:
    legs = tuple(Leg(task=other.task, seed=other.seed) for other in others)
    return _around(bare, [Component(chain=ChainSpec(then=legs))], 1.0)


def _around(bare: Harness, components: Sequence[Component], dial: float) -> Harness:
    return bare.model_copy(update={"components": tuple(components), "dial": round(dial, 4)})
