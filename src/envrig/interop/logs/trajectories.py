"""The goal, the turns and the outcome in an ATIF trajectory, or in a trace of Google's EnvHarness."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from envrig.core.episode import InvalidTurn
from envrig.core.types import Action
from envrig.interop.logs.harbor import segments, trial_facts, trial_of
from envrig.interop.logs.turns import Turn, lowered, object_of, read_messages, text_of


class Told(NamedTuple):
    goal: str
    opening: str
    turns: list[Turn]
    facts: dict[str, Any]


def is_trajectory(record: Mapping[str, Any]) -> bool:
    return _is_atif(record) or {"candidate", "episode_id", "steps"} <= record.keys()


def read_trajectory(record: Mapping[str, Any], file: Path) -> Told:
    """`record` has its keys in lower case. Raises ValueError."""
    return _atif(record, trial_of(file)) if _is_atif(record) else _trace(record)


def _is_atif(record: Mapping[str, Any]) -> bool:
    steps = record.get("steps")
    sourced = "agent" in record and isinstance(steps, list) and any("source" in object_of(step) for step in steps[:1])
    return sourced or str(record.get("schema_version")).strip().upper().startswith("ATIF")


def _atif(record: Mapping[str, Any], trial: Path | None) -> Told:
    parts = segments(trial, record) if trial else [record]
    steps = [s for part in parts for s in _objects(part.get("steps"), "steps") if not s.get("is_copied_context")]
    facts = object_of(object_of(record.get("final_metrics")).get("extra")) | object_of(record.get("extra"))
    facts = trial_facts(trial) if trial else facts
    sources = [str(step.get("source")).strip().lower() for step in steps]
    if odd := set(sources) - {"system", "user", "agent"}:
        raise ValueError(f'a step\'s "source" is {min(odd)!r:.40}, and must be system, user or agent')
    first = sources.index("agent") if "agent" in sources else len(steps)
    asked = [step for step, source in zip(steps[:first], sources, strict=False) if source == "user"]
    goal, opening = "\n".join(text_of(step.get("message")) for step in asked), ""
    if asked and isinstance(own := object_of(asked[0].get("extra")).get("goal"), str):
        goal, opening = own, goal.removeprefix(f"Goal: {own}").strip()
    turns: list[Turn] = []
    has_calls = any(step.get("tool_calls") for step in steps)
    for step, source in zip(steps[first:], sources[first:], strict=True):
        if source == "agent":
            turns += _atif_turns(step, has_calls)
        elif source == "user" and turns and not turns[-1].answer:
            turns[-1].answer = text_of(step.get("message"))
    return Told(goal, opening, turns, facts)


def _atif_turns(step: Mapping[str, Any], has_calls: bool) -> list[Turn]:
    extra, text = object_of(step.get("extra")), text_of(step.get("message"))
    calls = _objects(step.get("tool_calls") or [], "tool_calls")
    if calls:
        made = [{"name": call.get("function_name"), "arguments": call.get("arguments")} for call in calls]
        turns = read_messages([{"role": "assistant", "tool_calls": made}])[1]
    elif has_calls or extra.get("slip"):
        turns = [Turn(Action("reply", {"text": text}))] if text or extra.get("slip") else []
    else:
        turns = read_messages([{"role": "assistant", "content": text}])[1]
    by_id = {str(call.get("tool_call_id")): turn for call, turn in zip(calls, turns, strict=False)}
    for result in _objects(object_of(step.get("observation")).get("results") or [], "results") if turns else ():
        # A terminal gives one screen for all of a step's commands, and names none of them.
        turn = by_id.get(str(result.get("source_call_id")), turns[-1])
        turn.answer = f"{turn.answer}\n{text_of(result.get('content'))}".strip()
    for turn in turns:
        turn.blocked = extra.get("blocked") is True
        turn.slip = InvalidTurn(extra["slip"]) if extra.get("slip") in list(InvalidTurn) else turn.slip
    return turns


def _trace(record: Mapping[str, Any]) -> Told:
    turns, goal = [], ""
    for step in _objects(record.get("steps"), "steps"):
        action, info = object_of(step.get("raw_action")), object_of(step.get("info"))
        if not isinstance(action.get("name"), str) or not isinstance(action.get("kwargs") or {}, dict):
            raise ValueError(f'a step\'s "raw_action" is {step.get("raw_action")!r:.80}, not {{"name", "kwargs"}}')
        seen = object_of(step.get("filtered_observation") or step.get("raw_observation"))
        goal = goal or text_of(object_of(seen.get("data")).get("goal_text"))
        # Each of its ALFWorld texts repeats the goal and the commands, which would hide that two answers are the same.
        answer = text_of(seen.get("text")).removeprefix(f"Task: {goal}").partition("\n\nAdmissible commands:")[0]
        turn = Turn(Action(action["name"], action.get("kwargs") or {}), answer.strip())
        turn.blocked = step.get("blocked_reason") is not None or "blocked_reason" in info
        turn.slip = InvalidTurn.INVALID if info.get("error") in ("unknown_tool", "bad_args") else None
        turn.failed = (
            bool(info.get("error") or object_of(info.get("result")).get("error")) or info.get("effective") is False
        )
        turns.append(turn)
    # `task_id` names a whole benchmark. The seed picks the task, and a candidate makes another one of it.
    harnessed = any(object_of(record.get("candidate")).get(key) for key in ("rules_code", "in_env_actions"))
    parts = (record.get("task_id"), record.get("rollout_seed"), record.get("candidate_id") if harnessed else None)
    task = "/".join(str(part).removesuffix(".0") for part in parts if part is not None)
    facts = {"task": task, "success": record.get("success"), "error": record.get("error")}
    return Told(goal.removeprefix("Your task is to:").strip(), "", turns, facts)


def _objects(value: object, name: str) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(item, Mapping) for item in value):
        raise ValueError(f'"{name}" is {value!r:.80}, and must be a list of objects')
    return [lowered(item) for item in value]
