"""What a tournament keeps in its run, beside episodes and replies. Its result is computed from these notes alone."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter

from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.core.rates import seed_of
from envrig.envs.authored.engines import Engine
from envrig.runtime.store import Store, differences

T = TypeVar("T")

_NAME_LENGTH = 60
FORMAT = 1
POOL = "pool"
"""Stands as the author of the environments that the user gave. No model can have this name."""


@dataclass(frozen=True, slots=True)
class StoredFinding:
    """A fault or a warning of the audit. `replay` holds the calls that show it, each with its answer."""

    kind: str
    message: str
    seed: int | None = None
    replay: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, slots=True)
class Draft:
    """One version of an environment's file, and what the audit said of it."""

    source: str
    faults: tuple[StoredFinding, ...] = ()
    warnings: tuple[StoredFinding, ...] = ()
    kind: str | None = None
    goal: str | None = None
    hint: str | None = None
    engine: Engine = "monty"
    """What it was audited on, and so is played on. Drafts stored without one ran on Monty."""

    @property
    def unsupported(self) -> bool:
        """Whether it was refused for Python that the engine lacks, which is no fault of its author."""
        return any(fault.kind == "unsupported" for fault in self.faults)

    @property
    def ok(self) -> bool:
        return not self.faults


@dataclass(frozen=True, slots=True)
class Entry:
    """An environment whose writing is over. `drafts` are the first try and its repairs, of which the last stands."""

    author: str
    name: str
    drafts: tuple[Draft, ...]
    countermove: Draft | None = None
    episode_warnings: tuple[StoredFinding, ...] = ()
    """What the solvers' episodes suggest about the version that stands."""

    @property
    def id(self) -> str:
        return f"{self.author}/{self.name}"

    @property
    def stem(self) -> str:
        """Names its file. A digest keeps apart the authors whose names read alike, on any file system."""
        if self.author == POOL:
            return self.name
        author = re.sub(r"[^a-z0-9]+", "-", self.author.lower().removesuffix("@server")).strip("-")[-_NAME_LENGTH:]
        return f"{author}-{seed_of(self.author) % 0x10000:04x}-{self.name}".lstrip("-")

    @property
    def valid(self) -> bool:
        return self.drafts[-1].ok

    @property
    def revision(self) -> Draft | None:
        """The countermove, if it is valid and changes something."""
        moved = self.countermove
        return moved if moved and moved.ok and moved.source != self.drafts[-1].source else None

    @property
    def standing(self) -> Draft:
        return self.revision or self.drafts[-1]


@dataclass(frozen=True, slots=True)
class Play:
    """One episode's place in the tournament. `won` is None after an error or a crash of the environment."""

    environment: str
    revised: bool
    """Whether it was played on the countermove's version."""
    solver: str
    seed: int
    hinted: bool
    episode: str
    """Its id in the run's store."""
    won: bool | None
    steps: int
    error: str | None = None
    crashed: bool = False
    """Whether the `error` is the authored code's. Such an episode is not played again, which would bias the rates."""
    judgement: Literal["won", "lost", "unreadable"] | None = None
    """What the author took the outcome to be, where it was asked."""

    @property
    def key(self) -> str:
        return play_key(self.environment, self.revised, self.solver, self.seed, self.hinted)

    @property
    def settled(self) -> bool:
        return self.error is None or self.crashed


def play_key(environment: str, revised: bool, solver: str, seed: int, hinted: bool) -> str:
    return f"{environment} {revised:d} {solver} {seed:04} {hinted:d}"


_ENTRY, _PLAY, _NAMES = TypeAdapter(Entry), TypeAdapter(Play), TypeAdapter(list[str])


class Record:
    """Reads and writes those notes."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.settings: dict[str, Any] = store.note("run", "settings") or {}
        if (found := self.settings.get("duel_format", FORMAT)) > FORMAT:
            raise InputError(f"This tournament has format {found}, and this envrig reads {FORMAT}. Upgrade envrig.")

    def names(self, side: Literal["authors", "solvers"]) -> list[str]:
        """In the order in which they entered."""
        return _NAMES.validate_python(self.store.note("run", side) or [])

    def enter(self, side: Literal["authors", "solvers"], names: Iterable[str]) -> None:
        """Add players. Earlier ones stay, unless they did nothing, as with a misspelt model name."""
        active = (
            {e.author for e in self.entries()} if side == "authors" else {p.solver for p in self.plays() if p.settled}
        )
        present = list(names)
        kept = [name for name in self.names(side) if name in active or name in present]
        self.store.put_note("run", side, list(dict.fromkeys([*kept, *present])))

    def keep_model_settings(self, settings: Mapping[str, Any]) -> None:
        """Store how the models are called. Those that enter later must be called as the earlier ones were."""
        earlier = self.store.note("run", "models") or {} if self.store.notes("spending") else {}
        if changes := differences({**settings, **earlier}, {**earlier, **settings}):
            raise InputError(
                "This tournament's models were called with other settings:\n  "
                + "\n  ".join(changes)
                + f"\nRepeat those, or choose another {arg('out')}."
            )
        self.store.put_note("run", "models", {**earlier, **settings})

    def entry(self, author: str, name: str) -> Entry | None:
        return self._one(_ENTRY, "duel entry", f"{author}/{name}")

    def entries(self) -> list[Entry]:
        return [_ENTRY.validate_python(note) for note in self.store.notes("duel entry").values()]

    def put_entry(self, entry: Entry) -> None:
        self.store.put_note("duel entry", entry.id, _ENTRY.dump_python(entry))

    def play(self, key: str) -> Play | None:
        return self._one(_PLAY, "duel play", key)

    def plays(self) -> list[Play]:
        return [_PLAY.validate_python(note) for note in self.store.notes("duel play").values()]

    def put_play(self, play: Play) -> None:
        self.store.put_note("duel play", play.key, _PLAY.dump_python(play))

    def _one(self, adapter: TypeAdapter[T], kind: str, key: str) -> T | None:
        note = self.store.note(kind, key)
        return None if note is None else adapter.validate_python(note)
