"""tau-bench's results: a list of episodes, each with its reward and its task's gold actions."""

from collections.abc import Mapping
from typing import Any

from envrig.core.types import Action
from envrig.interop.logs.turns import object_of


def recognizes(record: Mapping[str, Any]) -> bool:
    return {"task_id", "traj"} <= record.keys() and "actions" in object_of(object_of(record.get("info")).get("task"))


def facts_of(record: Mapping[str, Any]) -> dict[str, Any]:
    """The environment computes `reward_info` when it ends the episode, so without it the steps ran out."""
    return {"task": record["task_id"], "stop": "done" if record.get("reward_info") else "max_steps"}


def gold(record: Mapping[str, Any]) -> tuple[list[Action], list[str]]:
    task = object_of(object_of(record["info"])["task"])
    return [Action(action["name"], action["kwargs"]) for action in task["actions"]], list(task.get("outputs") or ())
