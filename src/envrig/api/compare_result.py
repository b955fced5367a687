"""The result of `compare`."""

from dataclasses import dataclass
from typing import Literal

from envrig.runtime.ledger import Spending
from envrig.runtime.paired import Direction


@dataclass(frozen=True, slots=True)
class ComparedRun:
    """One of the two runs. The rate and the means are over the episodes that were paired, and None if unknown."""

    run: str
    agent: str
    episodes: int
    success_rate: float
    mean_steps: float
    mean_tokens: float | None
    mean_cost: float | None
    """US dollars an episode."""
    errors: int
    """Of all the run's tries, so also those whose episodes have since been played again."""
    unplayed: int
    """Episodes that an unfinished run has yet to play."""
    spending: tuple[Spending, ...]
    """Of the whole run."""


@dataclass(frozen=True, slots=True)
class ComparedTask:
    """A task under one harness. `interval` is for it alone, while `verdict` allows for how many were looked at."""

    task: str
    harness: str | None
    """The harness's id, or None for the bare task."""
    description: str
    wins_a: int
    episodes_a: int
    wins_b: int
    episodes_b: int
    difference: float
    interval: tuple[float, float]
    verdict: Direction


@dataclass(frozen=True, slots=True)
class UnpairedTask:
    """A task or harness that has episodes with a verdict in one run at most, and so is not in the difference."""

    task: str
    harness: str | None
    description: str
    reason: str


@dataclass(frozen=True, slots=True)
class ComparedWeakness:
    """The losses that a weakness caused in each run. `difference` is in its share of the episodes."""

    weakness: str
    losses_a: int
    losses_b: int
    difference: float
    change: Literal["came", "went", "rose", "fell", "same"]
    beyond_chance: bool
    """Allows for how many weaknesses were looked at."""


@dataclass(frozen=True, slots=True)
class Comparison:
    """What `compare` found. `difference` is B's success rate minus A's, and `interval` is its 95% interval."""

    difference: float
    interval: tuple[float, float]
    verdict: Direction
    summary: str
    a: ComparedRun
    b: ComparedRun
    tasks: tuple[ComparedTask, ...]
    """The largest fall first."""
    weaknesses: tuple[ComparedWeakness, ...]
    unpaired: tuple[UnpairedTask, ...]
    more_rollouts: int | None
    """After `unclear`, how many more of each task in each run would probably give a verdict. None if none would."""
    more_tasks: int | None
    """As `more_rollouts`, for further tasks at the present number of rollouts."""
    advice: str | None
    error_range: tuple[float, float] | None
    """The lowest and the highest difference that the errors could have made."""
    fails_gate: bool
    """Whether B is worse, or would be if its episodes without a verdict were lost."""
    settings: tuple[str, ...]
    """The settings that differ."""
    warnings: tuple[str, ...]
    report: str | None = None
