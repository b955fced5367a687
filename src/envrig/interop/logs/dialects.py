"""Converts the message formats of other APIs to that of Chat Completions."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from envrig.interop.logs.reader import Entry, Source
from envrig.interop.logs.values import first_of, list_of, object_of, text_of, word_of

Message: TypeAlias = dict[str, Any]

ROLES = {role: role for role in ("system", "user", "assistant", "tool")}
ROLES |= {"developer": "system", "human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
ROLES |= {"aimessagechunk": "assistant"}  # LangChain gives a message a type, and no role
_CALLS = ("tool_use", "tool_call")
_RESULTS = ("tool_result", "tool_call_response")


def is_message(entry: Entry) -> bool:
    """Whether the entry is a message, or an item of the Responses API that stands in a list of them."""
    kind = word_of(entry.get("type"))
    if "role" in entry or kind == "reasoning" or (kind in ROLES and kind != "tool" and "content" in entry):
        return True
    return ("call_id" in entry or "id" in entry) and kind.endswith(("_call", "_call_output"))


def as_chat(items: Iterable[object], source: Source) -> list[Message]:
    """Messages whose role is system, user, assistant or tool. Unknown items are counted and left out."""
    messages: list[Message] = []
    for item in items:
        message = object_of(item)
        if "role" not in message and word_of(message.get("type")) not in ROLES:
            messages += _from_item(message, source)
        elif role := ROLES.get(word_of(message.get("role", message.get("type")))):
            message["role"] = role
            if isinstance(message.get("parts") or message.get("content"), list):
                messages += _from_parts(message)
            else:
                messages.append(message)
        else:
            source.skip("message with the role", message["role"] or "null")
    return messages


def call_message(call_id: object, name: object, arguments: object) -> Message:
    """An assistant's message with one tool call."""
    return {"role": "assistant", "tool_calls": [{"id": call_id, "name": name, "arguments": arguments}]}


def result_message(call_id: object, content: object, failed: bool = False) -> Message:
    """A tool's message."""
    return {"role": "tool", "tool_call_id": call_id, "content": content, "status": "error" if failed else None}


def _from_parts(message: Message) -> Iterator[Message]:
    """Anthropic, Gemini and OpenTelemetry put calls and results among a message's parts."""
    calls, results, texts = [], [], []
    for part in map(object_of, list_of(message.get("parts") or message["content"])):
        kind = word_of(part.get("type"))
        if kind in _CALLS:
            calls.append(part)
        elif kind in _RESULTS:
            content = first_of(part, "content", "response", "result")
            results.append(result_message(first_of(part, "tool_use_id", "id"), content, part.get("is_error") is True))
        elif call := object_of(first_of(part, "function_call", "functioncall")):
            calls.append(call | {"id": call.get("id") or call.get("name")})
        elif result := object_of(first_of(part, "function_response", "functionresponse")):
            results.append(result_message(result.get("id") or result.get("name"), result.get("response")))
        elif kind in ("text", "") and not part.get("thought"):
            texts.append(text_of(first_of(part, "text", "content")))
    yield from results
    if message.get("parts") or calls:
        message |= {"content": "\n".join(texts), "tool_calls": message.get("tool_calls") or calls}
    if not results:
        yield message


def _from_item(item: Message, source: Source) -> Iterator[Message]:
    """An item of the Responses API, or a whole response."""
    kind, call_id = word_of(item.get("type")), first_of(item, "call_id", "id")
    failed = word_of(item.get("status")) == "failed" or bool(item.get("error"))
    if isinstance(item.get("output"), list) and word_of(item.get("object")) == "response":
        yield from as_chat(item["output"], source)
    elif kind.endswith("_call_output"):
        yield result_message(call_id, item.get("output"), failed)
    elif kind.endswith("_call"):
        given = {key: item[key] for key in ("input", "queries", "code") if key in item}
        arguments = first_of(item, "arguments", "action", "operation") or given
        yield call_message(call_id, item.get("name") or kind.removesuffix("_call"), arguments)
        if "call_id" not in item and kind != "function_call":  # the server ran the tool, and the item has its result
            yield result_message(call_id, first_of(item, "error", "output", "outputs", "results"), failed)
    elif kind != "reasoning":
        source.skip("item of the type" if kind else "item that is no message", kind)
