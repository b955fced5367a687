"""Records served episodes in a run, which several servers may write to at once."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from filelock import FileLock

from envrig.core.args import arg
from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.core.types import Tokens
from envrig.harness.spec import Harness
from envrig.runtime.keys import EpisodeKey
from envrig.runtime.ledger import Ledger
from envrig.runtime.runner import harness_id, note_harness
from envrig.runtime.store import FILE_NAME, Store


class EpisodeRecorder:
    def __init__(self, folder: Path, settings: Mapping[str, Any]) -> None:
        self.folder = folder
        self.tokens: list[Tokens] = []
        """What environments have spent since the last episode was recorded."""
        # The run's own lock would refuse a second process. This one is held only during a write, and is waited for.
        self._lock = FileLock(folder / "serve.lock")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with self._lock, closing(Store.begin(folder, settings)) as store:
                self.launch = len(store.notes("try"))
                """A number, from 1, that no other server of this run has."""
                # An empty run would accept other settings. This note keeps it from being empty.
                store.put_note("server", str(self.launch), True)
                # Errors count too, or a harness that always breaks would take every launch.
                self._played = Counter(harness for _, harness, *_ in store.index())
                self._store = Store(folder / FILE_NAME)
        except OSError as error:
            raise InputError(f"{arg('out', folder)}: cannot write there ({error.strerror}).") from None

    def least_played(self, harnesses: Sequence[Harness]) -> Harness:
        """Return the least played harness. Servers that start together see the same counts, so `launch` breaks ties."""
        counts = [self._played[harness_id(harness)] for harness in harnesses]
        fewest = min(counts)
        equals = [harness for harness, count in zip(harnesses, counts, strict=True) if count == fewest]
        return equals[(self.launch - 1) % len(equals)]

    def record(self, harness: Harness, number: int, episode: Episode) -> None:
        store = self._store
        with self._lock, store.together():
            key = EpisodeKey(note_harness(store, harness), "eval", f"{self.launch}.{number}")
            store.put_episode(key.id, key.harness, key.purpose, episode)
            Ledger(store).add("environment", [self.tokens.pop() for _ in range(len(self.tokens))])

    def close(self) -> None:
        with self._lock:
            self._store.close()
