"""Chat Completions, as OpenAI, Gemini, Ollama, llama.cpp and vLLM serve it."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from envrig.core.rates import seed_of
from envrig.core.types import Tokens, Tool
from envrig.models.chat import Call, Reply
from envrig.models.client import NO_REPLY, Client, Request, no_connection, parameters_of, wire_name
from envrig.models.endpoints import Endpoint
from envrig.models.faults import Fault
from envrig.models.reading import read_call, split_reasoning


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
    """Reads the raw JSON, since the SDK's types assume a server that keeps to the protocol."""

    def _connect(self, endpoint: Endpoint) -> Any:
        import openai

        return openai.AsyncOpenAI(
            api_key=endpoint.key or "none",
            base_url=endpoint.url,
            default_query=endpoint.query,
            max_retries=0,
            timeout=openai.Timeout(None, connect=10),
            http_client=openai.DefaultAioHttpClient(**self._http_settings(endpoint)),
        )

    def _body(self, request: Request) -> dict[str, Any]:
        body = {
            "model": self._spec.model,
            "messages": request.messages,
            "tools": [_tool(tool) for tool in request.tools] or None,
            "max_tokens": request.max_tokens,
            **request.sampling("seed", "temperature"),
        }
        if request.schema is not None:
            wanted = {"name": "reply", "schema": request.schema, "strict": request.strict}
            body["response_format"] = {"type": "json_schema", "json_schema": wanted}
        body |= self._options
        if self._spec.provider == "openai" or "max_tokens" in request.rejected or "max_completion_tokens" in body:
            body.setdefault("max_completion_tokens", body.pop("max_tokens"))
        return body

    async def _post(self, sdk: Any, content: bytes) -> bytes:
        import aiohttp
        import openai

        try:
            return bytes(await sdk.post("/chat/completions", cast_to=bytes, content=content))
        except openai.APIStatusError as error:
            raise Fault(error.status_code, error.response.text, error.response.headers) from None
        except (openai.APIConnectionError, aiohttp.ClientError) as error:
            raise no_connection(error) from None

    def _read(self, answer: bytes, body: Mapping[str, Any]) -> Reply:
        # A reply cut off inside a character is still a reply.
        completion = _Completion.model_validate_json(answer.decode(errors="replace"))
        choice, tokens = completion.choices[0], self._tokens(completion.usage)
        if choice.finish_reason in ("error", "abort"):
            raise Fault(None, f"the server broke off its reply ({choice.finish_reason})")
        limit = body.get("max_tokens") or body.get("max_completion_tokens")
        at_limit = isinstance(limit, int) and choice.finish_reason != "stop" and (tokens.output or 0) >= limit
        cut_off = choice.finish_reason == "length" or at_limit
        said, extra = choice.message, choice.message.model_extra or {}
        content = said.content or said.refusal or ""
        if not isinstance(content, str):
            content = "".join(part.text for part in content if part.type == "text")
        thought, text = split_reasoning(content)
        reasoning = extra.get("reasoning_content") or extra.get("reasoning") or thought

        sent = said.tool_calls or []
        calls = _calls(sent, body["messages"], cut_off)
        message: dict[str, Any] = {"role": "assistant", "content": text or (None if calls else NO_REPLY)}
        # Thinking models need their reasoning back along with their calls, and not otherwise.
        kept = ("extra_content", "reasoning_details", *(("reasoning_content", "reasoning") if calls else ()))
        message |= {key: extra[key] for key in kept if extra.get(key) is not None}
        if calls:
            message["tool_calls"] = [_for_history(*pair) for pair in zip(sent, calls, strict=True)]
        return Reply(text, calls, str(reasoning), cut_off or any(call.cut_off for call in calls), tokens, message)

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
    """The call as it came, but for what a strict server would refuse on every later request."""
    function = {"name": wire_name(call.name), "arguments": json.dumps(call.args, ensure_ascii=False)}
    return {
        **(sent.model_extra or {}),
        "id": call.id,
        "type": "function",
        "function": {**(sent.function.model_extra or {}), **function},
    }
