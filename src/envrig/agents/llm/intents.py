"""Parses a model's reply that has no tool calls."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from envrig.agents.llm.templates import note
from envrig.core.episode import InvalidTurn
from envrig.core.types import DO, Action, Tool, as_action
from envrig.models.chat import Reply
from envrig.models.reading import read_call, read_json, unfenced

ActionFormat: TypeAlias = Literal["tools", "text", "choice"]
ACTION_FORMATS = get_args(ActionFormat)

_ACTION = re.compile(r"<action>((?:(?!<action>).)*?)</action>", re.DOTALL | re.IGNORECASE)
_OPENED_CALL = re.compile(r'<action>\s*(?=\{\s*"(?:tool|name)")', re.IGNORECASE)
_FINISHED = re.compile(r"<finished\s?/?>(</finished>)?[\s.`*]*\Z", re.IGNORECASE)
_UNPARSED = re.compile(r"<\W{0,2}(tool.calls?|function=|python_tag)|\[TOOL_CALLS\]")


@dataclass(frozen=True, slots=True)
class Offer:
    """How the model may act on this turn. `choices` are keyed by the words that it is shown."""

    form: ActionFormat
    tools: tuple[Tool, ...]
    choices: Mapping[str, Action]
    can_reply: bool

    @property
    def commands(self) -> bool:
        """Whether bare text is an action."""
        return any(t.name == DO.name and list(t.parameters.get("properties", ())) == ["text"] for t in self.tools)


@dataclass(frozen=True, slots=True)
class PlainText:
    """A reply that holds no action."""

    text: str


@dataclass(frozen=True, slots=True)
class Finished:
    """The model says that it has finished, after `text`."""

    text: str


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A reply from which no action could be read. `message` is for the model, and `warning` for the user."""

    slip: InvalidTurn
    message: str
    warning: str | None = None


def intent_of(reply: Reply, offer: Offer) -> Action | PlainText | Finished | Unreadable:
    text = reply.text
    if reply.problem:
        return Unreadable(InvalidTurn.FORMAT, note("bad_action", reply.problem.rstrip("."), offer))
    # An action in a reply that was cut off may be only a thought.
    if reply.cut_off:
        return Unreadable(InvalidTurn.CUT_OFF, note("cut_off", offer))
    if offer.form == "choice" and text in offer.choices:
        return offer.choices[text]
    if offer.form == "tools":
        if _UNPARSED.search(text or reply.reasoning):
            return Unreadable(InvalidTurn.PARSER, note("unparsed"), note("parser_warning"))
    elif tagged := _ACTION.findall(text):
        return _tagged(tagged[-1], offer)
    elif call := _unclosed_call(text):
        return _tagged(call, offer)
    elif "<action>" in text.lower():
        return Unreadable(InvalidTurn.FORMAT, note("bad_action", "It has no </action>", offer))
    if reply.reasoning and not text:
        return Unreadable(InvalidTurn.FORMAT, note("only_reasoning", offer))
    if finished := _FINISHED.search(text):
        return Finished(text[: finished.start()].strip())
    if offer.form == "choice":
        return Unreadable(InvalidTurn.FORMAT, note("no_choice"), note("choice_warning"))
    return PlainText(text)


def without_later_calls(text: str) -> str:
    """The reply up to the end of the call that is run, if it leaves its tags open and goes on to further calls."""
    if _ACTION.search(text) or not (call := _unclosed_call(text)):
        return text
    before, _, rest = text.partition(call)
    return before + call if "<action>" in rest.lower() else text


def _unclosed_call(text: str) -> str | None:
    """The first call after an <action> that is never closed, if its JSON is whole.

    Small models leave the tag open and write on. Their later calls guess at results that they have not seen.
    """
    if not (opened := _OPENED_CALL.search(text)):
        return None
    try:
        _, end = json.JSONDecoder(strict=False).raw_decode(text, opened.end())
    except (ValueError, RecursionError):
        return None
    return text[opened.end() : end]


def _tagged(written: str, offer: Offer) -> Action | Finished | Unreadable:
    written = unfenced(written)
    if written in offer.choices:
        return offer.choices[written]
    if _FINISHED.match(written):
        return Finished("")
    if written and offer.commands and not re.match(r'\{\s*"(tool|name)"', written):
        return as_action(written)
    try:
        return _from_json(written)
    except ValueError as error:
        return Unreadable(InvalidTurn.FORMAT, note("bad_action", str(error).rstrip("."), offer))


def _from_json(written: str) -> Action:
    match read_json(written):
        case {"tool": str(name), **rest} | {"name": str(name), **rest}:
            wrapped = len(rest) == 1 and rest.keys() <= {"args", "arguments", "parameters"}
            call = read_call("", name, next(iter(rest.values())) if wrapped else rest)
            if call.problem:
                raise ValueError(call.problem)
            return Action(name, call.args)
    raise ValueError("It names no tool")
