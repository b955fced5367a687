"""OpenHands' `output.jsonl`, which has a history of events for each episode, or one such history alone."""

import re
from collections.abc import Iterator

from envrig.core.episode import InvalidTurn
from envrig.core.types import Action
from envrig.interop.logs.reader import Entry, Record, Source, Turn
from envrig.interop.logs.turns import call_turn, calls_of, hear, reply
from envrig.interop.logs.values import at, first_of, list_of, object_of, text_of, word_of

_BOOKKEEPING = {"null", "recall", "change_agent_state", "agent_state_changed", "condensation", "condense"}
_BOOKKEEPING |= {"condensation_request", "condensationrequest", "conversationstateupdateevent"}
_AGENTS_OWN = {"max_steps": "maximum iteration|maximum budget|max.?iterations", "context_full": "context.?window"}
_AGENTS_OWN |= {"agent_stopped": "stuck"}
"""Endings that OpenHands logs as errors, though they are the agent's doing."""


def recognizes(entry: Entry) -> bool:
    if "history" not in entry:
        return False
    return {"instance_id", "test_result"} <= entry.keys() or any(
        map(is_fragment, map(object_of, list_of(entry["history"])[:1]))
    )


def is_fragment(entry: Entry) -> bool:
    return {"id", "source"} <= entry.keys() and bool(
        entry.keys() & {"action", "observation"} or word_of(entry.get("kind")).endswith("event")
    )


def read(entry: Entry, source: Source) -> Iterator[Record]:
    goal: list[str] = []
    turns: list[Turn] = []
    by_id: dict[str, Turn] = {}
    # Early versions wrote pairs of an action and its observation.
    events = (object_of(event) for item in list_of(entry["history"]) for event in list_of(item) or [item])
    for event in events:
        kind = word_of(first_of(event, "kind", "action", "observation"))
        from_agent = word_of(event.get("source")) == "agent"
        if kind in ("system", "systempromptevent"):
            source.add_tools(at(event, "args", "tools") or event.get("tools"))
        elif kind in ("message", "messageevent"):
            text = text_of(at(event, "args", "content") or at(event, "llm_message", "content"))
            if from_agent:
                turns.append(Turn(reply(text)))
            elif turns:
                hear(turns[-1], text, source)
            else:
                goal.append(text)
        elif kind in _BOOKKEEPING:
            continue
        elif from_agent and (kind == "actionevent" or isinstance(event.get("action"), str)):
            turns.append(_call(event, kind, source))
            by_id[str(event.get("tool_call_id", event.get("id")))] = turns[-1]
        elif turn := by_id.get(str(event.get("tool_call_id", event.get("cause")))):
            _answer(turn, event, kind)
        elif kind == "error" and from_agent:  # a call that was rejected before it became an action
            turns.append(Turn(Action(""), text_of(event.get("content")), InvalidTurn.FORMAT))
        else:
            source.skip("event of the kind", kind or "null")
    yield Record("\n".join(goal) or text_of(entry.get("instruction")), turns, _facts(entry), entry)


def _call(event: Entry, kind: str, source: Source) -> Turn:
    """The call as the model made it, where that was kept. The action's own arguments add many defaults."""
    made = object_of(event.get("tool_call_metadata"))
    messages = [object_of(at(choice, "message")) for choice in list_of(at(made, "model_response", "choices"))]
    for message in messages or [{"tool_calls": event.get("tool_call")}]:
        for call_id, turn in calls_of(message, source):
            if not messages or call_id == made.get("tool_call_id"):
                return turn
    arguments = object_of(event.get("args") or event.get("action"))
    given = {
        key: value for key, value in arguments.items() if key not in ("thought", "kind") and value not in (None, "")
    }
    return call_turn(str(event.get("tool_name") or kind), given)


def _answer(turn: Turn, event: Entry, kind: str) -> None:
    result = object_of(event.get("observation")) or {**object_of(event.get("extras")), **event}
    turn.answer = text_of(first_of(result, "content", "output", "error", "rejection_reason"))
    if kind in ("error", "agenterrorevent", "user_rejected", "userrejectobservation") or turn.answer.startswith(
        "ERROR:"
    ):
        turn.failed = True
    elif isinstance(code := result.get("exit_code", at(result, "metadata", "exit_code")), int) and code >= 0:
        turn.exit_code = code  # -1 stands for a command that is still running
    elif result.get("is_error") is True:
        turn.failed = True


def _facts(entry: Entry) -> dict[str, object]:
    result = object_of(entry.get("test_result"))
    facts = {**result, **object_of(result.get("report")), **object_of(entry.get("report")), **entry}
    error = text_of(entry.get("error"))
    stop = next((stop for stop, wording in _AGENTS_OWN.items() if re.search(wording, error, re.IGNORECASE)), None)
    return facts | {"task": entry.get("instance_id"), "stop": stop, "error": None if stop else error}
