"""The Responses API of OpenAI and Azure, which their newer models require for tools."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from envrig.core.types import Tokens, Tool
from envrig.models.chat import Call, Message, Reply
from envrig.models.client import CAP_FIELDS, broken_off, cap_in
from envrig.models.faults import Fault, NoReply
from envrig.models.openai_chat import ITEMS, OpenAIChat
from envrig.models.reading import read_call
from envrig.models.request import Feature, Request, assistant_message, function_of, parameters_of, wire_name

if TYPE_CHECKING:
    from openai.types.responses import FunctionToolParam, Response

CHAT_ONLY_OPTIONS = frozenset(
    ("frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "stop", "response_format", "prediction")
) | {"modalities", "audio", "web_search_options"}
"""Fields of Chat Completions that the Responses API lacks."""
_NESTED_OPTIONS = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}
_NOT_SERVED = r"not implemented|(unsupported|not support).{0,40}responses|responses.{0,40}not (supported|enabled)"
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class OpenAIResponses(OpenAIChat):
    """Takes and gives the messages of Chat Completions, and falls back to that API where a server has no other.

    Nothing is stored at the provider: encrypted reasoning comes with each reply, and goes back with the history.
    The API has no seed.
    """

    def _body(self, request: Request) -> dict[str, Any]:
        if Feature.RESPONSES_API in request.rejected:
            return super()._body(request)
        keep_reasoning = Feature.REASONING not in request.rejected
        capped_by_user = any(field in self._options for field in CAP_FIELDS)
        body: dict[str, Any] = {
            "model": self._spec.model,
            "input": [item for message in request.messages for item in _items(message, keep_reasoning)],
            "tools": [_tool(tool) for tool in request.tools] or None,
            "max_output_tokens": cap_in(self._options) if capped_by_user else request.max_tokens,
            "temperature": request.temperature,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "stream": True,
            **{key: value for key, value in self._options.items() if key not in CAP_FIELDS},
        }
        for option, (parent, key) in _NESTED_OPTIONS.items():
            if (value := body.pop(option, None)) is not None:
                body[parent] = {**(body.get(parent) or {}), key: value}
        match body.get("tool_choice"):
            case {"type": "function", "function": {"name": name}}:
                body["tool_choice"] = {"type": "function", "name": name}
        if request.schema is not None:
            wanted = {"type": "json_schema", "name": "reply", "schema": request.schema, "strict": request.strict}
            body["text"] = {**(body.get("text") or {}), "format": wanted}
        return body

    def _fallback(
        self, request: Request, body: Mapping[str, Any], choices: Sequence[str] | None, fault: Fault
    ) -> Request | None:
        if "input" in body:
            if (fault.status in (404, 405, 501) and not fault.wrong_model) or fault.matches(_NOT_SERVED):
                return request.without(Feature.RESPONSES_API)
            if fault.matches("invalid_encrypted_content") and Feature.REASONING not in request.rejected:
                return request.without(Feature.REASONING)
        return super()._fallback(request, body, choices, fault)

    def _option_fields(self) -> dict[str, str]:
        fields = super()._option_fields()
        return fields | {".".join(path): option for option, path in _NESTED_OPTIONS.items() if option in fields}

    async def _send(self, sdk: Any, request: Request, body: Mapping[str, Any]) -> Reply:
        if "input" not in body:
            return await super()._send(sdk, request, body)
        from openai.types.responses import Response

        answer = await self._post(sdk, "/responses", body)
        try:
            fields = _final_response(answer) if isinstance(answer, list) else answer
            return self._read_response(Response.construct(**fields), fields["output"], cap_in(body))
        except (TypeError, AttributeError, LookupError):  # the SDK does not validate what it reads
            raise NoReply(answer) from None

    def _read_response(self, response: "Response", items: list[dict[str, Any]], cap: int | None) -> Reply:
        if response.status not in (None, "completed", "incomplete"):
            raise broken_off(str(response.status))
        reason = response.incomplete_details and response.incomplete_details.reason
        tokens = self._tokens_of(response)
        at_cap = cap is not None and 0 < cap <= (tokens.output or 0)  # which llama.cpp calls "completed"
        cut_off = at_cap or (response.status == "incomplete" and reason != "content_filter")
        declined: Literal["refusal", "content_filter"] | None = "content_filter" if reason == "content_filter" else None
        texts, thoughts, calls = [], [], []
        for item in response.output:
            if item.type == "message":
                parts = [part.refusal if part.type == "refusal" else part.text for part in item.content]
                texts.append((getattr(item, "phase", None), "".join(parts)))
                if any(part.type == "refusal" for part in item.content):
                    declined = "refusal"
            elif item.type == "reasoning":
                thoughts += [part.text for part in item.content or item.summary or ()]
            elif item.type == "function_call":
                unfinished = cut_off and item is response.output[-1] and item.status != "completed"
                calls.append(read_call(item.call_id, item.name, item.arguments, unfinished))
        # Commentary before a final answer would spoil an answer that has to be JSON.
        final = [text for phase, text in texts if phase == "final_answer"] or [text for _, text in texts]
        text = "\n\n".join(final).strip()
        message = assistant_message(text, calls)
        if text or calls:
            message[ITEMS] = _for_history(items, calls)
        return Reply(text, tuple(calls), "\n\n".join(thoughts), cut_off, tokens, message, declined)

    def _tokens_of(self, response: "Response") -> Tokens:
        if not (usage := response.usage) or not usage.input_tokens:
            return Tokens(self.name)
        details = usage.input_tokens_details
        read, written = (getattr(details, name, None) or 0 for name in ("cached_tokens", "cache_write_tokens"))
        return Tokens(self.name, usage.input_tokens, usage.output_tokens, read, written)


def _final_response(events: Sequence[dict[str, Any]]) -> dict[str, Any]:
    response = next((event["response"] for event in reversed(events) if event.get("type") in _LAST_EVENTS), None)
    if response is None:
        raise broken_off()
    if response.get("error"):
        raise Fault.in_body(response["error"])
    # Some gateways send the items one by one, and leave them out of the last event.
    items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    return {**response, "output": response.get("output") or items}


def _tool(tool: Tool) -> "FunctionToolParam":
    # Left to itself this API makes a schema strict, and so every optional argument required.
    name, parameters = wire_name(tool.name), parameters_of(tool)
    return {
        "type": "function",
        "name": name,
        "description": tool.description,
        "parameters": parameters,
        "strict": False,
    }


def _for_history(items: list[dict[str, Any]], calls: Sequence[Call]) -> list[dict[str, Any]]:
    """The output items as they came, except for what the API would reject on every later request."""
    functions = iter(calls)
    kept = []
    for item in items:
        fields = {key: value for key, value in item.items() if value is not None}
        kept.append(fields | function_of(next(functions)) if item["type"] == "function_call" else fields)
    while kept[-1]["type"] == "reasoning":  # reasoning must be followed by what it led to
        kept.pop()
    return kept


def _items(message: Message, keep_reasoning: bool) -> list[dict[str, Any]]:
    if message["role"] == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}]
    if items := message.get(ITEMS):
        reasoning = [item for item in items if item["type"] == "reasoning"]
        if keep_reasoning and all(item.get("encrypted_content") or item.get("content") for item in reasoning):
            return list(items)
        # An item's id ties it to its reasoning, so the two go together.
        return [{key: value for key, value in item.items() if key != "id"} for item in items if item not in reasoning]
    said = [{"role": message["role"], "content": message["content"]}] if message.get("content") else []
    return said + [
        {"type": "function_call", "call_id": call["id"], **call["function"]} for call in message.get("tool_calls") or ()
    ]
