"""One call to a model, in a form that no API dictates."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from envrig.core.rates import seed_of
from envrig.core.types import Tool
from envrig.models.chat import Call, Message

NO_REPLY = "(no reply)"
"""Replaces an empty message in the history, which several servers reject."""


class Feature(StrEnum):
    """What a server may reject, other than a field of the request."""

    BARE_CHOICES = "a string at the root of a schema"
    RESPONSES_API = "the Responses API"
    REASONING = "earlier reasoning in the history"
    STALE_THINKING = "thinking that was signed for other tools or another history"
    MISSING_REASONING = "an assistant message without reasoning_content"
    TWO_KEY_HEADERS = "x-api-key beside authorization"


@dataclass(frozen=True, slots=True)
class Request:
    """The arguments of `Model.complete`, and what to leave out for this server."""

    messages: Sequence[Message]
    tools: Sequence[Tool] = ()
    schema: Mapping[str, Any] | None = None
    strict: bool = False
    """Whether the schema meets the rules of OpenAI's strict mode."""
    seed: int | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    rejected: frozenset[str] = frozenset()
    """The fields and `Feature`s that the server does not take."""

    def without(self, rejected: str) -> "Request":
        return replace(self, rejected=self.rejected | {rejected})

    def with_choices(self, choices: Sequence[str]) -> "Request":
        schema: dict[str, Any] = {"type": "string", "enum": list(dict.fromkeys(choices))}
        if Feature.BARE_CHOICES in self.rejected:
            properties = {"choice": schema}
            schema = {"type": "object", "properties": properties, "required": ["choice"], "additionalProperties": False}
        return replace(self, schema=schema, strict=True)

    def with_schema_in_prompt(self) -> "Request":
        """The same request for a server that will not enforce the schema."""
        words = f"Reply with only JSON that fits this schema: {json.dumps(self.schema, ensure_ascii=False)}"
        *earlier, last = self.messages
        if last["role"] == "user" and isinstance(last["content"], str):
            return replace(self, schema=None, messages=[*earlier, {**last, "content": f"{last['content']}\n\n{words}"}])
        return replace(self, schema=None, messages=[*self.messages, {"role": "user", "content": words}])


def wire_name(name: str) -> str:
    """A tool's name within the letters and length that hosted APIs allow."""
    plain = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    return name if plain == name and 0 < len(name) <= 64 else f"{plain[:56]}_{seed_of(name) % 0x10000:04x}"


def parameters_of(tool: Tool) -> dict[str, Any]:
    """The tool's schema, with the two keys that hosted APIs require."""
    return {"type": "object", "properties": {}, **tool.parameters}


def function_of(call: Call) -> dict[str, str]:
    """A call's name and arguments for the history, valid even where what the model wrote was not."""
    return {"name": wire_name(call.name), "arguments": json.dumps(call.args, ensure_ascii=False)}


def assistant_message(text: str, calls: Sequence[Call] = ()) -> dict[str, Any]:
    """A reply as a message of Chat Completions."""
    if not calls:
        return {"role": "assistant", "content": text or NO_REPLY}
    tool_calls = [{"id": call.id, "type": "function", "function": function_of(call)} for call in calls]
    return {"role": "assistant", "content": text or None, "tool_calls": tool_calls}
