"""An episode as a trajectory in Harbor's Agent Trajectory Interchange Format. It holds the agent's side alone."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

from envrig.core.episode import History, Step
from envrig.core.types import Observation, Tokens, as_data
from envrig.interop.selection import Picked, schemas

SCHEMA_VERSION = "ATIF-v1.8"


def trajectory(picked: Picked) -> dict[str, Any]:
    episode = picked.episode
    first, staged = episode.history or History(episode.first)
    goal = first.goal if staged else episode.goal
    opening = f"Goal: {goal}\n\n{first.text}" if goal else first.text
    steps = [_given(step_id=1, source="system", message=episode.instructions)] if episode.instructions else []
    steps.append(_given(step_id=len(steps) + 1, source="user", message=opening, extra=_beside(first)))
    for action, seen in staged:  # ATIF's mark for steps that training must leave out
        steps.append(_step(len(steps) + 1, Step(action, seen)) | {"is_copied_context": True})
    steps += [_step(number, step) for number, step in enumerate(episode.steps, len(steps) + 1)]
    model = episode.tokens[0].model if episode.tokens else None
    tools = schemas(picked.tools) or None
    return {
        "schema_version": SCHEMA_VERSION,
        "session_id": picked.id,
        "trajectory_id": picked.id,
        "agent": _given(name=picked.agent, version=_version(), model_name=model, tool_definitions=tools),
        "steps": steps,
        "final_metrics": _given(total_steps=len(steps), **_totals(episode.tokens)),
        "extra": dict(picked.facts),
    }


def _step(number: int, step: Step) -> dict[str, Any]:
    call_id = f"call_{number}" if step.action else None
    calls = step.action and [
        {"tool_call_id": call_id, "function_name": step.action.tool, "arguments": step.action.args}
    ]
    result = _given(source_call_id=call_id, content=step.shown.text, extra=_beside(step.shown))
    extra = _given(blocked=step.blocked or None, slip=step.slip and step.slip.value) or None
    observation = {"results": [result]}
    return _given(step_id=number, source="agent", message="", tool_calls=calls, observation=observation, extra=extra)


def _beside(seen: Observation) -> dict[str, Any] | None:
    """What the agent was shown besides the text."""
    return _given(goal=seen.goal, choices=seen.choices and [as_data(choice) for choice in seen.choices]) or None


def _totals(calls: Sequence[Tokens]) -> dict[str, int]:
    """Nothing, unless every call was counted."""
    if not calls or any(call.input is None or call.output is None for call in calls):
        return {}
    return {
        "total_prompt_tokens": sum(call.input or 0 for call in calls),
        "total_completion_tokens": sum(call.output or 0 for call in calls),
        "total_cached_tokens": sum(call.cached for call in calls),
    }


def _given(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


@cache
def _version() -> str:
    return f"envrig {version('envrig')}"
