"""Between messages and tokens, by the chat template of the model in training."""

import copy
import re
from collections.abc import Mapping, Sequence
from typing import Any

from trl.chat_template_utils import add_response_schema, parse_response, supports_tool_calling

from envrig.agents.llm.transcript import for_chat_template
from envrig.core.errors import InputError
from envrig.core.types import Tool
from envrig.models.chat import Call, Message
from envrig.models.reading import read_call, split_reasoning

_MARK = "envrig7f3a"
_USE_TEXT = 'Give Curriculum action_format="text", which needs no support for tools'


class Template:
    def __init__(self, trainer: Any, with_tools: bool) -> None:
        self._chat = trainer.processing_class
        self._tokenizer = getattr(self._chat, "tokenizer", self._chat)
        self._options = trainer.chat_template_kwargs
        self._stops: list[int] = trainer.eos_token_ids
        added = self._tokenizer.added_tokens_decoder
        self._special = {number: token.content for number, token in added.items() if token.special}
        self._special_text = re.compile("|".join(map(re.escape, self._special.values())))
        self._parser = _parser(self._chat) if with_tools else None

    def opening(self, messages: Sequence[Message], tools: Sequence[Tool]) -> list[int]:
        """The prompt for an episode's first turn."""
        return self._encode(self._render(for_chat_template(messages), tools))

    def following(self, last_token: int, calls: Sequence[Call], messages: Sequence[Message]) -> list[int]:
        """What lies between a reply that ended in `last_token` and the next one.

        The reply's own tokens are never rendered again, because templates rewrite earlier turns, and the loss must
        see what the model saw. A stand-in takes its place, and all that follows the stand-in is kept.
        """
        stand_in: dict[str, Any] = {"role": "assistant", "content": "" if calls else _MARK}
        if calls:
            function = {"name": self._inert(calls[0].name), "arguments": {"a": _MARK}}
            stand_in["tool_calls"] = [{"id": calls[0].id, "type": "function", "function": function}]
        names = {call.id: self._inert(call.name) for call in calls}
        named = [{**m, "name": names[m["tool_call_id"]]} if m["role"] == "tool" else m for m in messages]
        text = self._render([{"role": "user", "content": "."}, stand_in, *named], ())
        ids = self._encode(text.partition(_MARK)[2])
        end = next((place for place, token in enumerate(ids) if token in self._stops), None)
        if end is None:
            raise InputError("The chat template ends the model's turn with none of its generation_config.eos_token_id.")
        return ids[end + (last_token in self._stops and last_token in self._special) :]

    def is_whole(self, reply: Sequence[int]) -> bool:
        return reply[-1] in self._stops

    def read(self, reply: list[int], prompt: list[int], tools: Sequence[Tool]) -> tuple[str, str, tuple[Call, ...]]:
        """(reasoning, text, calls)."""
        if self._parser is None or not self.is_whole(reply):
            return *split_reasoning(self._tokenizer.decode(reply, skip_special_tokens=True)), ()
        parsed = parse_response(self._parser, reply, prefix=prompt, tools=schemas(tools))
        written = [call.get("function", call) for call in parsed.get("tool_calls") or ()]
        calls = tuple(read_call(f"call{n:05}", call["name"], call["arguments"]) for n, call in enumerate(written))
        reasoning, text = split_reasoning(parsed["content"])
        return (parsed.get("reasoning_content") or reasoning).strip(), text, calls

    def _render(self, messages: Sequence[Message], tools: Sequence[Tool]) -> str:
        inert = [self._inert_values(message) for message in messages]
        options = {"tools": schemas(tools) or None, "add_generation_prompt": True, "tokenize": False, **self._options}
        return str(self._chat.apply_chat_template(inert, **options))

    def _inert_values(self, value: Any) -> Any:
        """A Stage's turns bring text in their calls' arguments too."""
        if isinstance(value, Mapping):
            return {self._inert(key): self._inert_values(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._inert_values(item) for item in value]
        return self._inert(value) if isinstance(value, str) else value

    def _inert(self, text: str) -> str:
        """A zero-width space keeps text that spells a special token from becoming one, and forging a turn."""
        whole = text.encode(errors="replace").decode()  # tokenizers refuse lone surrogates
        return self._special_text.sub(lambda found: f"{found[0][0]}\u200b{found[0][1:]}", whole)

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))


def schemas(tools: Sequence[Tool]) -> list[dict[str, Any]]:
    plain = [{"name": t.name, "description": t.description, "parameters": dict(t.parameters)} for t in tools]
    return [{"type": "function", "function": tool} for tool in plain]


def _parser(chat: Any) -> Any:
    """A tokenizer that reads tool calls. It is a copy, or TRL would read a whole episode as one reply for its logs."""
    if not supports_tool_calling(chat):
        raise InputError(f"The model's chat template cannot show tool calls. {_USE_TEXT}.")
    parser = copy.copy(getattr(chat, "tokenizer", chat))
    parser.chat_template = chat.chat_template
    if getattr(parser, "response_template", None) is None:
        try:
            add_response_schema(parser)
        except ValueError:
            raise InputError(
                f"TRL cannot read this model's tool calls. {_USE_TEXT}, or set the tokenizer's response_template."
            ) from None
    return parser
