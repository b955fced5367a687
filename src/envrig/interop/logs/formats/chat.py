"""A plain conversation: a list of messages, with the task and the outcome beside it."""

from collections.abc import Iterator

from envrig.interop.logs.dialects import as_chat
from envrig.interop.logs.reader import Entry, Record, Source, facts_of
from envrig.interop.logs.turns import read_messages

_KEYS = ("messages", "conversation", "trajectory", "traj")


def recognizes(entry: Entry) -> bool:
    return any(isinstance(entry.get(key), list) for key in _KEYS)


def read(entry: Entry, source: Source) -> Iterator[Record]:
    items = next(entry[key] for key in _KEYS if isinstance(entry.get(key), list))
    source.add_tools(entry.get("tools"))
    if (messages := as_chat(items, source)) or not items:
        yield Record(*read_messages(messages, source), facts_of(entry), entry)
    else:
        source.skip("conversation with no known message")
