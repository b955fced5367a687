"""Actions in a form that can be compared across episodes, whatever their arguments."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache

from envrig.core.types import Action, command_of
from envrig.diagnosis.words import CHECKING, FINISHING, READING, TALKING, words_of

_PROSE_WORDS = 4
_PROSE_NAMES = frozenset({"comment", "explanation", "message", "note", "reason", "summary", "thought"})
_SPECIAL = re.compile(r"[\\.^$*+?{}\[\]|()]")
_NUMBER = re.compile(r" \d+\b")


class Role(Enum):
    """What an action is for, going by its name."""

    WRITE = "work"
    CHECK = "check"
    READ = "read"
    SPEAK = "talk"


@dataclass(frozen=True, slots=True)
class NormalizedAction:
    """An action at four grains, from fine to coarse: `key`, `shape`, `sense` and `kind`."""

    text: str
    key: str
    """Without prose arguments, which differ each time that a model makes the same call."""
    shape: str
    """A command without its numbers, since one of several like things serves as well as another."""
    sense: str
    """A command's first two words: what is done to what."""
    kind: str
    terms: frozenset[str]
    """What the action is about."""
    slots: tuple[tuple[str, str], ...]
    """Its arguments by name, or a command's words by position."""
    role: Role
    command: bool

    @property
    def kind_pattern(self) -> str:
        # In RE2, which kit contracts use, a word is made of ASCII alone.
        whole_word = self.kind.isascii() and self.kind.isalnum()
        edge = r"\(" if not self.command else r"\b" if whole_word else ""
        return f"^{_escape(self.kind)}{edge}"

    @property
    def pattern(self) -> str:
        """Matches this action alone, or its kind if it would not be written the same way twice."""
        return f"^{_escape(self.text)}$" if self.key == self.text and self.text.isprintable() else self.kind_pattern


def normalize(action: Action) -> NormalizedAction:
    command = command_of(action)
    if command is not None:
        return _command(command)
    try:
        return _remembered_call(action.tool, tuple(action.args.items()))
    except TypeError:  # a list or an object among the arguments
        return _call(action.tool, tuple(action.args.items()))


def any_kind(deeds: Iterable[NormalizedAction]) -> str | None:
    """A regular expression for every action of these kinds."""
    return "|".join(dict.fromkeys(deed.kind_pattern for deed in deeds if deed.kind)) or None


@lru_cache(maxsize=8192)
def _command(text: str) -> NormalizedAction:
    kind = match[0] if (match := re.match(r"\w+|\S+", text.strip())) else ""
    shape = _NUMBER.sub("", text)
    terms = frozenset(word for word in words_of(text)[1:] if len(word) > 2)
    slots = tuple((str(place), word) for place, word in enumerate(shape.split()) if place and len(word) > 2)
    return NormalizedAction(text, text, shape, " ".join(shape.split()[:2]), kind, terms, slots, _role(kind), True)


def _call(tool: str, items: tuple[tuple[str, object], ...]) -> NormalizedAction:
    text = str(Action(tool, dict(items)))
    named = {name: value for name, value in items if name not in _PROSE_NAMES}
    exact = {name: value for name, value in named.items() if not _is_prose(value)} or named
    key = text if len(exact) == len(items) else str(Action(tool, exact))
    speaks = items and all(_is_sentence(value) for _, value in items) and FINISHING.isdisjoint(words_of(tool))
    role = Role.SPEAK if speaks else _role(tool)
    # A shell tool says what it does in its argument: bash(command="pytest -x").
    if role is Role.WRITE and len(items) == 1 and {"pytest", "unittest", "test"} & set(str(items[0][1]).split()[:3]):
        role = Role.CHECK
    slots = tuple((name, str(value)) for name, value in exact.items())
    return NormalizedAction(text, key, key, key, tool, frozenset(value for _, value in slots), slots, role, False)


_remembered_call = lru_cache(maxsize=8192)(_call)


def _role(kind: str) -> Role:
    words = words_of(kind)
    if not CHECKING.isdisjoint(words):
        return Role.CHECK
    if not TALKING.isdisjoint(words) or words[-1:] == ["message"]:
        return Role.SPEAK
    return Role.WRITE if READING.isdisjoint(words) else Role.READ


def _is_prose(value: object) -> bool:
    return isinstance(value, str) and value.count(" ") >= _PROSE_WORDS - 1


def _is_sentence(value: object) -> bool:
    return isinstance(value, str) and _is_prose(value) and value[0].isupper() and value.endswith((".", "?", "!"))


def _escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)
