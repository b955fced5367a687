"""Anthropic's Messages API, with prompt caching: at Anthropic, on Amazon Bedrock and on Google's Vertex AI."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from envrig.core.errors import RunStopped
from envrig.core.types import Tokens
from envrig.models.chat import Message, Reply
from envrig.models.client import CAP_FIELDS, Client, broken_off, cap_in, encoded, no_connection
from envrig.models.endpoints import Endpoint
from envrig.models.faults import Fault, NoReply
from envrig.models.reading import read_call
from envrig.models.request import NO_REPLY, Feature, Request, assistant_message, parameters_of, wire_name

if TYPE_CHECKING:
    from anthropic.types import Message as Answer

_DEFAULT_CAP = 32_000  # the API requires a cap, and thinking counts towards it
_MODEL_CAP = re.compile(r"max_tokens: \d+ > (\d+)|maximum tokens you requested exceeds the model limit of (\d+)")
_CACHE = {"cache_control": {"type": "ephemeral"}}
_BLOCKS = "anthropic_blocks"
_PREFIX = "anthropic_prefix"
"""The key under which an assistant message keeps a digest of the request that it answered."""


class AnthropicChat(Client):
    """Takes and gives OpenAI-style messages. The API has no seed."""

    _default_cap = _DEFAULT_CAP
    _bearer_only = False

    def _connect(self, endpoint: Endpoint) -> Any:
        import anthropic

        settings: dict[str, Any] = {
            "base_url": endpoint.url or None,
            "default_query": endpoint.query,
            "max_retries": 0,
            "timeout": anthropic.Timeout(None, connect=10),
            "http_client": anthropic.DefaultAsyncHttpxClient(**self._http_settings(endpoint)),
        }
        try:
            match self._spec.provider:
                case "bedrock":
                    return anthropic.AsyncAnthropicBedrock(api_key=endpoint.key or None, **settings)
                case "bedrock-mantle":
                    return anthropic.AsyncAnthropicBedrockMantle(api_key=endpoint.key or None, **settings)
                case "vertex":
                    return anthropic.AsyncAnthropicVertex(access_token=endpoint.key or None, **settings)
        except Exception as error:  # no region, or a profile that does not exist
            raise RunStopped(f"{self.name}: {error}") from None
        return anthropic.AsyncAnthropic(api_key=endpoint.key, **settings)

    def _key_headers(self, endpoint: Endpoint) -> dict[str, str]:
        # The SDK sends a bearer token, and gateways built for its older releases read x-api-key.
        return super()._key_headers(endpoint) | ({} if self._bearer_only else {"x-api-key": endpoint.key})

    def _body(self, request: Request) -> dict[str, Any]:
        request, schema = _with_enforceable_schema(request)
        system = [block for m in request.messages if m["role"] in ("system", "developer") for block in _text(m)]
        turns = _turns(request.messages, _first_to_keep_thinking(request))
        tools = _tools(request)
        # Three marks: the prefix that episodes share, where the last request ended, and where this one ends.
        for blocks in (system or tools, *[turn["content"] for turn in turns if turn["role"] == "user"][-2:]):
            if blocks:
                blocks[-1] = {**blocks[-1], **_CACHE}
        body = {
            "model": self._spec.model,
            "system": system or None,
            "tools": tools or None,
            "messages": turns,
            "max_tokens": cap_in(self._options) or request.max_tokens or self._default_cap,
            "temperature": request.temperature,
            "stream": True,
            **{key: value for key, value in self._options.items() if key not in CAP_FIELDS},
        }
        if schema is not None:
            wanted = {"format": {"type": "json_schema", "schema": schema}}
            body["output_config"] = {**(self._options.get("output_config") or {}), **wanted}
        return body

    def _fallback(
        self, request: Request, body: Mapping[str, Any], choices: Sequence[str] | None, fault: Fault
    ) -> Request | None:
        found = _MODEL_CAP.search(fault.message)
        if found and not cap_in(self._options) and 0 < (cap := int(found[1] or found[2])) < body["max_tokens"]:
            self._default_cap = min(cap, _DEFAULT_CAP)
            return replace(request, max_tokens=cap)
        if fault.rejects("signature") and fault.rejects("thinking"):
            for feature in (Feature.STALE_THINKING, Feature.REASONING):
                if feature not in request.rejected:
                    return request.without(feature)
        both_keys = fault.matches("x-api-key") and fault.matches("authorization") and fault.matches("both|only one")
        if both_keys and Feature.TWO_KEY_HEADERS not in request.rejected:
            self._bearer_only = True
            return request.without(Feature.TWO_KEY_HEADERS)
        return super()._fallback(request, body, choices, fault)

    async def _send(self, sdk: Any, request: Request, body: Mapping[str, Any]) -> Reply:
        import anthropic
        import httpx2
        from anthropic.types import Message as Answer
        from anthropic.types import RawMessageStreamEvent

        try:
            # With stream=True the SDK leaves the body unread, whether or not the request asks for a stream.
            events = await sdk.post(
                "/v1/messages",
                cast_to=Answer,
                body=json.loads(encoded(body)),
                stream=True,
                stream_cls=anthropic.AsyncStream[RawMessageStreamEvent],
            )
        except anthropic.APIStatusError as error:
            raise Fault(error.status_code, error.response.text, error.response.headers) from None
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            raise no_connection(error, (httpx2.ConnectError, httpx2.ConnectTimeout)) from None
        except Exception as error:  # botocore and google-auth have no error class in common
            if self._spec.provider == "anthropic":
                raise
            words = str(error).rstrip(".")
            raise RunStopped(f"{self.name}: {words}. Check {self._endpoints[0].key_setting}.") from None
        try:
            async with events:
                return self._read(await _final_message(events), request)
        except anthropic.APIStatusError as error:
            found = error.body
            raise Fault.in_body(found.get("error", found) if isinstance(found, dict) else found) from None
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            raise no_connection(error) from None
        except (ValueError, TypeError, AttributeError, LookupError, AssertionError, RuntimeError) as error:
            raise NoReply(repr(error)) from None  # the SDK does not validate what it reads

    def _read(self, answer: "Answer", request: Request) -> Reply:
        stop = answer.stop_reason
        cut_off = stop in ("max_tokens", "model_context_window_exceeded")
        blocks = [block for block in answer.content if block.type != "text" or block.text.strip()]
        text = "".join(block.text for block in blocks if block.type == "text").strip()
        reasoning = "".join(block.thinking for block in blocks if block.type == "thinking")
        calls = tuple(
            read_call(block.id, block.name, block.input, cut_off and block is blocks[-1])
            for block in blocks
            if block.type == "tool_use"
        )
        message = assistant_message(text, calls)
        if text or calls:  # thinking blocks are signed, and must go back as they came
            message[_BLOCKS] = [
                block.model_dump(exclude_unset=True, exclude={"parsed_output"}, warnings=False) for block in blocks
            ]
            message[_PREFIX] = _prefix_digests(_with_enforceable_schema(request)[0])[-1]
        tokens = Tokens(self.name)
        if usage := answer.usage:
            read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
            total = (usage.input_tokens or 0) + read + written
            tokens = Tokens(self.name, total or None, usage.output_tokens, read, written)
        problem = "the output did not match its schema" if stop == "schema_enforcement_failed" else None
        return Reply(
            text, calls, reasoning, cut_off, tokens, message, "refusal" if stop == "refusal" else None, problem
        )


async def _final_message(events: Any) -> "Answer":
    """The whole answer, from a stream or from a server that sent plain JSON."""
    import anthropic
    from anthropic.types import Message as Answer

    if "stream" not in events.response.headers.get("content-type", ""):
        fields = json.loads(await events.response.aread())
        if fields.get("error"):
            raise Fault.in_body(fields["error"])
        return Answer.construct(**fields)
    stream: anthropic.AsyncMessageStream[None] = anthropic.AsyncMessageStream(events, anthropic.not_given)
    answer = await stream.get_final_message()
    if answer.stop_reason is None:
        raise broken_off()
    return answer


def _tools(request: Request) -> list[dict[str, Any]]:
    return [
        {"name": wire_name(tool.name), "description": tool.description, "input_schema": parameters_of(tool)}
        for tool in request.tools
    ]


def _prefix_digests(request: Request) -> list[str]:
    """For each message, and for the reply, a digest of the tools and the messages before it."""
    digest = hashlib.blake2b(encoded({"tools": _tools(request)}), digest_size=8)
    digests = [digest.hexdigest()]
    for message in request.messages:
        digest.update(encoded({key: message.get(key) for key in ("role", "content", "tool_calls")}))
        digests.append(digest.hexdigest())
    return digests


def _first_to_keep_thinking(request: Request) -> int:
    """The index of the first message whose thinking is sent back.

    Newer models sign thinking together with all that came before it, so it is invalid once the tools change, as they
    do between the legs of a Chain. Thinking may be removed from the start of a history, but not from its middle.
    """
    if Feature.REASONING in request.rejected:
        return len(request.messages)
    if Feature.STALE_THINKING not in request.rejected:
        return 0
    pairs = enumerate(zip(request.messages, _prefix_digests(request), strict=False))
    return max((index + 1 for index, (message, digest) in pairs if message.get(_PREFIX, digest) != digest), default=0)


def _turns(messages: Sequence[Message], first_with_thinking: int) -> list[dict[str, Any]]:
    turns: list[dict[str, Any]] = []
    for index, message in enumerate(messages):
        if message["role"] in ("system", "developer"):
            continue
        role = "assistant" if message["role"] == "assistant" else "user"
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        blocks = [b for b in _blocks(message) if index >= first_with_thinking or not b["type"].endswith("thinking")]
        turns[-1]["content"] += blocks or [{"type": "text", "text": NO_REPLY}]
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


def _with_enforceable_schema(request: Request) -> tuple[Request, dict[str, Any] | None]:
    """The request and the schema to send. One that the API cannot enforce moves into the prompt."""
    if request.schema is None:
        return request, None
    schema = _enforceable(request.schema)
    return (request.with_schema_in_prompt(), None) if schema is None else (request, schema)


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
