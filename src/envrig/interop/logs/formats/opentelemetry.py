"""Spans with OpenTelemetry's GenAI attributes, as OTLP JSON or as an SDK prints them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

from envrig.interop.logs.dialects import call_message
from envrig.interop.logs.reader import Entry, Record, Source
from envrig.interop.logs.spans import Span, read_spans
from envrig.interop.logs.values import at, decoded, first_of, list_of, object_of, text_of, word_of

_KINDS: dict[str, Literal["model", "tool", "other"]] = {"execute_tool": "tool"}
_KINDS |= dict.fromkeys(("chat", "text_completion", "completion", "generate_content", "call_llm"), "model")
_KINDS |= dict.fromkeys(("", "invoke_agent", "create_agent", "invoke_workflow", "embeddings", "retrieval"), "other")


def recognizes(entry: Entry) -> bool:
    return any(is_fragment(object_of(span)) for span in list_of(entry.get("spans")))


def is_fragment(entry: Entry) -> bool:
    """A span, or a batch of them. An exporter may spread one trace over several batches."""
    return "resourcespans" in entry or (
        "name" in entry and bool(entry.keys() & {"spanid", "span_id"} or at(entry, "context", "span_id"))
    )


def read(entry: Entry, source: Source) -> Iterator[Record]:
    traces: defaultdict[str, list[Entry]] = defaultdict(list)
    for span in sorted(_spans_in(entry), key=_start):
        traces[str(first_of(span, "traceid", "trace_id"))].append(span)
    # Each turn of a conversation is often a trace of its own.
    episodes: defaultdict[str, list[Entry]] = defaultdict(list)
    for name, spans in traces.items():
        named = (span["attributes"].get("gen_ai.conversation.id") for span in spans)
        episodes[str(next(filter(None, named), name))] += spans
    for name, spans in episodes.items():
        attributes = {key: value for span in reversed(spans) for key, value in span["attributes"].items()}
        events = [_attributes(at(event, "attributes")) for span in spans for event in list_of(span.get("events"))]
        scores = {
            str(found["gen_ai.evaluation.name"]): first_of(
                found, "gen_ai.evaluation.score.value", "gen_ai.evaluation.score.label"
            )
            for found in (*(span["attributes"] for span in spans), *events)
            if "gen_ai.evaluation.name" in found
        }
        fields = {**attributes, "scores": scores, **entry}
        yield from read_spans(
            [_span(span, source) for span in spans], fields, name if len(episodes) > 1 else "", source
        )


def _spans_in(entry: Entry) -> Iterator[Entry]:
    if holders := [entry[key] for key in ("resourcespans", "scopespans", "spans") if key in entry]:
        for inner in list_of(holders[0]):
            yield from _spans_in(object_of(inner))
    elif "name" in entry:
        yield {**object_of(entry.get("context")), **entry, "attributes": _attributes(entry.get("attributes"))}


def _start(span: Entry) -> str:
    """Nanoseconds or an ISO time, as text that sorts."""
    return str(first_of(span, "starttimeunixnano", "start_time_unix_nano", "start_time")).zfill(40)


def _attributes(given: object) -> dict[str, Any]:
    return object_of(given) or {word_of(at(pair, "key")): _value(at(pair, "value")) for pair in list_of(given)}


def _value(wrapped: object) -> object:
    """OTLP wraps each value in an object whose one key names its type."""
    kind, value = next(iter(object_of(wrapped).items()), ("", None))
    if kind == "kvlistvalue":
        return {str(at(pair, "key")): _value(at(pair, "value")) for pair in list_of(at(value, "values"))}
    return list(map(_value, list_of(at(value, "values")))) if kind == "arrayvalue" else value


def _span(span: Entry, source: Source) -> Span:
    facts = {key.removeprefix("gen_ai."): value for key, value in span["attributes"].items()}
    operation = word_of(facts.get("operation.name"))
    if operation not in _KINDS:
        source.skip("span of the operation", operation)
    kind = _KINDS.get(operation, "other")
    source.add_tools(facts.get("tool.definitions"))
    status = object_of(span.get("status"))
    failed = (
        word_of(first_of(status, "code", "status_code")) in ("2", "error", "status_code_error") or "error.type" in facts
    )
    error = text_of(status.get("message") or status.get("description") or facts.get("error.type") or "Error")
    given = first_of(facts, "tool.call.arguments", "tool.args", "input.messages", "prompt")
    output = first_of(facts, "tool.call.result", "output.messages", "output", "completion")
    # any-agent writes a model's calls in a form of its own.
    if kind == "model" and (calls := [call for call in list_of(decoded(output)) if at(call, "tool.name")]):
        output = [call_message(None, at(call, "tool.name"), at(call, "tool.args")) for call in calls]
    parent = first_of(span, "parentspanid", "parent_span_id", "parent_id") or at(span, "parent", "span_id")
    name = text_of(facts.get("tool.name") or span["name"])
    own = first_of(span, "spanid", "span_id")
    return Span(kind, own, parent, name, given, output, error if failed else None, facts.get("tool.call.id"))
