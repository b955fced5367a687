"""Dial rules: each decides whether a task needs a harness, and at which setting of a draft's dial."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from envrig.curriculum.grid import Calibration, DialGrid
from envrig.curriculum.posterior import Tally
from envrig.curriculum.rollouts import Setting
from envrig.curriculum.task import Task
from envrig.design.brief import Aim, Brief, Miss
from envrig.harness.spec import Rate


@dataclass(frozen=True, slots=True)
class Baseline:
    """The agent's rate on the bare task, and which way that has to move. With no `aim` it needs no harness."""

    rate: Rate
    aim: Aim | None


@dataclass(frozen=True, slots=True)
class Guidance:
    """What a rule may consult besides the grid's own rollouts."""

    brief: Brief
    prior: Callable[[DialGrid], Sequence[Tally] | None]
    """What other tasks suggest about each setting. It steers the search, and is in no reported rate."""
    note: Callable[[DialGrid], None]
    """Keeps a grid's rollouts for later tasks."""
    off_target: Callable[[DialGrid, Setting], Miss | None]
    """Why the losses so far at a setting show that it is not about a weakness."""


class DialRule(Protocol):
    settles: bool
    """True for a frozen agent: the rule asks for rollouts, pools them, and reaches a final outcome.

    False for an agent that is learning: the rule asks for none, and its outcome holds until the next report.
    """
    tests_effect: bool
    """Whether a harness must be shown to differ from the bare task, for which some rollouts are kept as controls."""
    points: int
    """How many positions of a dial it tells apart."""
    least_rollouts: int
    """What it needs to judge a draft."""

    async def observe(self, task: Task) -> Baseline: ...

    async def calibrate(self, grid: DialGrid, guidance: Guidance) -> Calibration: ...


def aim_for(task: Task, rate: float) -> Aim:
    return Aim.HARDER if rate > task.config.band.centre else Aim.EASIER
