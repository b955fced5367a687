"""Inspect's evaluation logs, `.eval` or JSON. Each epoch of a sample is an episode."""

from collections.abc import Iterator
from typing import Any

from envrig.core.args import arg
from envrig.interop.logs.dialects import Message, as_chat
from envrig.interop.logs.reader import Entry, Record, Source
from envrig.interop.logs.turns import read_messages, read_prompt
from envrig.interop.logs.values import at, list_of, object_of, objects_of, task_id, text_of, word_of

_GRADES = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0}
_ATTACHMENT = "attachment://"


def recognizes(entry: Entry) -> bool:
    return "samples" in entry and isinstance(entry.get("eval"), dict)


def read(entry: Entry, source: Source) -> Iterator[Record]:
    source.suite = text_of(at(entry, "eval", "task"))
    for sample in objects_of(entry["samples"], "samples"):
        for event in list_of(sample.get("events")):
            source.add_tools(at(event, "tools"))
        items = _resolved(list_of(sample.get("messages")), object_of(sample.get("attachments")))
        messages = [_result(message) for message in as_chat(items, source)]
        # A sample's input may hold example turns, which the agent did not write.
        start = next(
            (n for n, m in enumerate(messages) if m["role"] == "assistant" and m.get("source") != "input"),
            len(messages),
        )
        goal, opening = read_prompt(messages[:start])
        turns = read_messages(messages[start:], source, commands=False)[1]
        scores = {
            name: {**object_of(score), "value": _graded(at(score, "value"))}
            for name, score in object_of(sample.get("scores")).items()
        }
        facts = {"task": sample.get("id"), "score": _first_score(scores, source), **_ending(sample)}
        key = f"samples/{task_id(facts)}_epoch_{sample.get('epoch', 1)}"
        yield Record(goal, turns, facts, sample | {"scores": scores}, opening, key)


def _first_score(scores: dict[str, dict[str, Any]], source: Source) -> object:
    """The first scorer is the one that Inspect shows as the result. One that gives several values gives no outcome."""
    name, score = next(iter(scores.items()), ("", {}))
    if not isinstance(score.get("value"), str | int | float):
        return None
    if len(scores) > 1:
        source.warnings.append(
            f"The outcome is that of the scorer {name}, the first of {', '.join(scores)}. For another, give "
            f"{arg('outcome', 'scores.NAME.value')}."
        )
    return score["value"]


def _graded(value: object) -> object:
    if isinstance(value, dict):
        return {key: _graded(part) for key, part in value.items()}
    return _GRADES.get(word_of(value), value)


def _ending(sample: Entry) -> dict[str, object]:
    limit = word_of(at(sample, "limit", "type"))
    if sample.get("error") or limit == "operator":
        return {"stop": "error", "error": sample.get("error") or "An operator stopped the sample."}
    full = any(at(choice, "stop_reason") == "model_length" for choice in list_of(at(sample, "output", "choices")))
    return {"stop": "context_full" if full or limit == "context" else "max_steps" if limit else None}


def _result(message: Message) -> Message:
    if message["role"] != "tool" or not message.get("error"):
        return message
    return message | {"content": at(message, "error", "message") or message.get("content"), "failed": True}


def _resolved(value: Any, attachments: Entry) -> Any:
    """Long texts are kept apart from the messages, by their hash."""
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return attachments.get(value.removeprefix(_ATTACHMENT), value)
    if isinstance(value, dict):
        return {key: _resolved(part, attachments) for key, part in value.items()}
    return [_resolved(part, attachments) for part in value] if isinstance(value, list) else value
