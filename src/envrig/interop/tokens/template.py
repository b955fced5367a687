"""Turns messages into tokens with the chat template of the model in training."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from envrig.agents.llm.transcript import for_chat_template
from envrig.core.errors import InputError
from envrig.core.types import Tool
from envrig.models.chat import Call, Message

_MARK = "envrig7f3a"


class Template:
    """A Hugging Face tokenizer or processor, with the `options` of its template and the tokens that end a reply."""

    def __init__(self, chat: Any, options: Mapping[str, Any], stops: Sequence[int]) -> None:
        self._chat, self._options, self._stops = chat, options, stops
        self._tokenizer = getattr(chat, "tokenizer", chat)
        added = self._tokenizer.added_tokens_decoder
        self._special = {number: token.content for number, token in added.items() if token.special}
        self._special_text = re.compile("|".join(map(re.escape, self._special.values())))

    def opening(self, messages: Sequence[Message], tools: Sequence[Tool]) -> list[int]:
        """The prompt for an episode's first turn."""
        return self._encode(self._render(for_chat_template(messages), tools))

    def following(self, last_token: int, calls: Sequence[Call], messages: Sequence[Message]) -> list[int]:
        """The tokens between a reply that ended in `last_token` and the next reply.

        The reply's own tokens are never rendered again, because templates rewrite earlier turns, and the loss must
        see what the model saw. A placeholder is rendered instead, and all that follows it is kept.
        """
        placeholder: dict[str, Any] = {"role": "assistant", "content": "" if calls else _MARK}
        if calls:
            function = {"name": self._escaped(calls[0].name), "arguments": {"a": _MARK}}
            placeholder["tool_calls"] = [{"id": calls[0].id, "type": "function", "function": function}]
        names = {call.id: self._escaped(call.name) for call in calls}
        named = [{**m, "name": names[m["tool_call_id"]]} if m["role"] == "tool" else m for m in messages]
        text = self._render([{"role": "user", "content": "."}, placeholder, *named], ())
        ids = self._encode(text.partition(_MARK)[2])
        end = next((place for place, token in enumerate(ids) if token in self._stops), None)
        if end is None:
            raise InputError("The chat template ends the model's turn with none of its generation_config.eos_token_id.")
        return ids[end + (last_token in self._stops and last_token in self._special) :]

    def is_whole(self, reply: Sequence[int]) -> bool:
        """Whether the model ended the reply itself, rather than a limit on tokens."""
        return reply[-1] in self._stops

    def text_of(self, reply: Sequence[int]) -> str:
        return str(self._tokenizer.decode(reply, skip_special_tokens=True))

    def choice(self, choice: str) -> tuple[int, ...]:
        """The tokens of a whole reply that names a choice, in double quotes as the prompt asks."""
        return (*self._encode(self._escaped(json.dumps(choice, ensure_ascii=False))), self._end_of_turn)

    @cached_property
    def _end_of_turn(self) -> int:
        return self.following(-1, (), [{"role": "user", "content": "."}])[0]

    def _render(self, messages: Sequence[Message], tools: Sequence[Tool]) -> str:
        escaped = [self._escaped_values(message) for message in messages]
        options = {"tools": schemas(tools) or None, "add_generation_prompt": True, "tokenize": False, **self._options}
        return str(self._chat.apply_chat_template(escaped, **options))

    def _escaped_values(self, value: Any) -> Any:
        """Escape every string in a message, since a Stage's turns also have text in their calls' arguments."""
        if isinstance(value, Mapping):
            return {self._escaped(key): self._escaped_values(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._escaped_values(item) for item in value]
        return self._escaped(value) if isinstance(value, str) else value

    def _escaped(self, text: str) -> str:
        """Put a zero-width space into text that spells a special token, which could otherwise forge a turn."""
        whole = text.encode(errors="replace").decode()  # tokenizers refuse lone surrogates
        return self._special_text.sub(lambda found: f"{found[0][0]}\u200b{found[0][1:]}", whole)

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))


def schemas(tools: Sequence[Tool]) -> list[dict[str, Any]]:
    """The tools in the form that chat templates take."""
    plain = [{"name": t.name, "description": t.description, "parameters": dict(t.parameters)} for t in tools]
    return [{"type": "function", "function": tool} for tool in plain]
