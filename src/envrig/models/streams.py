"""Reads the answers of OpenAI-compatible servers, streamed or not.

The SDK's stream helpers assume a server that keeps to the protocol: one that streams when asked to, and numbers its
tool calls. Many do neither.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from envrig.models.client import broken_off
from envrig.models.faults import Fault, HiddenError, NoReply

_FIELD = re.compile(r"^(data|error): ?(.*)", re.MULTILINE)
_SENT_WHOLE = ("role", "id", "type", "name", "format", "index", "thought_signature")
_DONE = {"object": "done"}


def read_answer(answer: bytes) -> dict[str, Any] | list[dict[str, Any]]:
    """The JSON object that the body holds, or its server-sent events. Raises `Fault` for an error in either."""
    text = answer.decode("utf-8-sig", errors="replace")  # a reply cut off inside a character is still a reply
    if text.lstrip().startswith("{"):
        return _checked(text)
    events = []
    for block in re.split(r"\r?\n\r?\n", text):
        if fields := _FIELD.findall(block):
            data = "\n".join(value for _, value in fields).strip()
            if fields[0][0] == "error":  # older llama.cpp
                data = f'{{"error": {data}}}'
            if data:
                events.append(_DONE if data == "[DONE]" else _checked(data))
    if not events:
        raise NoReply(text)
    return events


def _checked(text: str) -> dict[str, Any]:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        found = None
    if isinstance(found, list) and len(found) == 1:  # Gemini's errors
        (found,) = found
    if not isinstance(found, dict):
        raise NoReply(text)
    if found.get("error"):
        raise Fault.in_body(found["error"])
    if "error" in (found.get("object"), found.get("type")):  # SGLang and older vLLM; the Responses API
        raise Fault.in_body(found)
    return found


def join_chunks(chunks: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The chat completion that a stream's chunks add up to."""
    message: dict[str, Any] = {}
    calls: list[dict[str, Any]] = []
    ending: dict[str, Any] = {}
    usage = None
    for chunk in chunks:
        usage = chunk.get("usage") or usage
        for choice in chunk.get("choices") or ():
            delta = dict(choice.get("delta") or choice.get("message") or {})
            for piece in delta.pop("tool_calls", None) or ():
                _merge(_call_of(piece, calls), piece)
            for piece in delta.pop("reasoning_details", None) or ():
                _add_reasoning(message.setdefault("reasoning_details", []), piece)
            _merge(message, delta)
            ending |= {key: choice[key] for key in ("finish_reason", "error") if choice.get(key)}
    if not ending and _DONE not in chunks:
        if any(chunk.get("system_fingerprint") == "fp_ollama" for chunk in chunks):
            raise HiddenError
        raise broken_off()
    message["tool_calls"] = [{key: value for key, value in call.items() if key != "index"} for call in calls]
    return {"choices": [{"message": message, **ending}], "usage": usage}


def _call_of(piece: dict[str, Any], calls: list[dict[str, Any]]) -> dict[str, Any]:
    """The call that a piece continues, or a new one. Gemini and Ollama may give every call the same index, or none."""
    call = next((call for call in reversed(calls) if piece.get("index") in (None, call.get("index"))), None)
    named = (piece.get("function") or {}).get("name")
    if call is None or (named and _is_another_call(piece, call)):
        calls.append(call := {})
    return call


def _is_another_call(piece: dict[str, Any], call: dict[str, Any]) -> bool:
    if piece.get("id") and call.get("id"):
        return bool(piece["id"] != call["id"])
    return piece.get("index") is None


def _add_reasoning(details: list[dict[str, Any]], piece: dict[str, Any]) -> None:
    """OpenRouter streams reasoning text in pieces, whose signature holds only for the whole."""
    same = details and all(details[-1].get(key) == piece.get(key) for key in ("type", "index"))
    if not same or "data" in piece:
        details.append({})
    _merge(details[-1], piece)


def _merge(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    for key, value in piece.items():
        known = whole.get(key)
        if key == "content" and isinstance(value, list):  # Mistral mixes lists of parts with plain text
            value = "".join(part.get("text", "") for part in value if part.get("type") == "text")
        if isinstance(known, dict) and isinstance(value, dict):
            _merge(known, value)
        elif isinstance(known, str) and isinstance(value, str) and key not in _SENT_WHOLE:
            whole[key] = known + value
        elif value is not None and not known:
            whole[key] = value
