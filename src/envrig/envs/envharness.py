"""Adapts a class written for Google's EnvHarness, which is recognised by its methods alone.

Tasks come from `list_tasks()`, or are the seeds 0 to 31 (`train`) and 32 to 47 (`held_out`). An option goes to the
constructor if that takes it, and otherwise to `reset`. The class must give the same episode for the same seed.
`notify_replay_complete` is not called, so its own step counter also counts a Stage's actions.
"""

import copy
import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any, get_type_hints

from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.rates import seed_of
from envrig.core.types import DO, Action, Observation, Tool, Verdict

METHODS = ("reset", "step", "observe", "evaluate", "get_env_state", "save_state", "from_state")
_SEEDS = {"train": range(32), "held_out": range(32, 48)}
_GOAL = "Do the task that the first observation describes."
_JSON_TYPES = {int: "integer", float: "number", bool: "boolean", str: "string", list: "array", dict: "object"}


def has_seven_methods(kind: object) -> bool:
    return isinstance(kind, type) and not issubclass(kind, Env) and all(hasattr(kind, name) for name in METHODS)


class EnvHarnessEnv(Env):
    """The adapter. A task id is the seed passed to `reset`, or else its option `task_id`."""

    def __init__(self, env: Any, options: Mapping[str, Any]) -> None:
        self._env, self._options = env, dict(options)
        self._data: dict[str, Any] = {}
        self._can_snapshot = True
        self._listed: list[str] = []
        with suppress(NotImplementedError):
            summaries = env.list_tasks(dict(options)) if hasattr(env, "list_tasks") else ()
            self._listed = [str(_field(summary, "task_idx")) for summary in summaries]
        self.splits = ("train",) if self._listed else tuple(_SEEDS)
        self.tools = _tools(env)
        self.max_steps = getattr(env, "max_steps", None) or Env.max_steps
        schema = env.env_state_schema() if hasattr(env, "env_state_schema") else ""
        self.about = f"{inspect.cleandoc(type(env).__doc__ or '')}\n{schema}".strip()
        own = getattr(sys.modules.get(type(env).__module__), "Action", Action)
        self._action: Any = SimpleNamespace if own is Action else own

    def tasks(self, split: str) -> list[str]:
        if split not in self.splits:
            raise InputError(
                f"{type(self._env).__name__} has no split {split!r}. Choose from {', '.join(self.splits)}."
            )
        return list(self._listed or map(str, _SEEDS[split]))

    def reset(self, task: str, seed: int) -> Observation:
        options = copy.deepcopy(self._options)
        if task.isascii() and task.isdecimal():
            seed = seed_of(task, seed) if seed else int(task)
        else:
            options["task_id"] = task
        answer = self._env.reset(seed=seed, options=options)
        text, choices = self._read(_field(answer, "observation") or self._env.observe())
        facts = {**self.state(), **self._data}
        goal = next((facts[key] for key in ("goal_text", "goal") if isinstance(facts.get(key), str)), None)
        return Observation(text, choices, goal=goal or _GOAL)

    def step(self, action: Action) -> Observation:
        answer = self._env.step(self._action(name=action.tool, kwargs=action.args))
        info = _field(answer, "info") or {}
        refused = info.get("error") or info.get("effective") is False or _field(info.get("result"), "error")
        done = _field(answer, "terminated") or _field(answer, "truncated")
        return Observation(*self._read(_field(answer, "observation")), bool(refused), bool(done))

    def evaluate(self) -> Verdict:
        result = self._env.evaluate()
        success, score = _field(result, "success"), _field(result, "score")
        if success is None:
            raise TypeError(f"evaluate() returned {result!r:.100}, which has no `success`")
        # Their score defaults to 0 and has no fixed scale.
        return Verdict(bool(success), float(score if score and 0 < score <= 1 else bool(success)))

    def state(self) -> dict[str, Any]:
        state = _plain(self._env.get_env_state() or {})
        fields = state if isinstance(state, dict) else {"state": state}
        return {**{k: v for k, v in fields.items() if k != "extras"}, "observation_data": copy.deepcopy(self._data)}

    def snapshot(self) -> object | None:
        """`save_state` may hold only how to reset, or miss a part, so it is trusted only if it rebuilds every field."""
        if self._can_snapshot:
            self._can_snapshot = False
            with suppress(Exception):
                saved = copy.deepcopy(self._env.save_state())
                if saved.keys() - {"reset_seed", "reset_options"}:
                    twin = type(self._env).from_state(copy.deepcopy(saved))
                    self._can_snapshot = vars(twin) == vars(self._env)
                    if self._can_snapshot:
                        return saved, self._data
                    _close(twin)
        return None

    def restore(self, snapshot: Any) -> None:
        saved, self._data = snapshot
        self._env = type(self._env).from_state(copy.deepcopy(saved))

    def close(self) -> None:
        _close(self._env)

    def _read(self, seen: Any) -> tuple[str, list[str] | None]:
        self._data = _plain(_field(seen, "data") or {})
        commands = self._data.get("admissible_commands") if any(tool.name == DO.name for tool in self.tools) else None
        return seen if isinstance(seen, str) else _field(seen, "text"), commands and list(map(str, commands))


def _close(env: Any) -> None:
    if hasattr(env, "close"):
        env.close()


def _field(value: object, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def _plain(value: object) -> Any:
    from pydantic_core import to_jsonable_python

    is_bare = hasattr(value, "__dict__") and not is_dataclass(value) and not isinstance(value, Mapping)
    fields = {name: item for name, item in vars(value).items() if name[0] != "_"} if is_bare else value
    return to_jsonable_python(fields, fallback=lambda other: f"<{type(other).__name__}>", bytes_mode="base64")


def _tools(env: Any) -> tuple[Tool, ...]:
    entries = env.tool_schemas() if hasattr(env, "tool_schemas") else getattr(env, "tool_registry", None)
    if not entries:
        raise InputError(f"{type(env).__name__} lists no tool in its `tool_registry`, so an agent could do nothing.")
    return tuple(map(_tool, entries.values() if isinstance(entries, Mapping) else entries))


def _tool(entry: Any) -> Tool:
    info = entry.get_info() if hasattr(entry, "get_info") else entry
    info = _field(info, "function") or info
    name, description = _field(info, "name") or entry.__name__, _field(info, "description") or ""
    return Tool(name, description, _field(info, "parameters") or _parameters(entry.invoke))


def _parameters(invoke: Any) -> dict[str, Any]:
    """The schema of a tool that has only `invoke(env_state, ...)`."""
    hints = get_type_hints(invoke)
    named = [
        p for p in inspect.signature(invoke).parameters.values() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    ]
    types = {p.name: _JSON_TYPES.get(hints.get(p.name, object)) for p in named[1:]}
    properties = {name: {"type": kind} if kind else {} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": [p.name for p in named[1:] if p.default is p.empty]}
