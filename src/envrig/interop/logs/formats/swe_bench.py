"""The report of SWE-bench's grader. It has no episodes, and gives the outcomes of those in the same folder."""

from envrig.interop.logs.reader import Entry, Record, Source
from envrig.interop.logs.values import list_of

_WON = {"resolved_ids": True, "unresolved_ids": False, "empty_patch_ids": False}


def recognizes(entry: Entry) -> bool:
    return {"resolved_ids", "unresolved_ids"} <= entry.keys()


def read(entry: Entry, source: Source) -> list[Record]:
    source.outcomes |= {str(task): won for key, won in _WON.items() for task in list_of(entry.get(key))}
    return []
