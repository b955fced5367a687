"""The traces of Google's EnvHarness."""

from collections.abc import Iterator

from envrig.core.episode import InvalidTurn
from envrig.core.types import Action
from envrig.interop.logs.reader import Entry, Record, Source, Turn
from envrig.interop.logs.values import object_of, objects_of, text_of


def recognizes(entry: Entry) -> bool:
    return {"candidate", "episode_id", "steps"} <= entry.keys()


def read(entry: Entry, source: Source) -> Iterator[Record]:
    turns, goal = [], ""
    for step in objects_of(entry.get("steps"), "steps"):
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
        if info.get("error") or object_of(info.get("result")).get("error") or info.get("effective") is False:
            turn.failed = True
        turns.append(turn)
    # `task_id` names a whole benchmark. The seed picks the task, and a candidate makes another one of it.
    harnessed = any(object_of(entry.get("candidate")).get(key) for key in ("rules_code", "in_env_actions"))
    parts = (entry.get("task_id"), entry.get("rollout_seed"), entry.get("candidate_id") if harnessed else None)
    task = "/".join(str(part).removesuffix(".0") for part in parts if part is not None)
    facts = {"task": task, "success": entry.get("success"), "error": entry.get("error")}
    yield Record(goal.removeprefix("Your task is to:").strip(), turns, facts, entry)
