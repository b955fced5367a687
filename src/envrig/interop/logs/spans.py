"""Rebuilds a conversation from the model calls and tool calls of a trace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from envrig.core.types import Action
from envrig.interop.logs.dialects import ROLES, Message, as_chat, is_message
from envrig.interop.logs.reader import Entry, Record, Source, Turn, facts_of
from envrig.interop.logs.turns import call_turn, calls_of, hear, read_prompt, reply, words_in
from envrig.interop.logs.values import at, decoded, first_of, list_of, object_of, result_of, text_of, word_of


@dataclass(frozen=True, slots=True)
class Span:
    """A model call, a tool call, or anything else that a trace times."""

    kind: Literal["model", "tool", "other"]
    id: object
    parent: object
    name: str
    input: object
    output: object
    error: str | None
    call_id: object = None


def read_spans(spans: Sequence[Span], fields: Entry, key: str, source: Source) -> Iterator[Record]:
    """The episode in one trace's spans, which are in order of their start. `fields` has its `scores` by name."""
    conversation = _Conversation(source)
    nested = {str(span.id) for span in spans if span.kind == "tool" and span.id}
    answered = {str(span.id) for span in spans if span.kind == "model" and span.id and span.output}
    error = None
    for span in spans:
        if str(span.parent) in nested:  # a tool's own work, such as a subagent's
            nested.add(str(span.id))
            if span.kind == "model":
                source.skip("model call inside a tool")
        elif span.kind == "tool":
            conversation.add_tool_call(span)
        elif span.kind == "model" and str(span.parent) not in answered:  # two libraries may record one call
            conversation.add_model_call(span)
            error = span.error
    if not conversation.turns and not error:
        source.skip("trace with no recorded message or tool call")
        return
    requests = (_messages(span.input, "user", Source(source.file)) for span in spans if span.kind == "other")
    goal = conversation.goal or next(filter(None, (read_prompt(request)[0] for request in requests)), "")
    facts = object_of(fields.get("scores")) | facts_of(fields) | {"error": error}
    yield Record(goal, conversation.turns, facts, fields, conversation.opening, key)


@dataclass(slots=True)
class _Conversation:
    """Each model call repeats what went before, and each tool call shows up again as a span of its own."""

    source: Source
    goal: str = ""
    opening: str = ""
    turns: list[Turn] = field(default_factory=list)
    by_id: dict[str, Turn] = field(default_factory=dict)
    waiting: list[Turn] = field(default_factory=list)
    heard: object = None

    def add_model_call(self, span: Span) -> None:
        given = _messages(span.input, "user", self.source)
        for holder in (span.input, span.output):
            self.source.add_tools(at(decoded(holder), "tools"))
        if not self.turns and not self.goal:
            self.goal, self.opening = read_prompt(given)
        start = max((number for number, m in enumerate(given, 1) if m["role"] == "assistant"), default=0)
        self._add_answers(given[start:], start)
        if not (said := _messages(span.output, "assistant", self.source)) and not span.error:
            self.source.skip("model call with no recorded output")
        for message in (message for message in said if message["role"] == "assistant"):
            self._add_message(message)

    def add_tool_call(self, span: Span) -> None:
        arguments = decoded(span.input)
        named = [turn for turn in self.waiting if turn.action.tool in span.name.replace(":", " ").split()]
        turn = self.by_id.get(str(span.call_id)) if span.call_id else None
        turn = turn or next((turn for turn in named if turn.action.args == arguments), named[0] if named else None)
        if turn is None:
            plain = arguments if arguments is None or isinstance(arguments, dict) else {"input": arguments}
            self.turns.append(turn := call_turn(span.name.removeprefix("execute_tool "), plain))
        elif not turn.action.args and isinstance(arguments, dict):  # some libraries record them on this span alone
            turn.action = Action(turn.action.tool, arguments)
        self._answer(turn, result_of(span.output) or span.error or "", bool(span.error))

    def _add_answers(self, messages: list[Message], start: int) -> None:
        results = [message for message in messages if message["role"] == "tool"]
        in_order = list(self.waiting) if len(results) == len(self.waiting) else []
        for number, message in enumerate(results):
            turn = self.by_id.get(str(message.get("tool_call_id")))
            if turn := turn or (in_order[number] if in_order else None):
                self._answer(turn, result_of(message.get("content")), message.get("status") == "error")
        words = "\n".join(text_of(message.get("content")) for message in messages if message["role"] == "user")
        if words and (start, words) != self.heard:
            if self.turns:
                hear(self.turns[-1], words, self.source)
            self.heard = (start, words)

    def _add_message(self, message: Message) -> None:
        """A model call may be recorded twice, so a turn that is still unanswered is not added again."""
        calls = calls_of(message, self.source)
        for call_id, turn in calls:
            known = self.by_id.get(str(call_id))
            if turn.action.tool and not any(known is other and other.action == turn.action for other in self.waiting):
                self.turns.append(turn)
                self.waiting.append(turn)
                self.by_id |= {str(call_id): turn} if call_id else {}
        if not calls and (text := words_in(message)) and self.turns[-1:] != [Turn(reply(text))]:
            self.turns.append(Turn(reply(text)))

    def _answer(self, turn: Turn, text: str, failed: bool) -> None:
        turn.answer, turn.failed = text or turn.answer, failed or turn.failed
        self.waiting = [other for other in self.waiting if other is not turn]


def _tool_role(item: object) -> object:
    """Langfuse's LangChain.js handler puts a tool's name where the role belongs."""
    message = object_of(item)
    if "additional_kwargs" in message and word_of(message.get("role")) not in ("", *ROLES):
        return message | {"role": "tool"}
    return item


def _messages(value: object, role: str, source: Source) -> list[Message]:
    """The messages in a request or a response. Anything that holds none is the text of one message by `role`."""
    data = decoded(value)
    plain = object_of(data)
    if choices := list_of(first_of(plain, "choices", "candidates")):
        plain = object_of(choices[0])
    inner = first_of(plain, "messages", "message", "contents", "output", "input", "content")
    for items in ([plain], list_of(data), inner if isinstance(inner, list) else [inner]):
        if any(map(is_message, map(object_of, items))):
            return as_chat(map(_tool_role, items), source)
    if role == "user" and not isinstance(data, str):
        value = first_of(plain, "input", "prompt", "contents")
    return [{"role": role, "content": value}] if value and data not in ("None", {}) else []
