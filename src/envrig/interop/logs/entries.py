"""Finds the entries in a file's JSON values, wherever they are nested, and the reader for each."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from envrig.interop.logs.dialects import is_message
from envrig.interop.logs.formats import FRAGMENTS, READERS
from envrig.interop.logs.outcomes import LIKELY_KEYS, SCORE_KEYS, SUCCESS_KEYS
from envrig.interop.logs.reader import Entry, Reader, Source
from envrig.interop.logs.values import lowered, object_of, word_of

EMPTY_FILE = "file with no conversation"
_THREADS = ("conversation_id", "session_id", "episode_id", "thread_id")
_MESSAGE_KEYS = {"role", "content", "parts", "type", "tool_calls", "function_call", "error"}
_OUTCOME_KEYS = (*SUCCESS_KEYS, *SCORE_KEYS, *LIKELY_KEYS)
_DEEPEST = 4


class Found(NamedTuple):
    """An entry, with the line and the keys that lead to it."""

    keys: tuple[str, ...]
    entry: Entry
    reader: Reader | None = None
    """None until it has been looked up, and for a fragment."""
    name: str | None = None
    """Its key, where it is a value of an object."""
    around: Entry | None = None
    """The object that holds this entry and no other. `--outcome` may name its fields too."""


def entries_in(values: Iterable[tuple[int, object]], source: Source, outcome: str | None) -> list[tuple[Found, Reader]]:
    """The entries in a file. Messages, spans or events that stand alone are joined into one entry first."""
    found: list[Found] = []
    threads: dict[str, dict[str, Any]] = {}
    outcome_keys = (*_OUTCOME_KEYS, word_of(outcome), word_of(outcome).partition(".")[0])
    stray: list[int] = []
    for line, value in values:
        plain = object_of(value)
        thread = next((str(plain[key]) for key in _THREADS if key in plain), "")
        if is_message(plain):
            if thread not in threads or (not thread and _starts_over(plain, threads[thread]["messages"][-1])):
                threads[thread] = {"messages": []}
                found.append(Found((str(line),), threads[thread]))
            _add_message(threads[thread], plain)
        elif inside := list(_search(value, (str(line),))):
            found += inside
        elif thread in threads and any(key in plain for key in outcome_keys):
            ended = threads.pop(thread)
            ended.update(plain, messages=ended["messages"])
        else:
            stray.append(line)
    if stray and found:
        source.skipped["line that is no conversation"] += len(stray)
        source.warnings.append(f"{source.file}:{stray[0]} is no conversation or message.")
    elif stray:
        source.skip(EMPTY_FILE)
    return _with_readers(found)


def _add_message(conversation: dict[str, Any], message: Entry) -> None:
    conversation["messages"].append(message)
    # The other keys of a message may give the task or the outcome, but those of a tool's are about the call.
    if word_of(message.get("role")) not in ("tool", "function", ""):
        facts = {key: value for key, value in message.items() if value is not None and key not in _MESSAGE_KEYS}
        conversation.update(facts, messages=conversation["messages"])


def _starts_over(message: Entry, before: Entry) -> bool:
    """Where messages name no conversation, a system message after any other kind opens the next."""
    was, now = (word_of(each.get("role")) in ("system", "developer") for each in (before, message))
    return now and not was


def _search(value: object, keys: tuple[str, ...], name: str | None = None) -> Iterator[Found]:
    """The entries and fragments in a value, which may be one itself or hold them under keys and in lists."""
    if isinstance(value, list):
        if any("role" in object_of(item) for item in value):
            yield Found(keys, {"messages": value})
        elif len(keys) <= _DEEPEST:
            for number, item in enumerate(value, 1):
                yield from _search(item, (*keys, str(number)))
    elif isinstance(value, dict):
        plain = lowered(value)
        if (reader := _reader_of(plain)) or _fragment_of(plain):
            yield Found(keys, plain, reader, name)
        elif len(keys) <= _DEEPEST:
            inside = [found for key, item in value.items() for found in _search(item, (*keys, key), key)]
            yield from [_with_parent(inside[0], plain, len(keys))] if len(inside) == 1 else inside


def _with_parent(found: Found, parent: Entry, depth: int) -> Found:
    """An object with one list of messages is that conversation's entry, whatever the list is called."""
    if found.reader is None and len(found.keys) == depth + 1 and found.entry.keys() == {"messages"}:
        return found._replace(entry={**parent, **found.entry})
    return found._replace(around={**parent, **(found.around or {})})


def _with_readers(found: Iterable[Found]) -> list[tuple[Found, Reader]]:
    entries: list[tuple[Found, Reader]] = []
    joined: dict[str, list[Entry]] = {}
    for each in found:
        if reader := each.reader or _reader_of(each.entry):
            entries.append((each, reader))
        elif key := _fragment_of(each.entry):
            if key not in joined:
                entries.append((Found(each.keys[:1], {key: joined.setdefault(key, [])}), FRAGMENTS[key]))
            joined[key].append(each.entry)
    return entries


def _reader_of(entry: Entry) -> Reader | None:
    return next((reader for reader in READERS if reader.recognizes(entry)), None)


def _fragment_of(entry: Entry) -> str | None:
    return next((key for key, reader in FRAGMENTS.items() if reader.is_fragment(entry)), None)
