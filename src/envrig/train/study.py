"""What an experiment is about, and the protocol behind which an arm learns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Protocol, TypeAlias

from envrig.core.band import Band
from envrig.core.episode import Episode
from envrig.harness.spec import Harness

Arm: TypeAlias = Literal["none", "original", "rigged", "generated"]
Kind: TypeAlias = Literal["stage", "contract", "chain"]
ARMS: tuple[Arm, ...] = ("none", "original", "rigged")
KINDS: tuple[Kind, ...] = ("stage", "contract", "chain")


@dataclass(frozen=True, slots=True)
class Study:
    """Tasks are harnesses with no components."""

    train: Sequence[Harness]
    held_out: Mapping[str, Sequence[Harness]]
    seeds: Sequence[int]
    steps: int
    """The agent's steps for one seed of an arm, those taken while rigging included."""
    checkpoints: int = 1
    rollouts: int = 1
    """Episodes of each held-out task at a checkpoint."""
    metric: Literal["success", "score"] = "success"
    band: Band = Band(0.3, 0.7)  # noqa: RUF009 (frozen)
    solutions: bool = True
    components: Sequence[Kind] = KINDS
    rerig: bool = True
    """Whether a task's harness follows the agent, or stays as it was first settled."""
    generated: Sequence[Harness] = ()
    """Tasks of authored environments. With any, a fourth arm trains on them as `original` does on `train`."""

    @property
    def arms(self) -> tuple[Arm, ...]:
        return (*ARMS, "generated") if self.generated else ARMS

    def of(self, arm: Arm) -> "Study":
        """The study with that arm's training tasks."""
        return replace(self, train=self.generated) if arm == "generated" else self

    def value(self, episode: Episode) -> float:
        """What is rewarded, and what the band is about: 1 or 0 for success, or the score."""
        if self.metric == "score" and episode.verdict:
            return min(max(episode.verdict.score, 0.0), 1.0)
        return float(episode.won)


@dataclass(frozen=True, slots=True)
class Spent:
    """What training has taken so far. Only `agent_steps` count against the budget."""

    agent_steps: float = 0
    replay_steps: float = 0
    """Actions that Stages played before the agent's episodes."""
    search_steps: float = 0
    """Actions that the designer and the certifier played."""
    episodes: float = 0
    errors: float = 0
    environments: float = 0
    """Distinct tasks and harness settings that were trained on."""


class Pupil(Protocol):
    """One seed of one arm. A resumed run makes it anew and calls `learn` for every checkpoint again."""

    async def learn(self, steps: int) -> Spent:
        """Train until the agent has taken `steps` in all, and never more than the study's. Not called for `none`."""

    async def play(self, task: Harness, rollouts: int) -> Sequence[Episode]:
        """Play a held-out task, learning nothing. Every arm uses the same seeds for one seed of the study."""

    def harnesses(self) -> Sequence[Harness]:
        """For each task, the last certified harness that was trained on."""

    def save(self, folder: Path, name: str) -> str:
        """Write what was learned under the run's folder, and return what another command takes to use it."""


class Method(Protocol):
    """A way of learning: weights, or skills."""

    @property
    def name(self) -> str: ...

    def pupil(self, arm: Arm, seed: int) -> Pupil: ...
