"""Chat Completions, as Gemini, Ollama, OpenRouter, llama.cpp, vLLM and SGLang serve it."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from envrig.core.rates import seed_of
from envrig.core.types import Tokens, Tool
from envrig.models.chat import Call, Message, Reply
from envrig.models.client import Client, broken_off, cap_in, encoded, no_connection
from envrig.models.endpoints import AZURE_TOKEN, Endpoint
from envrig.models.faults import Fault, HiddenError, NoReply
from envrig.models.reading import read_call, split_reasoning
from envrig.models.request import Feature, Request, assistant_message, function_of, parameters_of, wire_name
from envrig.models.streams import join_chunks, read_answer

ITEMS = "openai_items"
"""The key under which an assistant message keeps its output items for the Responses API."""
_FILTERED = re.compile("content_filter|safety|prohibited_content|sensitive", re.IGNORECASE)
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")


class _Open(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)


class _Function(_Open):
    name: str | None = None
    arguments: Any = None


class _ToolCall(_Open):
    id: str | None = None
    function: _Function = _Function()


class _Part(_Open):
    type: str = "text"
    text: str = ""


class _Message(_Open):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(_Open):
    message: _Message
    finish_reason: str | None = None
    error: Any = None


class _Completion(_Open):
    choices: Annotated[list[_Choice], Field(min_length=1)]
    usage: Any = None


class _PromptDetails(_Open):
    cached_tokens: NonNegativeInt | None = None
    cache_write_tokens: NonNegativeInt | None = None


class _Usage(_Open):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None
    total_tokens: NonNegativeInt | None = None
    prompt_tokens_details: _PromptDetails | None = None


class OpenAIChat(Client):
    """Reads replies with lenient types of its own, since the SDK's assume a server that keeps to the protocol."""

    def _connect(self, endpoint: Endpoint) -> Any:
        import openai

        settings: dict[str, Any] = {
            "base_url": endpoint.url,
            "default_query": endpoint.query,
            "max_retries": 0,
            "timeout": openai.Timeout(None, connect=10),
            "http_client": openai.DefaultAioHttpClient(**self._http_settings(endpoint)),
        }
        if self._spec.provider != "azure":
            return openai.AsyncOpenAI(api_key=endpoint.key or "none", **settings)
        settings["azure_ad_token" if endpoint.key_setting == AZURE_TOKEN else "api_key"] = endpoint.key
        return openai.AsyncAzureOpenAI(api_version="preview", **settings)  # the v1 API takes no dated version

    def _key_headers(self, endpoint: Endpoint) -> dict[str, str]:
        if self._spec.provider == "azure" and endpoint.key_setting != AZURE_TOKEN:
            return {"api-key": endpoint.key}
        return super()._key_headers(endpoint)

    def _body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self._spec.model,
            "messages": [_for_server(message, request.rejected) for message in request.messages],
            "tools": [_tool(tool) for tool in request.tools] or None,
            "max_tokens": request.max_tokens,
            "seed": request.seed,
            "temperature": request.temperature,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if request.schema is not None:
            wanted = {"name": "reply", "schema": request.schema, "strict": request.strict}
            body["response_format"] = {"type": "json_schema", "json_schema": wanted}
        body |= self._options
        if "max_output_tokens" in body:
            body["max_tokens"] = body.pop("max_output_tokens")
        renamed = self._spec.provider in ("openai", "azure") or "max_tokens" in request.rejected
        if renamed or "max_completion_tokens" in body:
            body.setdefault("max_completion_tokens", body.pop("max_tokens"))
        return body

    def _fallback(
        self, request: Request, body: Mapping[str, Any], choices: Sequence[str] | None, fault: Fault
    ) -> Request | None:
        rejected: str | None = None
        if "max_tokens" in body and fault.rejects("max_tokens") and fault.matches("use.{0,3}max_completion_tokens"):
            rejected = "max_tokens"
        elif isinstance(fault, HiddenError) and "stream" not in self._options:
            rejected = "stream"
        elif fault.rejects("reasoning_content"):
            wanted = fault.matches("passed back|missing")
            rejected = Feature.MISSING_REASONING if wanted else "reasoning_content"
        if rejected and rejected not in request.rejected:
            return request.without(rejected)
        return super()._fallback(request, body, choices, fault)

    async def _post(self, sdk: Any, path: str, body: Mapping[str, Any]) -> dict[str, Any] | list[dict[str, Any]]:
        """The answer's JSON, or the events of its stream."""
        import aiohttp
        import openai

        try:
            return read_answer(bytes(await sdk.post(path, cast_to=bytes, content=encoded(body))))
        except openai.APIStatusError as error:
            raise Fault(error.status_code, error.response.text, error.response.headers) from None
        except (openai.APIConnectionError, aiohttp.ClientError) as error:
            closed = aiohttp.ClientConnectionResetError  # raised on writing to a connection that is already closed
            raise no_connection(error, (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, closed)) from None

    async def _send(self, sdk: Any, request: Request, body: Mapping[str, Any]) -> Reply:
        answer = await self._post(sdk, "/chat/completions", body)
        try:
            completion = _Completion.model_validate(join_chunks(answer) if isinstance(answer, list) else answer)
        except (ValidationError, AttributeError, TypeError):
            raise NoReply(answer) from None
        return self._read(completion, body)

    def _read(self, completion: _Completion, body: Mapping[str, Any]) -> Reply:
        choice, tokens = completion.choices[0], self._tokens(completion.usage)
        finish, said, extra = choice.finish_reason or "", choice.message, choice.message.model_extra or {}
        if choice.error:
            raise Fault.in_body(choice.error)
        if finish in _BROKEN_OFF:
            raise broken_off(finish)
        cap = cap_in(body)
        cut_off = finish == "length" or (cap is not None and finish != "stop" and 0 < cap <= (tokens.output or 0))
        content = said.content or said.refusal or ""
        if not isinstance(content, str):
            content = "".join(part.text for part in content if part.type == "text")
        thought, text = split_reasoning(content)
        reasoning = extra.get("reasoning_content") or extra.get("reasoning") or thought

        sent = said.tool_calls or []
        calls = _calls(sent, body["messages"], cut_off)
        message = assistant_message(text, calls)
        # Thinking models need their reasoning back with their calls, and DeepSeek on every turn.
        kept = ("extra_content", "reasoning_details", "reasoning_content", *(("reasoning",) if calls else ()))
        message |= {key: extra[key] for key in kept if extra.get(key) is not None}
        if calls:
            message["tool_calls"] = [_for_history(*pair) for pair in zip(sent, calls, strict=True)]
        declined: Literal["refusal", "content_filter"] | None = None
        if said.refusal or finish == "refusal":
            declined = "refusal"
        elif _FILTERED.match(finish):
            declined = "content_filter"
        problem = finish if "malformed_function_call" in finish.lower() else None  # Gemini
        cut_off = cut_off or any(call.cut_off for call in calls)
        return Reply(text, calls, str(reasoning), cut_off, tokens, message, declined, problem)

    def _tokens(self, reported: object) -> Tokens:
        try:
            usage = _Usage.model_validate(reported)
        except ValidationError:
            return Tokens(self.name)
        if not usage.prompt_tokens:  # no prompt is empty, so a zero comes from a server that does not count
            return Tokens(self.name, None, usage.completion_tokens or None)
        output = usage.completion_tokens
        if usage.total_tokens:  # Gemini bills thinking as output, and shows it in the total alone
            output = max(output or 0, usage.total_tokens - usage.prompt_tokens)
        details = usage.prompt_tokens_details or _PromptDetails()
        return Tokens(
            self.name, usage.prompt_tokens, output, details.cached_tokens or 0, details.cache_write_tokens or 0
        )


def _tool(tool: Tool) -> dict[str, Any]:
    function = {"name": wire_name(tool.name), "description": tool.description, "parameters": parameters_of(tool)}
    return {"type": "function", "function": function}


def _calls(sent: list[_ToolCall], history: list[Mapping[str, Any]], cut_off: bool) -> tuple[Call, ...]:
    calls: list[Call] = []
    for index, call in enumerate(sent):
        call_id = call.id
        if not call_id or any(call_id == earlier.id for earlier in calls):
            call_id = f"c{seed_of(len(history), index):08x}"  # Mistral's templates want nine letters or digits
        last = index == len(sent) - 1
        calls.append(read_call(call_id, call.function.name or "", call.function.arguments, cut_off and last))
    return tuple(calls)


def _for_history(sent: _ToolCall, call: Call) -> dict[str, Any]:
    """The call as it came, except for what a strict server would reject on every later request."""
    return {
        **(sent.model_extra or {}),
        "id": call.id,
        "type": "function",
        "function": {**(sent.function.model_extra or {}), **function_of(call)},
    }


def _for_server(message: Message, rejected: frozenset[str]) -> Message:
    if message["role"] != "assistant":
        return message
    dropped = {ITEMS} | (rejected & {"reasoning_content"})
    fields = {key: value for key, value in message.items() if key not in dropped}
    if Feature.MISSING_REASONING in rejected and not fields.get("reasoning_content"):
        fields["reasoning_content"] = " "  # an empty string may count as missing
    return fields
