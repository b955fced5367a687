"""What every part of the report reads from a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from envrig.core.episode import Episode
from envrig.core.rates import wilson
from envrig.core.types import Verdict
from envrig.harness.spec import Harness
from envrig.runtime.store import Entry, Store
from envrig.runtime.template_result import stored_pairings

Json: TypeAlias = dict[str, Any]


@dataclass
class Run:
    """A run's store, read once, and the notes on what the page leaves out of it."""

    folder: Path
    store: Store
    left_out: list[str] = field(default_factory=list)
    _records: dict[str, Episode] = field(default_factory=dict)

    @cached_property
    def settings(self) -> Json:
        return self.store.note("run", "settings") or {}

    @cached_property
    def entries(self) -> list[Entry]:
        return self.store.entries()

    @cached_property
    def harnesses(self) -> dict[str, Json]:
        """The stored harnesses that were played, by id."""
        return self.store.notes("harness")

    @cached_property
    def planned(self) -> set[str]:
        """The names of the tasks and harnesses that the run set out to play, with its templates' pairings."""
        pairings = (one for note in stored_pairings(self.store).values() for one in note.certified.values())
        return {*self.settings.get("tasks", ()), *(f"{one.task} ({one.harness})" for one in pairings)}

    @cached_property
    def _may_be_secret(self) -> bool:
        """Whether an environment's solution is secret. Old runs do not say, so they count as secret."""
        declared = [note for key, note in self.store.notes("run").items() if key.startswith("env ")]
        return not declared or any(note["secret_solution"] for note in declared)

    def hides(self, entry: Entry) -> bool:
        """Whether the episode may play a secret solution. Such episodes are hidden, since reports get shared."""
        return self._may_be_secret and (entry.hunts_witness or self.settings.get("agent") == "reference")

    def harness(self, harness_id: str) -> Harness:
        return Harness.model_validate(self.harnesses[harness_id])

    def is_bare(self, harness_id: str) -> bool:
        return not self.harnesses.get(harness_id, {}).get("components")

    def episode(self, entry: Entry) -> Episode:
        if entry.id not in self._records:
            self._records[entry.id] = self.store.record(entry)
        return self._records[entry.id]


def rate_of(total: float, episodes: int) -> Json | None:
    """A rate with its interval, with the keys that a harness file uses."""
    return {"rate": total / episodes, "interval": wilson(total, episodes), "rollouts": episodes} if episodes else None


def rate_of_entries(entries: Sequence[Entry], metric: str) -> Json | None:
    judged = [entry for entry in entries if entry.success is not None]
    values = [Verdict(bool(e.success), e.score or 0).reward(metric) for e in judged]
    return rate_of(sum(values), len(judged))
