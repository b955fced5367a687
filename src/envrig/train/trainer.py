"""The protocols of the training loop: what learns, what chooses its groups, and what plays them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from envrig.core.episode import Episode
from envrig.core.session import Agent
from envrig.harness.spec import Harness


class Trainer(Protocol):
    """Holds an agent, and updates it from groups of episodes. `evolve` restores its first state before each arm."""

    @property
    def agent(self) -> Agent:
        """The agent as it is now."""

    async def update(self, groups: Sequence[Sequence[Episode]]) -> None:
        """Learn from groups. Each holds rollouts of one harness, without errors, and may be empty."""

    def state(self) -> Any:
        """What it has learnt, as JSON data. A large model can write a file, and return its path."""

    def restore(self, state: Any) -> None:
        """Go back to what `state` returned."""

    def save(self, path: Path) -> str:
        """Write the final agent at `path`, which has no suffix yet, and return how to name it to `evaluate`."""


class Sampler(Protocol):
    """Chooses what each group plays: the curriculum, or a baseline that it is compared with."""

    @property
    def harnesses(self) -> list[Harness]: ...

    async def draw(self, group: int) -> Harness: ...

    async def report(self, group: int, episodes: Iterable[Episode] | Mapping[str, Episode]) -> list[Episode]: ...

    def state(self) -> dict[str, Any]: ...

    def restore(self, state: Mapping[str, Any]) -> None: ...


class GroupPlayer(Protocol):
    """Plays a trainer's agent within a step budget, and evaluates it on held-out tasks."""

    played: list[Episode]
    """Every training episode since the loop last emptied this list."""
    saves_every_batch: bool
    """Whether progress is stored after every batch. If not, a resumed run repeats all since the last checkpoint."""

    async def budgets(self, to_checkpoint: int, left: int) -> list[int]:
        """The step limit of each group in the next batch. It is empty if the steps `left` do not cover a group."""

    async def play(self, harness: Harness, number: int, steps: int) -> Sequence[Episode] | Mapping[str, Episode]:
        """Play the group with this number. A mapping gives the ids under which the run has stored the episodes."""

    async def evaluate(self, task: Harness, rollouts: int) -> Sequence[Episode]:
        """Play a held-out task. Every arm uses the same seeds for one seed of the experiment."""
