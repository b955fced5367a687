"""What a curriculum keeps in the run store, so that it resumes."""

import json
import operator
from collections.abc import Hashable, Iterable, Mapping

from pydantic import BaseModel

from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.curriculum.outcome import Outcome
from envrig.curriculum.rollouts import Setting
from envrig.curriculum.state import FORMAT, SharedState, Snapshot
from envrig.curriculum.task import Task
from envrig.harness.spec import Harness
from envrig.runtime.keys import EpisodeKey
from envrig.runtime.runner import note_harness
from envrig.runtime.store import Store

_KEYS = json.JSONEncoder(allow_nan=False, default=operator.index)  # which takes numpy's integers


def key_of(group: Hashable) -> str:
    """A caller's key for a group, as the text under which it is stored."""
    try:
        return _KEYS.encode(group)
    except (TypeError, ValueError):
        raise InputError(f"A group's key is a string, a number or a tuple of them, not {group!r:.100}.") from None


class Group(BaseModel):
    """A group that was drawn."""

    number: int
    task: str
    harness: Harness
    helped: bool
    trainable: bool | None = None
    """None until it is reported."""
    steps_at_report: int = 0
    """The curriculum's count of steps once it was reported, which tells whether a checkpoint includes the report."""

    def as_of(self, shared: SharedState) -> "Group | None":
        """The group as it was in an earlier state: perhaps not yet reported, or not yet drawn."""
        if self.number > shared.turn:
            return None
        return self.model_copy(update={"trainable": None}) if self.steps_at_report > shared.steps else self


class Storage:
    """With `groups`, every draw and report is stored at once. Otherwise the caller keeps `state()` with its weights.

    With `outcomes`, a task that has settled is not rigged again. `label` keeps apart the curricula of one run.
    """

    def __init__(self, store: Store, *, groups: bool = False, outcomes: bool = False, label: str = "") -> None:
        self._store, self._groups, self._outcomes, self._label = store, groups, outcomes, label

    @property
    def keeps_groups(self) -> bool:
        return self._groups

    def snapshot(self) -> Snapshot:
        if self._groups and (shared := self._store.note("curriculum", "shared")):
            return Snapshot.read({**shared, "tasks": self._store.notes("curriculum task")})
        return Snapshot()

    def outcome(self, bare: Setting) -> Outcome | None:
        known = self._outcomes and self._store.note("outcome", bare.id)
        return Outcome.model_validate(known) if known else None

    def group(self, key: str) -> Group | None:
        known = self._groups and self._store.note("curriculum group", key)
        return Group.model_validate(known) if known else None

    def reported(self, setting: Setting) -> Mapping[str, Episode]:
        """The episodes that were reported for a setting before a restart."""
        return self._store.episodes(harness=setting.id, purposes=[setting.purpose]) if self._groups else {}

    def identify(self, group: Group, setting: Setting, episodes: Iterable[Episode]) -> dict[str, Episode]:
        """Check a caller's episodes, and give each its id in the store."""
        if not isinstance(episodes, Iterable):
            raise InputError(f"report() takes a list of the group's Episodes, not {episodes!r:.100}.")
        identified = {}
        for place, episode in enumerate(episodes):
            if not isinstance(episode, Episode):
                raise InputError(f"report() takes the group's Episodes, not {episode!r:.100}.")
            if episode.task != setting.harness.task:
                raise InputError(f"The group drew {setting.harness.task!r}, and has an episode of {episode.task!r}.")
            key = EpisodeKey(setting.id, setting.purpose, f"{group.number}.{place}", self._label)
            identified[key.id] = episode
        return identified

    def save_outcomes(self, tasks: Iterable[Task]) -> None:
        with self._store.together():
            for task in tasks if self._outcomes else ():
                if task.outcome:
                    self._store.put_note("outcome", task.bare.id, task.outcome.model_dump(mode="json"))

    def save(self, key: str, group: Group, shared: SharedState, task: Task, episodes: Mapping[str, Episode]) -> None:
        """Without `groups`, only the episodes that a draft may be written from are kept."""
        store = self._store
        kept = {key: episode for key, episode in episodes.items() if self._groups or key in task.state.episodes}
        if not kept and not self._groups:
            return
        with store.together():
            harness = note_harness(store, group.harness) if kept else ""
            for episode_id, episode in kept.items():
                store.put_episode(episode_id, harness, EpisodeKey.parse(episode_id).stored_purpose, episode)
            if self._groups:
                self._put_state(shared, [task], {key: group})

    def save_state(self, shared: SharedState, tasks: Iterable[Task], groups: Mapping[str, Group]) -> None:
        """Store what has changed without a report. Without `groups`, the caller keeps it."""
        if self._groups:
            with self._store.together():
                self._put_state(shared, tasks, groups)

    def rewind(self, shared: SharedState, tasks: Iterable[Task]) -> None:
        """Store a restored state, and undo the draws and reports that came after it."""
        if not self._groups:
            return
        with self._store.together():
            for key, note in self._store.notes("curriculum group").items():
                if group := Group.model_validate(note).as_of(shared):
                    self._store.put_note("curriculum group", key, group.model_dump(mode="json"))
                else:
                    self._store.drop_note("curriculum group", key)
            self._put_state(shared, tasks, {})

    def _put_state(self, shared: SharedState, tasks: Iterable[Task], groups: Mapping[str, Group]) -> None:
        for key, group in groups.items():
            self._store.put_note("curriculum group", key, group.model_dump(mode="json"))
        self._store.put_note("curriculum", "shared", {"format": FORMAT, "shared": shared.model_dump(mode="json")})
        for task in tasks:
            self._store.put_note("curriculum task", task.name, task.state.model_dump(mode="json"))
