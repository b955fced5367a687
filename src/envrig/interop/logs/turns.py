"""The goal and the turns in a list of chat messages, or in a transcript."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from envrig.core.episode import InvalidTurn
from envrig.core.types import Action, as_action
from envrig.models.reading import read_call, split_reasoning

_ROLES = {"system", "developer", "user", "assistant", "tool", "function"}
_MARKED = re.compile(
    r"<action>(?P<tagged>[^<]{1,2000})</action>"
    r"|^[ \t*]*action(?: \d+)?[ *]*:[ \t*]*\n?(?P<labelled>.+)$"
    r"|^> (?P<prompted>.+)$"
    r"|^```(?:bash|sh|action)\n(?P<fenced>(?s:.{1,2000}?))\n```",
    re.IGNORECASE | re.MULTILINE,
)
_THOUGHT = re.compile(r"(?:think|thought)\s*[:\[]", re.IGNORECASE)
_OBSERVATION = re.compile(r"\Aobservation(?: \d+)?:\s*", re.IGNORECASE)
_LONGEST_COMMAND = 12


@dataclass(slots=True)
class Turn:
    action: Action
    answer: str = ""
    slip: InvalidTurn | None = None
    failed: bool = False
    """Whether the log itself marks the answer as an error."""
    blocked: bool = False


def lowered(record: Mapping[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items()}


def object_of(value: object) -> dict[str, Any]:
    """A JSON object with its keys in lower case. Any other value has none."""
    return lowered(value) if isinstance(value, Mapping) else {}


def read_messages(messages: Sequence[object]) -> tuple[str, list[Turn]]:
    """The user's opening words, and the assistant's turns. Raises ValueError."""
    plain = [_message(message, number) for number, message in enumerate(messages, 1)]
    has_calls = any(map(_calls, plain))
    goal: list[str] = []
    turns: list[Turn] = []
    waiting: list[tuple[object, Turn]] = []
    for message in plain:
        role, text = message["role"], text_of(message.get("content"))
        if role == "assistant":
            text = split_reasoning(text)[1]
            waiting = _calls(message) or [(None, Turn(action)) for action in _spoken(text, has_calls)]
            turns += [turn for _, turn in waiting]
        elif results := _parts(message, "tool_result"):
            for part in results:
                _answer(waiting, part.get("tool_use_id"), text_of(part.get("content")), part.get("is_error") is True)
        elif role in ("tool", "function"):
            _answer(waiting, message.get("tool_call_id"), text, message.get("status") == "error")
        elif role == "user" and turns:
            _answer(waiting, None, _OBSERVATION.sub("", text), False)
        elif role == "user":
            goal.append(text)
    return "\n".join(goal), turns


def read_transcript(problem: str, transcript: str) -> tuple[str, str, list[Turn]]:
    """The goal, the opening observation and the turns of lines that alternate `> action` and its answer."""
    opening = problem.strip().splitlines()
    turns: list[Turn] = []
    # A completion that follows a prompt ending in ">" starts with its action.
    prompted = bool(opening)
    for line in filter(None, map(str.strip, transcript.splitlines())):
        if line == ">":
            prompted = True
        elif line.startswith(">") or prompted:
            turns.append(Turn(as_action(line.lstrip("> "))))
            prompted = False
        elif turns:
            turns[-1].answer = f"{turns[-1].answer}\n{line}".lstrip()
        else:
            opening.append(line)
    acts = [turn for turn in turns if not _THOUGHT.match(str(turn.action))]
    return "".join(opening[-1:]), "\n".join(opening[:-1]), acts


def _message(message: object, number: int) -> dict[str, Any]:
    plain = lowered(message) if isinstance(message, Mapping) else {}
    plain["role"] = str(plain.get("role")).strip().lower()
    if plain["role"] not in _ROLES:
        roles = ", ".join(sorted(_ROLES))
        raise ValueError(f'message {number} is {message!r:.80}. A message is an object whose "role" is one of {roles}')
    return plain


def _calls(message: Mapping[str, Any]) -> list[tuple[object, Turn]]:
    entries = message.get("tool_calls") or message.get("function_call") or _parts(message, "tool_use")
    made: list[tuple[object, Turn]] = []
    for entry in entries if isinstance(entries, list) else [entries]:
        outer = lowered(entry) if isinstance(entry, Mapping) else {}
        inner = lowered(outer["function"]) if isinstance(outer.get("function"), Mapping) else outer
        if not isinstance(inner.get("name"), str):
            raise ValueError(f'the tool call {entry!r:.80} has no name. Give it {{"function": {{"name": ...}}}}')
        call = read_call("", inner["name"], inner.get("arguments", inner.get("input", inner.get("args"))))
        slip = InvalidTurn.INVALID if call.problem else None
        made.append((outer.get("id"), Turn(Action(call.name, call.args), call.problem or "", slip)))
    return made


def _spoken(text: str, has_calls: bool) -> list[Action]:
    """The action in an assistant's text: a command in a text game, or else a reply to the user."""
    if not has_calls:
        if marked := list(_MARKED.finditer(text)):
            text = next(filter(None, marked[-1].groups())).strip()
            return [] if _THOUGHT.match(text) else [as_action(text)]
        if _THOUGHT.match(text):
            return []
        if text[:1].islower() and "\n" not in text and len(text.split()) <= _LONGEST_COMMAND:
            return [as_action(text)]
    return [Action("reply", {"text": text})] if text else []


def _answer(waiting: list[tuple[object, Turn]], call_id: object, text: str, failed: bool) -> None:
    if waiting:
        _, turn = waiting.pop(next((index for index, (known, _) in enumerate(waiting) if known == call_id), 0))
        turn.answer, turn.failed = text, failed


def _parts(message: Mapping[str, Any], kind: str) -> list[Mapping[str, Any]]:
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    return [part for part in parts if isinstance(part, Mapping) and part.get("type") == kind]


def text_of(content: object) -> str:
    if content is None or isinstance(content, str):
        return (content or "").replace("\r\n", "\n").strip()
    parts = [lowered(part) for part in content if isinstance(part, Mapping)] if isinstance(content, list) else []
    if parts and all("type" in part for part in parts):
        return "\n".join(text_of(part["text"]) for part in parts if "text" in part)
    return json.dumps(content, ensure_ascii=False)
