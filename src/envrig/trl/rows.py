"""The rows of a training dataset, and the harness that each plays now."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from envrig.api.settings import EnvSettings
from envrig.core.episode import Episode, Metric
from envrig.harness.spec import Harness


class HarnessSource(Protocol):
    """Chooses the rows' harnesses during training. Every process calls it for each batch, with its own rows."""

    def draw_batch(self, names: Sequence[str]) -> Mapping[str, Harness]:
        """The harnesses that change."""

    def report_batch(self, names: Sequence[str], episodes: Sequence[Episode]) -> set[str]:
        """Take the episodes back, and return the rows that must not be trained on."""

    def close(self) -> None: ...


class Rows:
    def __init__(self, harnesses: Mapping[str, Harness], envs: EnvSettings, metric: Metric) -> None:
        self.harnesses = dict(harnesses)
        self.envs, self.metric = envs, metric
        self.latest: dict[str, float] = {}
        """The mean reward of each row's latest group."""
        self.source: HarnessSource | None = None

    def replace(self, harnesses: Mapping[str, Harness]) -> None:
        """Give rows other harnesses, and forget their latest rewards."""
        self.harnesses.update(harnesses)
        for name in harnesses:
            self.latest.pop(name, None)


def bare(harness: Harness) -> Harness:
    """The harness's task, without components."""
    return Harness(**harness.model_dump(include={"env", "task", "seed", "options", "success_at"}))
