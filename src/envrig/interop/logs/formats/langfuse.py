"""Langfuse's traces, as downloaded from its page or its API, or as exported one observation a line."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from envrig.interop.logs.reader import Entry, Record, Source
from envrig.interop.logs.spans import Span, read_spans
from envrig.interop.logs.values import decoded, first_of, list_of, object_of, objects_of, text_of, word_of

_KINDS: dict[str, Literal["model", "tool", "other"]] = {"generation": "model", "tool": "tool"}
_KINDS |= dict.fromkeys(
    ("span", "event", "agent", "chain", "retriever", "evaluator", "embedding", "guardrail"), "other"
)


def recognizes(entry: Entry) -> bool:
    return any(is_fragment(object_of(observation)) for observation in list_of(entry.get("observations")))


def is_fragment(entry: Entry) -> bool:
    return "type" in entry and ({"traceid", "starttime"} <= entry.keys() or {"trace_id", "start_time"} <= entry.keys())


def read(entry: Entry, source: Source) -> Iterator[Record]:
    trace = {**entry, **object_of(entry.get("trace")), "trace": None}
    scores = {
        text_of(score.get("name")): score.get("stringvalue") or score.get("value")
        for score in map(object_of, list_of(trace.get("scores")))
        if score
    }
    fields = trace | {"scores": scores, "metadata": decoded(trace.get("metadata"))}
    traces: defaultdict[str, list[Span]] = defaultdict(list)
    observations = objects_of(entry["observations"], "observations")
    for observation in sorted(observations, key=lambda each: str(first_of(each, "starttime", "start_time"))):
        traces[str(first_of(observation, "traceid", "trace_id"))].append(_span(observation, source))
    whole = Span("other", None, None, "", trace.get("input"), None, None)
    for name, spans in traces.items():
        yield from read_spans([whole, *spans], fields, name if len(traces) > 1 else "", source)


def _span(observation: Entry, source: Source) -> Span:
    if (kind := word_of(observation.get("type"))) not in _KINDS:
        source.skip("observation of the type", kind)
    message = text_of(first_of(observation, "statusmessage", "status_message")) or "Error"
    return Span(
        _KINDS.get(kind, "other"),
        observation.get("id"),
        first_of(observation, "parentobservationid", "parent_observation_id"),
        text_of(observation.get("name")),
        observation.get("input"),
        observation.get("output"),
        message if word_of(observation.get("level")) == "error" else None,
    )
