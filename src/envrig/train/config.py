"""The configuration of a training experiment, and the counts of what training has used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from envrig.core.episode import Metric
from envrig.harness.spec import Harness

ChosenArm: TypeAlias = Literal["none", "original", "filtered", "learnability", "prefix", "untargeted", "rigged"]
Arm: TypeAlias = Literal[ChosenArm, "generated", "harnessed"]
"""The last two are added by giving what they train on."""
ARMS: tuple[ChosenArm, ...] = ("none", "original", "rigged")


@dataclass(frozen=True, slots=True)
class ExperimentConfig:
    """The tasks, seeds and step budget of an experiment. Each task is a harness with no components."""

    train: Sequence[Harness]
    held_out: Mapping[str, Sequence[Harness]]
    seeds: Sequence[int]
    steps: int
    """The budget of agent steps for one seed of one arm."""
    checkpoints: int = 1
    rollouts: int = 1
    """Episodes of each held-out task at a checkpoint."""
    metric: Metric = "success"
    solutions: bool = True
    generated: Sequence[Harness] = ()
    """Tasks of authored environments, on which the arm `generated` trains as `original` does on `train`."""
    harnesses: Sequence[Harness] = ()
    """What the arm `harnessed` plays in place of their tasks."""
    arms: Sequence[Arm] = ARMS
    counts_all_steps: bool = False
    """Whether replay and search steps count against the budget too."""

    def tasks_of(self, arm: Arm) -> Sequence[Harness]:
        return self.generated if arm == "generated" else self.train


@dataclass(frozen=True, slots=True)
class Spent:
    """The steps and episodes that training has used so far."""

    agent_steps: float = 0
    replay_steps: float = 0
    """Actions that Stages played before the agent's episodes."""
    search_steps: float = 0
    """Actions that the designer and the certifier played."""
    episodes: float = 0
    errors: float = 0
    environments: float = 0
    """Distinct tasks and harness settings that were trained on."""
