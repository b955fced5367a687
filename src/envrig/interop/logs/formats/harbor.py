"""What the folder of a Harbor trial adds to its trajectory: the task, the outcome and any continuation."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envrig.core.errors import InputError
from envrig.interop.logs.values import object_of
from envrig.system.limits import read_text

_MAX_BYTES = 500_000_000
_AGENTS_OWN = (
    "AgentTimeoutError",
    "AgentSafetyRefusalError",
    "ContentPolicyViolationError",
    "ContextLengthExceededError",
    "ContextWindowExceededError",
    "OutputLengthExceededError",
    "OutputTokenExceededError",
)
"""Harbor also grades a trial that an outage cut short. It holds the reward valid after these exceptions alone."""


def trial_of(file: Path) -> Path | None:
    """The trial's folder, if the file is its trajectory."""
    folder = file.absolute().parent
    if (folder.name, file.name) != ("agent", "trajectory.json"):
        return None
    return folder.parent if any((folder.parent / name).is_file() for name in ("config.json", "result.json")) else None


def without_doubles(files: list[Path]) -> list[Path]:
    """Leave out the other files of a trial, which are the agent's and the verifier's own logs of the same episode."""
    trajectories = {file for file in files if trial_of(file)}
    trials = {file.absolute().parents[1] for file in trajectories}
    return [file for file in files if file in trajectories or trials.isdisjoint(file.absolute().parents)]


def trial_facts(trial: Path) -> dict[str, Any]:
    """The task, reward and error of a trial. One that is still running has none."""
    result = _read(trial / "result.json") if (trial / "result.json").is_file() else {}
    rewards = object_of(object_of(result.get("verifier_result")).get("rewards"))
    reward = next(iter(rewards.values())) if len(rewards) == 1 else rewards.get("reward")
    raised = object_of(result.get("exception_info")).get("exception_type")
    error = None if rewards and raised in _AGENTS_OWN else raised
    return {"task": result.get("task_name"), "reward": reward, "error": error}


def segments(trial: Path, first: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The trajectory and its continuations: an agent that summarizes its context goes on in another file."""
    found, left = [first], {file.name: file for file in (trial / "agent").glob("*.json")}
    left.pop("trajectory.json", None)
    while file := left.pop(str(found[-1].get("continued_trajectory_ref")), None):
        found.append(_read(file))
    return found


def _read(file: Path) -> dict[str, Any]:
    try:
        return object_of(json.loads(read_text(file, _MAX_BYTES)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not JSON ({error}). Mend or remove it.") from None
