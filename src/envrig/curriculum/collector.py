"""Collects groups whose episodes arrive one at a time, and reports each to the curriculum as a whole."""

import hashlib
import json
import time
from collections.abc import Hashable
from dataclasses import dataclass, field

from envrig.core.episode import Episode
from envrig.curriculum.loop import BaseCurriculum
from envrig.curriculum.storage import key_of
from envrig.runtime.codec import from_data, to_json
from envrig.runtime.store import Store

_NOTE = "curriculum episode"


@dataclass(slots=True)
class _Partial:
    """A group that still lacks episodes."""

    size: int
    episodes: dict[str, Episode] = field(default_factory=dict)
    latest: float = field(default_factory=time.monotonic)


class EpisodeCollector:
    """An episode is stored as it arrives, and stays there until the curriculum has recorded its group.

    A group is reported once it has `size` episodes, or with those that it has after `timeout` seconds without another.
    """

    def __init__(self, curriculum: BaseCurriculum, store: Store, size: int, timeout: float) -> None:
        self._curriculum, self._store, self._size, self._timeout = curriculum, store, size, timeout
        self._partial: dict[Hashable, _Partial] = {}
        self._reported: set[Hashable] = set()
        """Groups whose episodes are still stored here."""
        self._counts = {"groups_complete": 0, "groups_timed_out": 0, "episodes_late": 0}
        for key in store.notes(_NOTE):
            note = store.versioned(_NOTE, key)
            group = tuple(note["group"]) if isinstance(note["group"], list) else note["group"]
            partial = self._partial.setdefault(group, _Partial(note["size"]))
            partial.episodes[key.partition(" ")[2]] = from_data(json.loads(note["episode"]))

    def counts(self) -> dict[str, int]:
        """The groups that wait for episodes now, and what has happened since this process started."""
        return {"groups_waiting": len(self._partial), **self._counts}

    async def add(self, group: Hashable, episode_id: str, episode: Episode, size: int | None = None) -> bool:
        """Take an episode, and return whether it may be trained on. A second one with the same id changes nothing."""
        trainable = await self._curriculum._may_train(group, episode)
        if group in self._reported or self._curriculum._is_recorded(group):
            self._counts["episodes_late"] += 1
            return trainable
        partial = self._partial.setdefault(group, _Partial(size or self._size))
        if episode_id not in partial.episodes:
            note = {"group": json.loads(key_of(group)), "size": partial.size, "episode": to_json(episode)}
            self._store.put_versioned(_NOTE, f"{_digest(group)} {episode_id}", note)
            partial.episodes[episode_id], partial.latest = episode, time.monotonic()
        if len(partial.episodes) >= partial.size:
            await self._report(group)
        return trainable

    async def sweep(self) -> None:
        """Report the groups that are overdue or were complete before a restart, and drop those that are recorded."""
        overdue = time.monotonic() - self._timeout
        for group in list(self._partial):
            if (one := self._partial.get(group)) and (one.latest < overdue or len(one.episodes) >= one.size):
                await self._report(group)
        recorded = set(filter(self._curriculum._is_recorded, self._reported))
        with self._store.together():
            for group in recorded:
                self._store.drop_notes(_NOTE, _digest(group))
        self._reported -= recorded

    async def _report(self, group: Hashable) -> None:
        partial = self._partial.pop(group)
        self._reported.add(group)
        self._counts["groups_complete" if len(partial.episodes) >= partial.size else "groups_timed_out"] += 1
        await self._curriculum.report(group, partial.episodes.values())


def _digest(group: Hashable) -> str:
    return hashlib.blake2b(key_of(group).encode(), digest_size=12).hexdigest()
