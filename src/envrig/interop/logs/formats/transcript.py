"""A ReAct transcript: lines that alternate between `> action` and its answer."""

from collections.abc import Iterator

from envrig.core.types import as_action
from envrig.interop.logs.reader import Entry, Record, Source, Turn, facts_of
from envrig.interop.logs.turns import THOUGHT

_KEYS = ("trace", "transcript")


def recognizes(entry: Entry) -> bool:
    return any(isinstance(entry.get(key), str) for key in _KEYS)


def read(entry: Entry, source: Source) -> Iterator[Record]:
    facts = facts_of(entry)
    text = next(entry[key] for key in _KEYS if isinstance(entry.get(key), str))
    opening = str(facts.get("problem") or "").strip().splitlines()
    turns: list[Turn] = []
    # A completion that follows a prompt ending in ">" starts with its action.
    prompted = bool(opening)
    for line in filter(None, map(str.strip, text.splitlines())):
        if line == ">":
            prompted = True
        elif line.startswith(">") or prompted:
            turns.append(Turn(as_action(line.lstrip("> "))))
            prompted = False
        elif turns:
            turns[-1].answer = f"{turns[-1].answer}\n{line}".lstrip()
        else:
            opening.append(line)
    acts = [turn for turn in turns if not THOUGHT.match(str(turn.action))]
    yield Record("".join(opening[-1:]), acts, facts, entry, "\n".join(opening[:-1]))
