"""Picks the episodes that a report reads, so that writing and opening it take the same time for any run."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import zip_longest
from zlib import crc32

from envrig.runtime.store import Entry

_STEPS_AN_EPISODE = 25
_BYTES_A_STEP = 150  # compressed; an episode with long observations counts for more than its steps


def round_robin(entries: Iterable[Entry], group: Callable[[Entry], Hashable]) -> Iterator[Entry]:
    """One episode of each group, then a second of each, and so on. Within a turn the order is a fixed shuffle."""
    groups = defaultdict(list)
    for entry in entries:
        groups[group(entry)].append(entry)
    for turn in zip_longest(*groups.values()):
        yield from sorted(filter(None, turn), key=lambda entry: crc32(entry.id.encode()))


def take_within_budget(entries: Iterable[Entry], most: int) -> list[Entry]:
    """The first `most` distinct episodes, or fewer if they are long."""
    taken: dict[str, Entry] = {}
    left = most * _STEPS_AN_EPISODE
    for entry in entries:
        if len(taken) >= most or left <= 0:
            break
        if entry.id not in taken:
            taken[entry.id] = entry
            left -= max(entry.steps, entry.size // _BYTES_A_STEP)
    return list(taken.values())
