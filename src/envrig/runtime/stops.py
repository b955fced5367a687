"""Counts how episodes ended, and says which endings a model's limits or its provider caused."""

from collections import Counter
from collections.abc import Iterable, Mapping

from envrig.core.episode import Stop
from envrig.runtime.codec import Ending

_CAUSES = {
    Stop.REFUSAL: "the model refused",
    Stop.FILTER: "the provider's filter blocked a call",
    Stop.CONTEXT: "the history outgrew the context",
}


def count_stops(endings: Iterable[Ending]) -> tuple[dict[str, int], int]:
    """The episodes by stop reason, and the replies in them that were cut off at the token limit."""
    stops, cut_offs = Counter[str](), 0
    for ending in endings:
        stops[ending.stop.value] += 1
        cut_offs += ending.cut_offs
    return dict(sorted(stops.items())), cut_offs


def describe_stops(stops: Mapping[str, int], cut_offs: int) -> list[str]:
    """A sentence for each such cause that occurred."""
    lines = [
        f"{count:,} {'episode' if count == 1 else 'episodes'} stopped as {stop} ({cause}). The rates include "
        f"{'it' if count == 1 else 'them'}."
        for stop, cause in _CAUSES.items()
        if (count := stops.get(stop))
    ]
    if cut_offs:
        replies = "1 reply was" if cut_offs == 1 else f"{cut_offs:,} replies were"
        lines.append(f"{replies} cut off at the token limit. Each cost the agent a step.")
    return lines
