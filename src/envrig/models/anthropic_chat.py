"""Anthropic's Messages API, with prompt caching."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt

from envrig.core.types import Tokens
from envrig.models.chat import Message, Reply
from envrig.models.client import NO_REPLY, Client, Request, no_connection, parameters_of, wire_name
from envrig.models.endpoints import Endpoint
from envrig.models.faults import Fault
from envrig.models.reading import read_call

_MAX_TOKENS = 8192
_CACHE = {"cache_control": {"type": "ephemeral"}}
_BLOCKS = "anthropic_blocks"


class _Block(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


class _Usage(BaseModel):
    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    cache_read_input_tokens: NonNegativeInt | None = None
    cache_creation_input_tokens: NonNegativeInt | None = None


class _Answer(BaseModel):
    content: list[_Block]
    stop_reason: str | None = None
    usage: _Usage | None = None


class AnthropicChat(Client):
    """Takes and gives OpenAI-style messages. The API has no seed."""

    def _connect(self, endpoint: Endpoint) -> Any:
        import anthropic

        return anthropic.AsyncAnthropic(
            api_key=endpoint.key,
            base_url=endpoint.url,
            default_query=endpoint.query,
            max_retries=0,
            timeout=anthropic.Timeout(None, connect=10),
            http_client=anthropic.DefaultAsyncHttpxClient(**self._http_settings(endpoint)),
        )

    def _key_headers(self, key: str) -> dict[str, str]:
        # The SDK sends a bearer token, and gateways built for its older releases read x-api-key.
        return {**super()._key_headers(key), "x-api-key": key}

    def _body(self, request: Request) -> dict[str, Any]:
        schema = None if request.schema is None else _enforceable(request.schema)
        if request.schema is not None and schema is None:
            request = request.unconstrained()
        system = [block for m in request.messages if m["role"] in ("system", "developer") for block in _text(m)]
        turns = _turns(request.messages)
        tools = [
            {"name": wire_name(tool.name), "description": tool.description, "input_schema": parameters_of(tool)}
            for tool in request.tools
        ]
        # Three marks: the prefix that episodes share, where the last request ended, and where this one ends.
        for blocks in (system or tools, *[turn["content"] for turn in turns if turn["role"] == "user"][-2:]):
            if blocks:
                blocks[-1] = {**blocks[-1], **_CACHE}
        body = {
            "model": self._spec.model,
            "system": system or None,
            "tools": tools or None,
            "messages": turns,
            "max_tokens": request.max_tokens or _MAX_TOKENS,
            **request.sampling("temperature"),
            **self._options,
        }
        if schema is not None:
            wanted = {"format": {"type": "json_schema", "schema": schema}}
            body["output_config"] = {**(self._options.get("output_config") or {}), **wanted}
        return body

    async def _post(self, sdk: Any, content: bytes) -> bytes:
        import anthropic

        try:
            return bytes(await sdk.post("/v1/messages", cast_to=bytes, content=content))
        except anthropic.APIStatusError as error:
            raise Fault(error.status_code, error.response.text, error.response.headers) from None
        except anthropic.APIConnectionError as error:
            raise no_connection(error) from None

    def _read(self, answer: bytes, body: Mapping[str, Any]) -> Reply:
        parsed = _Answer.model_validate_json(answer)
        cut_off = parsed.stop_reason in ("max_tokens", "model_context_window_exceeded")
        blocks = [block for block in parsed.content if block.type != "text" or block.text.strip()]
        text = "".join(block.text for block in blocks).strip()
        calls = tuple(
            read_call(block.id, block.name, block.input, cut_off and block is blocks[-1])
            for block in blocks
            if block.type == "tool_use"
        )
        message: dict[str, Any] = {"role": "assistant", "content": text or (None if calls else NO_REPLY)}
        if calls:
            message["tool_calls"] = [
                {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": json.dumps(c.args)}}
                for c in calls
            ]
        if text or calls:  # thinking blocks are signed, and must return as they came
            message[_BLOCKS] = [block.model_dump(exclude_unset=True) for block in blocks]
        usage = parsed.usage or _Usage()
        read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        total = None if usage.input_tokens is None else usage.input_tokens + read + written
        tokens = Tokens(self.name, total, usage.output_tokens, read, written)
        return Reply(text, calls, "".join(block.thinking for block in blocks), cut_off, tokens, message)


def _turns(messages: Sequence[Message]) -> list[dict[str, Any]]:
    turns: list[dict[str, Any]] = []
    for message in messages:
        if message["role"] in ("system", "developer"):
            continue
        role = "assistant" if message["role"] == "assistant" else "user"
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += _blocks(message) or [{"type": "text", "text": NO_REPLY}]
    return turns


def _blocks(message: Message) -> list[dict[str, Any]]:
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}]
    if _BLOCKS in message:
        return list(message[_BLOCKS])
    functions = [(call["id"], call["function"]) for call in message.get("tool_calls") or ()]
    return _text(message) + [
        {"type": "tool_use", "id": call_id, "name": function["name"], "input": json.loads(function["arguments"])}
        for call_id, function in functions
    ]


def _text(message: Message) -> list[dict[str, Any]]:
    content = message.get("content") or ""
    return [{"type": "text", "text": content}] if content.strip() else []


def _enforceable(schema: Mapping[str, Any]) -> dict[str, Any] | None:
    """The schema as the API takes it. It closes every object, which would force a free-form one to be empty."""
    from anthropic import transform_schema

    try:
        return None if _has_free_object(schema) else transform_schema(dict(schema))
    except (ValueError, TypeError):
        return None


def _has_free_object(node: object) -> bool:
    if isinstance(node, Mapping):
        kinds = node.get("type")
        is_object = kinds == "object" or (isinstance(kinds, list) and "object" in kinds)
        if is_object and node.get("additionalProperties", "properties" not in node) is not False:
            return True
        node = list(node.values())
    return isinstance(node, list) and any(_has_free_object(child) for child in node)
