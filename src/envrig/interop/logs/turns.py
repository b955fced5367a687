"""Finds the goal and the agent's turns in a list of chat messages."""

import re
from collections.abc import Sequence
from contextlib import suppress

from pydantic_core import from_json

from envrig.core.episode import InvalidTurn
from envrig.core.types import Action, as_action
from envrig.interop.logs.dialects import Message
from envrig.interop.logs.reader import Source, Turn
from envrig.interop.logs.values import at, decoded, first_of, object_of, result_of, text_of, word_of
from envrig.models.reading import read_call, split_reasoning

_MARKED = re.compile(
    r"<action>(?P<tagged>[^<]{1,2000})</action>"
    r"|^[ \t*]*action(?: \d+)?[ *]*:[ \t*]*\n?(?P<labelled>.+)$"
    r"|^> (?P<prompted>.+)$"
    r"|^```(?:bash|sh|action)\n(?P<fenced>(?s:.{1,2000}?))\n```",
    re.IGNORECASE | re.MULTILINE,
)
THOUGHT = re.compile(r"(?:think|thought)\s*[:\[]", re.IGNORECASE)
_OBSERVATION = re.compile(r"\Aobservation(?: \d+)?:\s*", re.IGNORECASE)
_LONGEST_COMMAND = 12


def read_messages(messages: Sequence[Message], source: Source, *, commands: bool = True) -> tuple[str, list[Turn]]:
    """The user's opening words and the assistant's turns, from messages that `as_chat` gave.

    With `commands`, the assistant's text in a conversation that has no tool call is searched for a command.
    """
    commands = commands and not any(m.get("tool_calls") or m.get("function_call") for m in messages)
    goal: list[str] = []
    turns: list[Turn] = []
    waiting: list[tuple[object, Turn]] = []
    earlier: list[tuple[object, Turn]] = []
    for message in messages:
        role = message["role"]
        if role == "assistant":
            earlier += [(call_id, turn) for call_id, turn in waiting if call_id is not None]
            waiting = calls_of(message, source) or [(None, Turn(said)) for said in _spoken(message, commands)]
            turns += [turn for _, turn in waiting if turn.action.tool]
        elif role == "tool":
            if answered := _answered(message.get("tool_call_id"), waiting, earlier):
                answered.answer = result_of(message.get("content"))
                answered.failed = word_of(message.get("status")) == "error" or message.get("failed")
        elif role == "user":
            text = text_of(message.get("content"))
            if not turns or (not goal and len(turns) == 1 and is_reply(turns[0])):  # the assistant may greet first
                goal.append(text)
            if waiting:
                waiting.pop(0)[1].answer = _OBSERVATION.sub("", text)
            elif turns and text:
                hear(turns[-1], text, source)
    return "\n".join(goal), turns


def read_prompt(messages: Sequence[Message]) -> tuple[str, str]:
    """The goal and the opening of a prompt. Any turns in it were written beforehand, and are not the agent's."""
    start = max((number for number, m in enumerate(messages, 1) if m["role"] == "assistant"), default=0)
    asked = [number for number, m in enumerate(messages) if m["role"] == "user"]
    asked = [number for number in asked if number >= start] or asked[-1:]
    rest = (m for number, m in enumerate(messages) if m["role"] != "system" and number not in asked)
    opening = "\n".join(f"{m['role']}: {text}" for m in rest if (text := text_of(m.get("content"))))
    return "\n".join(text_of(messages[number].get("content")) for number in asked), opening


def reply(text: str) -> Action:
    """The action of saying something to the user."""
    return Action("reply", {"text": text})


def is_reply(turn: Turn) -> bool:
    return turn.action.tool == "reply"


def hear(last: Turn, text: str, source: Source) -> None:
    """Add a user's message to the agent's last turn, if that spoke to the user. A tool's result is left as it is."""
    if is_reply(last):
        last.answer = f"{last.answer}\n{text}".strip()
    else:
        source.skip("user message after a tool's result")


def call_turn(name: str, arguments: object) -> Turn:
    """A tool call. It is an invalid turn if its arguments cannot be read."""
    if isinstance(arguments, str):
        with suppress(ValueError, TypeError):  # several times as quick as the lenient reading
            if isinstance(value := from_json(arguments, allow_inf_nan=False), dict):
                return Turn(Action(name, value))
    call = read_call("", name, arguments)
    return Turn(Action(call.name, call.args), call.problem or "", InvalidTurn.INVALID if call.problem else None)


def calls_of(message: Message, source: Source) -> list[tuple[object, Turn]]:
    """The id and turn of each tool call. One with no name is counted, and is listed only to absorb its result."""
    entries = message.get("tool_calls") or message.get("function_call")
    if not (entries := entries or at(message.get("additional_kwargs"), "tool_calls")):  # LangChain's place for them
        return []
    calls: list[tuple[object, Turn]] = []
    for entry in entries if isinstance(entries := decoded(entries), list) else [entries]:
        outer = object_of(decoded(entry))
        inner = object_of(outer.get("function")) or outer
        name, arguments = inner.get("name", outer.get("function")), first_of(inner, "arguments", "input", "args")
        if custom := object_of(outer.get("custom")):
            name, arguments = custom.get("name"), {"input": custom.get("input")}
        if not isinstance(name, str) or not name:
            source.skip("tool call with no name")
        calls.append((outer.get("id"), call_turn(name if isinstance(name, str) else "", arguments)))
    return calls


def words_in(message: Message) -> str:
    """An assistant's text, without its reasoning."""
    return split_reasoning(text_of(message.get("content") or message.get("refusal")))[1]


def _spoken(message: Message, commands: bool) -> list[Action]:
    """The action in an assistant's text: a command in a text game, or else a reply to the user."""
    text = words_in(message)
    if commands:
        if marked := list(_MARKED.finditer(text)):
            text = next(filter(None, marked[-1].groups())).strip()
            return [] if THOUGHT.match(text) else [as_action(text)]
        if THOUGHT.match(text):
            return []
        if text[:1].islower() and "\n" not in text and len(text.split()) <= _LONGEST_COMMAND:
            return [as_action(text)]
    return [reply(text)] if text else []


def _answered(call_id: object, waiting: list[tuple[object, Turn]], earlier: list[tuple[object, Turn]]) -> Turn | None:
    """Take the unanswered call with this id, or else the next one of the latest message."""
    for calls in (waiting, earlier):
        for index, (known, _) in enumerate(calls):
            if known == call_id:
                return calls.pop(index)[1]
    return waiting.pop(0)[1] if waiting else None
