"""What a curriculum aims at, and what it may use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from envrig.core.band import Band
from envrig.core.episode import Episode, Metric
from envrig.core.types import Action
from envrig.design.brief import KINDS, Designer, Kind
from envrig.diagnosis import EnvProfile
from envrig.runtime.pool import EnvPool
from envrig.runtime.runner import NamedAgent, Runner

if TYPE_CHECKING:
    from envrig.curriculum.rules import DialRule


@dataclass(frozen=True, slots=True, kw_only=True)
class RigConfig:
    runner: Runner
    """Has the run's store, and plays the prover and the demonstrations."""
    envs: EnvPool
    """For replays and checks."""
    agent: str
    """The name that harness files give to the measured agent."""
    designer: Designer | None
    """With None, every task is played as it is."""
    rule: "DialRule"
    band: Band
    warn: Callable[[str], None]
    max_rollouts: int | None = None
    """For each task under a rule that settles. Under the staircase, for a draft that stays out of the band."""
    rounds: int = 5
    metric: Metric = "success"
    components: Sequence[Kind] = KINDS
    diagnoses: bool = True
    """With False the designer is told nothing of why episodes are lost, which shows what the diagnosis is worth."""
    for_training: bool = False
    """Under a rule that settles: whether the harnesses will be trained on, as they are under the staircase."""
    focus: str | None = None
    focus_weaknesses: tuple[str, ...] = ()
    profile: EnvProfile = field(default_factory=EnvProfile)
    """The user's roles, rules and detectors, which add to the environment's own."""
    prover: NamedAgent | None = None
    demonstrations: Mapping[str, Sequence[Sequence[Action]]] = field(default_factory=dict)
    """Action lists by task."""
    baselines: Mapping[str, Mapping[str, Episode]] = field(default_factory=dict)
    """Episodes from an earlier run or a log, by harness id."""
