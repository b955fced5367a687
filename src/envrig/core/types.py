"""The plain data that passes between an environment and an agent."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode

ToolRole: TypeAlias = Literal["read", "write", "check", "finish", "speak"]


@dataclass(frozen=True, slots=True)
class Tool:
    """Something an agent can call. `parameters` is a JSON Schema for its arguments."""

    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})
    role: ToolRole | None = None
    """What the tool is for, which the diagnosis otherwise guesses from its name. The agent is not shown it."""
    returns_json: bool = False
    """Whether it answers in JSON even when it fails. A kit contract's refusal is then `{"error": ...}` too."""
    converts_strings: bool = field(default=False, compare=False)
    """Whether a string such as "3" or '["a"]' is read as JSON where the schema wants another type."""


@dataclass(frozen=True, slots=True)
class Action:
    """One call of a tool."""

    tool: str
    args: dict[str, Any] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((self.tool, frozenset((k, v) for k, v in self.args.items() if isinstance(v, str))))

    def __str__(self) -> str:
        """The command of a text game, or `tool(name=value, ...)`."""
        if (text := command_of(self)) is not None:
            return text
        args = ", ".join([f"{k}={_as_json(v)}" for k, v in sorted(self.args.items())])
        return f"{self.tool}({args})"


Choice: TypeAlias = Action | str
"""An action, where a bare string stands for `do(text)`."""

DO = Tool(
    "do",
    "Carry out one command.",
    {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"], "additionalProperties": False},
)

NEXT_LEG = Action("envrig.next_leg")
"""Ends a Chain's leg whose environment has not said `done`. The episode loop sends it when the agent stops."""


@dataclass(frozen=True, slots=True)
class Observation:
    """What an environment answers. `goal` is set by `reset`, and again when a Chain moves to its next leg."""

    text: str
    choices: Sequence[Choice] | None = None
    refused: bool = False
    done: bool = False
    goal: str | None = None


@dataclass(frozen=True, slots=True)
class Verdict:
    """The original verifier's judgement of an episode. `score` runs from 0 to 1."""

    success: bool
    score: float

    def reward(self, metric: str = "success") -> float:
        """The formula behind `Episode.reward`, for code that keeps only verdicts."""
        return min(max(self.score, 0.0), 1.0) if metric == "score" else float(self.success)


@dataclass(frozen=True, slots=True)
class Tokens:
    """What one model call used; None is unknown, not zero. `input` includes the cached and cache-written tokens."""

    model: str
    input: int | None = None
    output: int | None = None
    cached: int = 0
    cache_written: int = 0


def command_of(action: Action) -> str | None:
    """The text of a `do(text)` action, or None for any other."""
    if action.tool == "do" and len(action.args) == 1 and isinstance(text := action.args.get("text"), str):
        return text
    return None


def as_action(value: object) -> Action:
    """Read an action from an `Action`, a bare string or `{"tool": NAME, "args": {...}}`; else raise ValueError."""
    if isinstance(value, str):
        return Action("do", {"text": value})
    if isinstance(value, Action):
        return value
    if isinstance(value, Mapping) and isinstance(value.get("tool"), str) and value.keys() <= {"tool", "args"}:
        args = value.get("args")
        if args is None or (isinstance(args, Mapping) and all(isinstance(name, str) for name in args)):
            return Action(value["tool"], dict(args or {}))
    raise ValueError(f'an action is a string or {{"tool": NAME, "args": {{...}}}}, not {value!r:.200}')


def as_data(choice: Choice) -> str | dict[str, Any]:
    """The shortest JSON form of an action, which `as_action` reads back."""
    if isinstance(choice, str):
        return choice
    text = command_of(choice)
    return {"tool": choice.tool, "args": choice.args} if text is None else text
