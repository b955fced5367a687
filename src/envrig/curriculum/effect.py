"""Tests whether a harness changes the agent's rate beyond chance.

A task gets a draft because its first rollouts looked extreme, so by regression to the mean any harness looks as if it
helped. One task's exact test allows for that, but pooled over tasks the bias would add up. So only controls are pooled:
rollouts of the bare task that are played after the draft's.
"""

from collections.abc import Sequence

from envrig.curriculum.outcome import Contrast
from envrig.design.brief import Aim, Miss
from envrig.diagnosis.association import Table, upper_tail
from envrig.harness.spec import Effect

_ALPHA = 0.02
"""One-sided. benchmarks/rig_null.py measures how many tasks then pass with no effect."""
_UNANIMOUS_ALPHA = 0.04
"""Where the bare task was always won or always lost. The test is at its most conservative there."""
_POOLED_ALPHA = 0.01
_AGREES = 0.3
"""A task that rests on pooled evidence must itself have at most this p-value."""


def effect_of(aim: Aim, own: Contrast, pooled: Sequence[Contrast]) -> Effect | Miss:
    """`own` has all of the task's bare rollouts. `pooled` has the controls of every task that tried such a draft."""
    alone = _p_value(aim, [own])
    if alone <= (_UNANIMOUS_ALPHA if own.control.wins in (0, own.control.rollouts) else _ALPHA):
        return Effect(p_value=_rounded(alone), tasks=1)
    together = _p_value(aim, pooled) if len(pooled) > 1 else 1.0
    if alone <= _AGREES and together <= _POOLED_ALPHA:
        return Effect(p_value=_rounded(together), tasks=len(pooled))
    return Miss(
        "no_effect",
        f"The agent won {own.harnessed.wins:g} of {own.harnessed.rollouts:g} with it and {own.control.wins:g} of "
        f"{own.control.rollouts:g} without, which chance could explain (p = {alone:.2f}).",
    )


def doubt_about(aim: Aim, own: Contrast) -> str:
    """A warning, unless the rollouts of one setting show an effect by themselves. Its draft's may rest on others."""
    if _p_value(aim, [own]) <= _ALPHA:
        return ""
    return (
        f" Its effect was shown for the dial as a whole. At this setting the agent won {own.harnessed.wins:g} of "
        f"{own.harnessed.rollouts:g}, and {own.control.wins:g} of {own.control.rollouts:g} without it, which chance "
        "could explain. Measure it with more rollouts before you rely on it."
    )


def _p_value(aim: Aim, contrasts: Sequence[Contrast]) -> float:
    """Fisher's exact test, stratified by task. Sums of scores are rounded to whole wins."""
    tables = []
    for contrast in contrasts:
        sides = contrast.harnessed, contrast.control
        better, worse = sides if aim is Aim.EASIER else sides[::-1]
        wins = round(better.wins)
        tables.append(
            Table(int(better.rollouts + worse.rollouts), wins + round(worse.wins), int(better.rollouts), wins)
        )
    return upper_tail([table for table in tables if table.total > 1])


def _rounded(p_value: float) -> float:
    return min(float(f"{p_value:.2g}"), 1.0)
