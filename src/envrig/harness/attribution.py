"""Separates, in a recorded episode, what the environment said from what a contract wrote."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from envrig.core.episode import Episode, InvalidTurn
from envrig.core.types import Action
from envrig.harness import json_text


@dataclass(frozen=True, slots=True)
class AttributedTurn:
    """What the agent was shown in one turn, divided by who wrote it. Nothing that was hidden from it is here."""

    action: Action | None
    environment: str
    harness: str
    goal: str | None = None
    staged: bool = False
    """Whether a Stage played the action, and showed it as one of the agent's earlier turns."""
    slip: InvalidTurn | None = None


def attributed_turns(episode: Episode) -> list[AttributedTurn]:
    """The opening, which has no action, then the earlier turns that a Stage showed, then the agent's steps."""
    history, openings = episode.history, episode.true_openings
    before = [*openings, *(answer.text for _, answer in episode.staged)]
    opening = history.opening if history else episode.first
    # Without the true opening (no harness, or an older record), nothing shows that a contract wrote any of it.
    turns = [AttributedTurn(None, *_divide(opening.text, before if openings else [opening.text]))]
    for action, seen in history.turns if history else ():
        turns.append(AttributedTurn(action, *_divide(seen.text, before), seen.goal, staged=True))
    for step in episode.steps:
        text, true = step.shown.text, [answer.text for _, answer in step.effects]
        if step.shown.goal is not None:  # a Chain's next leg
            true += openings or [text]
        parts = ("", text) if step.blocked else _divide(text, true or [text])
        turns.append(AttributedTurn(step.action, *parts, step.shown.goal, slip=step.slip))
    return turns


def _divide(shown: str, true: Sequence[str]) -> tuple[str, str]:
    """(the environment's, the harness's). Text that a contract only cut or redacted stays the environment's."""
    if shown in true:
        return shown, ""
    if (data := json_text.parse(shown)) is not None:
        notes = list(_pop_notes(data, "\n".join(true)))
        return (json_text.dump(data), "\n".join(notes)) if notes else (shown, "")
    for text in sorted(true, key=len, reverse=True):
        if text and shown.startswith(text):
            rest, others = shown[len(text) :].strip(), [other for other in true if other != text]
            said, written = _divide(rest, others) if rest else ("", "")
            return f"{text}\n{said}".strip(), written
    said_lines, written_lines = list[str](), list[str]()
    for line in shown.split("\n"):
        (said_lines if _comes_from(line, true) else written_lines).append(line)
    return "\n".join(said_lines).strip(), "\n".join(written_lines).strip()


def _pop_notes(data: Any, true: str) -> Iterator[str]:
    """Removes the texts under keys that the true answer lacks, from an object or the last object of an array."""
    target = data[-1] if isinstance(data, list) and data else data
    for key, value in list(target.items()) if isinstance(target, dict) else ():
        is_new = json_text.dump(key) not in true and key.isascii()  # others may be escaped there
        if is_new and isinstance(value, str) and value not in true:  # or the key was only redacted
            yield target.pop(key)


def _comes_from(line: str, true: Sequence[str]) -> bool:
    """Whether the line is a piece of a true text, or starts or ends as one of its lines does."""
    piece = line.strip().removesuffix(json_text.CUT)
    if any(piece in text for text in true):
        return True
    words = re.findall(r"\w+", piece)
    lines = (re.findall(r"\w+", known) for text in true for known in text.split("\n"))
    return any(2 * _shared_ends(words, known) >= len(words) > 0 for known in lines)


def _shared_ends(words: Sequence[str], known: Sequence[str]) -> int:
    """How many words the two have in common at their start and at their end."""
    ends = zip(words, known, strict=False), zip(reversed(words), reversed(known), strict=False)
    return sum([*(one == other for one, other in pairs), False].index(False) for pairs in ends)
