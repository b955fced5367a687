"""Parses a choice into a verb and words, each of which may have a role in the goal."""

import re
from functools import lru_cache
from typing import NamedTuple

from envrig.core.types import Action, Choice, command_of

_WORD = re.compile(r"(\w+)([.,;:!?]|\s*$)?")
_FILLER = frozenset("a an and at for from in into is it of on some the then to with".split())  # noqa: SIM905
_MAX_GOAL_WORDS = 24
_MAX_CHOICE_WORDS = 6
_MAX_OPTIONS = 5000

# A clause's last word tends to say where or how (ENDING), and its earlier words name the object (SUBJECT).
SUBJECT, ENDING, OTHER = "<subject>", "<ending>", "_"


class Option(NamedTuple):
    """A choice, parsed for one goal."""

    label: str
    """In lower case, like the text in which it is looked for."""
    kind: str
    """Its words without numbers, so that what is learned of one numbered thing holds for the next."""
    shape: str
    """Its verb, and the roles of its other words. This is what carries over to things never seen."""
    tail: str
    """Its last word, which is looked for in the latest text."""
    on_subject: bool


class Goal(dict[str, Option]):
    """The roles of a goal's words. Looking up a choice's label parses it, and caches the result."""

    def __init__(self, text: str) -> None:
        self.text = text
        found = [(word, end) for word, end in _WORD.findall(text.lower() + ".") if word not in _FILLER]
        self.roles = {word: ENDING if end else SUBJECT for word, end in found[-_MAX_GOAL_WORDS:]}
        self.endings = [word for word, role in self.roles.items() if role == ENDING]

    def __missing__(self, label: str) -> Option:
        if len(self) >= _MAX_OPTIONS:
            self.clear()
        verb, *rest = [word for word, _ in _WORD.findall(label.lower())] or [OTHER]
        words = [word for word in rest if word not in _FILLER and (word in self.roles or not word.isdigit())]
        words = words[:_MAX_CHOICE_WORDS]
        kind, shape = " ".join((verb, *words)), self.shape(verb, words)
        option = self[label] = Option(label.lower(), kind, shape, (verb, *words)[-1], SUBJECT in shape)
        return option

    def shape(self, verb: str, words: list[str]) -> str:
        # A verb that ends a clause, as in "then submit", is a way to finish, whatever it is called.
        return " ".join((ENDING if verb in self.endings else verb, *(self.roles.get(word, OTHER) for word in words)))


parse_goal = lru_cache(maxsize=512)(Goal)


def label_of(choice: Choice) -> str:
    """A command as it stands, or a tool's name and the values of its arguments."""
    if not isinstance(choice, Action):
        return choice
    if (command := command_of(choice)) is not None:
        return command
    return " ".join([choice.tool, *[str(choice.args[name]) for name in sorted(choice.args)]])
