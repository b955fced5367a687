"""SWE-agent's `.traj` files, which are named for their task."""

import re
from collections.abc import Iterator

from envrig.core.episode import InvalidTurn
from envrig.core.types import as_action
from envrig.interop.logs.dialects import as_chat
from envrig.interop.logs.reader import Entry, Record, Source, Turn, facts_of
from envrig.interop.logs.turns import read_messages
from envrig.interop.logs.values import at, list_of, object_of, objects_of, task_id, text_of, word_of

_STOPS = {"exit_cost": "max_steps", "exit_total_execution_time": "max_steps", "exit_context": "context_full"}
_FAULTS = ("exit_api", "exit_environment_error", "exit_error")
_REFUSAL = re.compile(
    r"Your proposed edit has introduced new syntax error|Your edit was not applied|No replacement was performed"
    r"|Your bash command contained syntax errors|Operation .{1,80} is not supported|(?:File|Directory) \S+ not found"
    r"|No file open|The path \S+ does not exist"
)


def recognizes(entry: Entry) -> bool:
    if not isinstance(entry.get("history"), list):
        return False
    first = next(iter(list_of(entry.get("trajectory"))), None)
    return "exit_status" in object_of(entry.get("info")) or {"action", "observation"} <= object_of(first).keys()


def read(entry: Entry, source: Source) -> Iterator[Record]:
    history = as_chat((message for message in entry["history"] if not at(message, "is_demo")), source)
    goal = read_messages(history, Source(source.file))[0]
    steps = objects_of(entry.get("trajectory"), "trajectory")
    # When a limit or an error ends the run, SWE-agent adds a last step of its own.
    if steps and re.fullmatch(r"(exit_(?!forfeit)\w+)?", text_of(steps[-1].get("action"))):
        del steps[-1]
    facts = facts_of(entry)
    stem, named, _ = source.file.name.partition(".traj")
    status = word_of(facts.get("exit_status")).removeprefix("submitted (").removesuffix(")")
    facts |= {"task": task_id(facts) or (stem if named else None), "stop": _STOPS.get(status)}
    facts |= {"error": f"SWE-agent ended with {status}." if status in _FAULTS else None}
    yield Record(goal, list(map(_turn, steps)), facts, entry)


def _turn(step: Entry) -> Turn:
    command, answer = text_of(step.get("action")), text_of(step.get("observation"))
    return Turn(
        as_action(command), answer, None if command else InvalidTurn.FORMAT, bool(_REFUSAL.match(answer)) or None
    )
