"""The Agent Trajectory Interchange Format (ATIF), alone or in the folder of a Harbor trial."""

from collections.abc import Iterator

from envrig.core.episode import InvalidTurn
from envrig.interop.logs.formats.harbor import segments, trial_facts, trial_of
from envrig.interop.logs.reader import Entry, Record, Source, Turn
from envrig.interop.logs.turns import read_messages, reply
from envrig.interop.logs.values import at, object_of, objects_of, text_of


def recognizes(entry: Entry) -> bool:
    steps = entry.get("steps")
    sourced = "agent" in entry and isinstance(steps, list) and any("source" in object_of(step) for step in steps[:1])
    return sourced or str(entry.get("schema_version")).strip().upper().startswith("ATIF")


def read(entry: Entry, source: Source) -> Iterator[Record]:
    trial = trial_of(source.file)
    source.add_tools(at(entry.get("agent"), "tool_definitions"))
    parts = segments(trial, entry) if trial else [entry]
    steps = [
        s for part in parts for s in objects_of(part.get("steps", "missing"), "steps") if not s.get("is_copied_context")
    ]
    facts = object_of(object_of(entry.get("final_metrics")).get("extra")) | object_of(entry.get("extra"))
    facts = trial_facts(trial) if trial else facts
    authors = [str(step.get("source")).strip().lower() for step in steps]
    for author in authors:
        if author not in ("system", "user", "agent"):
            source.skip("step with the source", author)
    first = authors.index("agent") if "agent" in authors else len(steps)
    asked = [step for step, author in zip(steps[:first], authors, strict=False) if author == "user"]
    goal, opening = "\n".join(text_of(step.get("message")) for step in asked), ""
    if asked and isinstance(own := object_of(asked[0].get("extra")).get("goal"), str):
        goal, opening = own, goal.removeprefix(f"Goal: {own}").strip()
    turns: list[Turn] = []
    has_calls = any(step.get("tool_calls") for step in steps)
    for step, author in zip(steps[first:], authors[first:], strict=True):
        if author == "agent":
            turns += _turns(step, has_calls, source)
        elif author == "user" and turns and not turns[-1].answer:
            turns[-1].answer = text_of(step.get("message"))
    yield Record(goal, turns, facts, {**facts, **entry}, opening)


def _turns(step: Entry, has_calls: bool, source: Source) -> list[Turn]:
    extra, text = object_of(step.get("extra")), text_of(step.get("message"))
    calls = objects_of(step.get("tool_calls"), "tool_calls")
    if calls:
        made = [{"name": call.get("function_name"), "arguments": call.get("arguments")} for call in calls]
        turns = read_messages([{"role": "assistant", "tool_calls": made}], source)[1]
    elif has_calls or extra.get("slip"):
        turns = [Turn(reply(text))] if text or extra.get("slip") else []
    else:
        turns = read_messages([{"role": "assistant", "content": text}], source)[1]
    by_id = {str(call.get("tool_call_id")): turn for call, turn in zip(calls, turns, strict=False)}
    for result in objects_of(object_of(step.get("observation")).get("results"), "results") if turns else ():
        # A terminal gives one screen for all of a step's commands, and names none of them.
        turn = by_id.get(str(result.get("source_call_id")), turns[-1])
        turn.answer = f"{turn.answer}\n{text_of(result.get('content'))}".strip()
    for turn in turns:
        turn.blocked = extra.get("blocked") is True
        turn.slip = InvalidTurn(extra["slip"]) if extra.get("slip") in list(InvalidTurn) else turn.slip
    return turns
