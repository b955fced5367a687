"""What every part of the report reads from a run."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from envrig.core.episode import Episode
from envrig.core.rates import wilson
from envrig.core.types import Observation, Verdict
from envrig.diagnosis import EnvProfile
from envrig.diagnosis.stored import stored_profile
from envrig.harness.spec import Harness
from envrig.report.changes import Change, changes
from envrig.runtime.runner import harness_id
from envrig.runtime.store import Entry, Store
from envrig.runtime.template_result import stored_pairings

Json: TypeAlias = dict[str, Any]
_OPENINGS_COMPARED = 3


@dataclass
class Run:
    """A run's store, read once, and the notes on what the page leaves out of it."""

    folder: Path
    store: Store
    left_out: list[str] = field(default_factory=list)
    _records: dict[str, Episode] = field(default_factory=dict)
    _parsed: dict[str, Harness] = field(default_factory=dict)
    _bare_openings: dict[str, Observation | None] = field(default_factory=dict)

    how_to_see_others = "`envrig report RUN --task T --episodes N` picks others."
    where_whole_texts_are = "`envrig export` writes what the agent saw in full."

    @cached_property
    def settings(self) -> Json:
        return self.store.note("run", "settings") or {}

    @cached_property
    def entries(self) -> list[Entry]:
        return self.store.entries()

    @cached_property
    def by_harness(self) -> dict[str, list[Entry]]:
        groups = defaultdict(list)
        for entry in self.entries:
            groups[entry.harness].append(entry)
        return dict(groups)

    @cached_property
    def profile(self) -> EnvProfile:
        return stored_profile(self.store)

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
    def may_be_secret(self) -> bool:
        """Whether an environment's solution is secret. Old runs do not say, so they count as secret."""
        declared = [note for key, note in self.store.notes("run").items() if key.startswith("env ")]
        return not declared or any(note["secret_solution"] for note in declared)

    def hides(self, entry: Entry) -> bool:
        """Whether the episode may play a secret solution. Such episodes are hidden, since reports get shared."""
        return self.may_be_secret and (entry.hunts_witness or self.settings.get("agent") == "reference")

    def harness(self, key: str) -> Harness:
        if key not in self._parsed:
            self._parsed[key] = Harness.model_validate(self.harnesses[key])
        return self._parsed[key]

    def is_bare(self, key: str) -> bool:
        """Whether the harness with this id has no components, and so is the task as it comes."""
        return not self.harnesses.get(key, {}).get("components")

    def episode(self, entry: Entry) -> Episode:
        if entry.id not in self._records:
            self._records[entry.id] = self.store.record(entry)
        return self._records[entry.id]

    def changes(self, entry: Entry) -> list[Change]:
        """What the episode's harness changed in its opening, and at each step."""
        if self.is_bare(entry.harness):
            return changes(self.episode(entry), None, None)
        return changes(self.episode(entry), self.harness(entry.harness), self._bare_opening(entry.harness))

    def _bare_opening(self, key: str) -> Observation | None:
        """How a harness's task opens without it, if this run played it so more than once and it opened the same way."""
        if key not in self._bare_openings:
            bare = harness_id(self.harness(key).model_copy(update={"components": (), "dial": 1.0}))
            entries = [entry for entry in self.by_harness.get(bare, ())[:_OPENINGS_COMPARED] if entry.error is None]
            openings = [self.episode(entry).first for entry in entries]
            agree = len(openings) > 1 and openings.count(openings[0]) == len(openings)
            self._bare_openings[key] = openings[0] if agree else None
        return self._bare_openings[key]


def task_order(task: str) -> str:
    """A sort key that puts task 2 before task 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), task)


def rate_of(total: float, episodes: int) -> Json | None:
    """A rate with its interval, with the keys that a harness file uses."""
    return {"rate": total / episodes, "interval": wilson(total, episodes), "rollouts": episodes} if episodes else None


def rate_of_entries(entries: Sequence[Entry], metric: str) -> Json | None:
    judged = [entry for entry in entries if entry.success is not None]
    values = [Verdict(bool(e.success), e.score or 0).reward(metric) for e in judged]
    return rate_of(sum(values), len(judged))
