"""Asks a model to write skills from one task's episodes. It sees what the agent saw, and each episode's outcome."""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from importlib.resources import files
from typing import Any

from pydantic_core import from_json

from envrig.core.episode import SERVER_SLIPS, Episode
from envrig.core.errors import EpisodeError, RunStopped
from envrig.design.model.quoting import Limits, quote
from envrig.diagnosis.words import clip
from envrig.harness.attribution import AttributedTurn, attributed_turns
from envrig.models.chat import ContextFull
from envrig.runtime.recorded_model import RecordedModel
from envrig.train.skills.skill import Skill

MOST_SKILLS = 3
_LENGTHS = {"title": 80, "description": 400, "content": 1200}
_GOAL = 1000
_CHARACTER_LIMITS = (8000, 2000)
"""The character limit for one episode. The second is tried if the first overflows the model's context."""
_MIN_WIDTH, _MAX_WIDTH = 60, 1000
_RETRY_PROMPT = "That was not JSON of the form asked for, or a text in it was empty or too long. Answer again, briefly."


def _object_schema(**properties: object) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


_SKILL = _object_schema(**{name: {"type": "string", "maxLength": most} for name, most in _LENGTHS.items()})
_SCHEMA = _object_schema(skills={"type": "array", "items": _SKILL, "maxItems": MOST_SKILLS})


def contrast(settings: Iterable[Collection[Episode]], value: Callable[[Episode], float]) -> list[Episode]:
    """Pick the shortest of the best episodes and the longest of the worst, or only one if all have the same value.

    `settings` holds a task's episodes, grouped by harness. Both come from the same harness where possible, since a
    win that is shorter only because of a Stage shows nothing that the agent did better.
    """
    groups = [[e for e in episodes if e.verdict and e.steps] for episodes in settings]
    mixed = [group for group in groups if len(set(map(value, group))) > 1]
    pool = max(mixed, key=len) if mixed else [episode for group in groups for episode in group]
    if not pool:
        return []
    ranked = sorted(pool, key=lambda episode: (-value(episode), len(episode.steps)))
    best, worst = ranked[0], ranked[-1]
    return [best, worst] if value(best) > value(worst) else [best] if best.won else [worst]


async def induce(model: RecordedModel, episodes: Sequence[Episode]) -> list[Skill] | None:
    """Ask for up to three skills from the episodes that `contrast` picked. Return None if no reply was usable."""
    for limit in _CHARACTER_LIMITS:
        try:
            written = await _ask(model, "\n\n".join(_transcript(episode, limit) for episode in episodes))
        except ContextFull:
            continue
        except EpisodeError as error:  # otherwise an outage would look like a task that yields no skills
            raise RunStopped(str(error)) from None
        goal, task = _line(clip(episodes[0].goal, _GOAL)), _line(episodes[0].task)
        source = ((goal,) if goal else (), (task,) if task else ())
        return None if written is None else [Skill(*texts, *source) for texts in written]
    return None


async def _ask(model: RecordedModel, transcripts: str) -> list[tuple[str, str, str]] | None:
    rules = files(__package__).joinpath("induction.md").read_text(encoding="utf-8")
    messages = [{"role": "system", "content": rules}, {"role": "user", "content": transcripts}]
    reply = await model.ask(messages, _SCHEMA)
    if (written := _read(reply)) is not None:
        return written
    again = [
        {"role": "assistant", "content": clip(reply, 500) or "(no reply)"},
        {"role": "user", "content": _RETRY_PROMPT},
    ]
    return _read(await model.ask([*messages, *again], _SCHEMA))


def _read(reply: str) -> list[tuple[str, str, str]] | None:
    try:  # a reply that was cut off at the token limit may still hold complete skills
        data = from_json(reply.encode(errors="replace"), allow_partial=True)
    except ValueError:
        return None
    entries = data.get("skills") if isinstance(data, dict) else None
    if not isinstance(entries, list):
        return None
    valid = []
    for entry in entries:
        if isinstance(entry, dict) and all(isinstance(entry.get(name), str) for name in _LENGTHS):
            title, description, content = texts = [_line(entry[name]) for name in _LENGTHS]
            if all(0 < len(text) <= most for text, most in zip(texts, _LENGTHS.values(), strict=True)):
                valid.append((title, description, content))
    return valid[:MOST_SKILLS] if valid or (not entries and reply.rstrip().endswith("}")) else None


def _line(text: str) -> str:
    return " ".join("".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text).split())


def _transcript(episode: Episode, characters: int) -> str:
    first, *turns = attributed_turns(episode)
    width = max(_MIN_WIDTH, min(_MAX_WIDTH, characters // (2 * len(turns))))
    lines = [_step(turn, width) for turn in turns if turn.slip not in SERVER_SLIPS]
    if (extra := len(lines) - characters // (2 * _MIN_WIDTH)) > 0:
        head = (len(lines) - extra) // 2
        lines[head : head + extra] = [f"({extra} more steps)"]
    score = episode.verdict.score if episode.verdict else 0
    ending = ("won" if episode.won else "lost") + (f" with a score of {score:.2f}" if 0 < score < 1 else "")
    opening = f"Goal: {_quoted(episode.goal, characters // 4)}\nFirst: {_answer(first, characters // 4)}"
    return "\n".join([f"An episode that was {ending}.", opening, *lines])


def _step(turn: AttributedTurn, width: int) -> str:
    goal = "" if turn.goal is None else f"\nNew goal: {_quoted(turn.goal, _MAX_WIDTH)}"
    return f"{'(given) ' * turn.staged}{_quoted(str(turn.action or ''), width)} -> {_answer(turn, width)}{goal}"


def _answer(turn: AttributedTurn, width: int) -> str:
    if not turn.harness:
        return _quoted(turn.environment, width)
    said = f"{_quoted(turn.environment, width)} " if turn.environment else ""
    return f"{said}(harness: {_quoted(turn.harness, width)})"


def _quoted(text: str, width: int) -> str:
    return quote(text, Limits(text=width, value=width, steps=0))
