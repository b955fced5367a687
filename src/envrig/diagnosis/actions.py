"""Actions in a form that can be compared across episodes, and each one's role."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import Any

from envrig.core.types import Action, command_of
from envrig.diagnosis.words import FINISHING, words_of
from envrig.harness.roles import CHECKING, READING, role_by_name

COMMENT_ARGUMENTS = frozenset({"explanation", "reason", "summary", "thought"})
"""Arguments that explain a call and do not change what it does."""
_PROSE_ARGUMENTS = COMMENT_ARGUMENTS | {"comment", "message", "note"}
_PROSE_WORDS = 4
_SCRIPT_ARGUMENTS = ("command", "cmd", "code", "script")
_SHELLS = frozenset({"bash", "sh", "shell", "terminal"})
_LAUNCHERS = frozenset({"cargo", "git", "go", "make", "npm", "npx", "poetry", "python", "python3", "run", "uv", "-m"})
_SPECIAL = re.compile(r"[\\.^$*+?{}\[\]|()]")
_NUMBER = re.compile(r" \d+\b")


class Role(StrEnum):
    """What an action is for. Only a declaration gives `FINISH`."""

    READ = "read"
    WRITE = "write"
    CHECK = "check"
    FINISH = "finish"
    SPEAK = "speak"


_CHANGING = (Role.WRITE, Role.FINISH)


@dataclass(slots=True, unsafe_hash=True)  # never changed, but a frozen class is several times slower to make
class NormalizedAction:
    """An action with its role, and at four levels of detail from fine to coarse: `key`, `shape`, `head` and `kind`."""

    tool: str
    args: Mapping[str, Any] = field(compare=False)
    role: Role
    text: str
    """`str(action)`."""
    key: str
    """The text without prose arguments, which differ each time that a model makes the same call."""
    shape: str
    """A command without its numbers, since "mug 1" serves as well as "mug 2"."""
    head: str
    """A command's first two words."""
    kind: str
    """The tool, or a command's first word. For a shell that reads or checks, also the program: "bash pytest"."""
    terms: frozenset[str]
    """The things that the action names."""
    slots: tuple[tuple[str, str], ...]
    """Its arguments by name, or a command's words by position."""
    is_command: bool
    is_script: bool = False
    """Whether it runs code, which can be written in too many ways to be compared."""
    changes: bool = field(init=False)
    """Whether it writes or finishes."""

    def __post_init__(self) -> None:
        self.changes = self.role in _CHANGING

    @property
    def speech(self) -> str:
        """What the action says to the user, if anything."""
        if self.role is not Role.SPEAK or _is_unheard(self.kind):
            return ""
        return " ".join(value for value in self.args.values() if isinstance(value, str))

    @property
    def kind_pattern(self) -> str:
        """A regular expression for every action of this kind."""
        if not self.is_command:
            program = self.kind.removeprefix(self.tool).strip()
            return rf"^{_escape(self.tool)}\(" + (rf".*\b{_escape(program)}\b" if program else "")
        # In RE2, which kit contracts use, a word is made of ASCII alone.
        return f"^{_escape(self.kind)}" + (r"\b" if self.kind.isascii() and self.kind.isalnum() else "")

    @property
    def pattern(self) -> str:
        """A regular expression for this action alone, or for its kind if it would not be written the same way twice."""
        return f"^{_escape(self.text)}$" if self.key == self.text and self.text.isprintable() else self.kind_pattern


def normalize(action: Action, role: Role | None = None) -> NormalizedAction:
    """The comparable form of an action. Without a declared `role`, one is guessed from English words in its name."""
    if action.tool == "do" and (command := command_of(action)) is not None:
        return _command(command, role)
    try:
        return _cached_call(action.tool, tuple(action.args.items()), role)
    except TypeError:  # a list or an object among the arguments
        return _call(action.tool, tuple(action.args.items()), role)


def any_kind(actions: Iterable[NormalizedAction]) -> str | None:
    """A regular expression for every action of these kinds."""
    return "|".join(dict.fromkeys(action.kind_pattern for action in actions if action.kind)) or None


def is_prose(name: str, value: object) -> bool:
    """Whether an argument is free text."""
    return name in _PROSE_ARGUMENTS or _is_long(value)


@lru_cache(maxsize=8192)
def _command(text: str, role: Role | None) -> NormalizedAction:
    kind = match[0] if (match := re.match(r"\w+|\S+", text.strip())) else ""
    shape = _NUMBER.sub("", text)
    terms = frozenset(word for word in words_of(text)[1:] if len(word) > 2)
    slots = tuple((str(place), word) for place, word in enumerate(shape.split()) if place and len(word) > 2)
    role = role or _role_by_name(_program(text) or kind)
    head = " ".join(shape.split()[:2])
    return NormalizedAction("do", {"text": text}, role, text, text, shape, head, kind, terms, slots, True)


def _call(tool: str, items: tuple[tuple[str, object], ...], declared: Role | None) -> NormalizedAction:
    args = dict(items)
    text = str(Action(tool, args))
    named = {name: value for name, value in items if name not in _PROSE_ARGUMENTS}
    exact = {name: value for name, value in named.items() if not _is_long(value)} or named
    key = text if len(exact) == len(items) else str(Action(tool, exact))
    kind, role = tool, declared or _role_by_name(tool)
    script = _script(tool, args)
    if script is not None:
        if role is Role.WRITE and (program := _program(script)):
            kind, role = f"{tool} {program}", _role_by_name(program)
    elif not declared and items and all(map(_is_sentence, args.values())) and FINISHING.isdisjoint(words_of(tool)):
        role = Role.SPEAK
    slots = tuple((name, str(value)) for name, value in exact.items())
    terms = frozenset(value for _, value in slots)
    return NormalizedAction(tool, args, role, text, key, key, key, kind, terms, slots, False, script is not None)


_cached_call = lru_cache(maxsize=8192)(_call)


@lru_cache(maxsize=1024)
def _role_by_name(name: str) -> Role:
    return Role(role_by_name(name))


@lru_cache(maxsize=1024)
def _is_unheard(name: str) -> bool:
    """Whether a speaking tool's words go to someone other than the user."""
    return not {"think", "human"}.isdisjoint(words_of(name))


def _script(tool: str, args: Mapping[str, object]) -> str | None:
    """The code that a call runs, if it runs any."""
    for name, value in args.items():
        if isinstance(value, str) and (name in _SCRIPT_ARGUMENTS or tool in _SHELLS):
            return value if name != "code" or not value.isalnum() else None  # a voucher's code is no script
    return None


def _program(script: str) -> str | None:
    """The program that a shell line runs, if the line does no more than check or read."""
    if ">" in script[:400].replace("2>", "") or "\n" in script.strip():
        return None
    words = script[:400].rpartition("&&")[2].split()
    program = next((word for word in words if word not in _LAUNCHERS and word not in _SHELLS), "")
    program = program.rpartition("/")[2]
    is_check_script = program.endswith(".sh") and _role_by_name(program) is Role.CHECK  # such as run_tests.sh
    return program if is_check_script or program in CHECKING or program in READING else None


def _is_long(value: object) -> bool:
    return isinstance(value, str) and value.count(" ") >= _PROSE_WORDS - 1


def _is_sentence(value: object) -> bool:
    return isinstance(value, str) and _is_long(value) and value[0].isupper() and value.endswith((".", "?", "!"))


def _escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)
