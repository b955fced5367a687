"""OpenEnv's messages and schemas, apart from the socket that carries them."""

import json
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from envrig.core.episode import Metric
from envrig.core.errors import InputError
from envrig.core.rates import seed_of
from envrig.core.types import as_data
from envrig.envs.openenv.wire import MARK
from envrig.interop.serving.catalog import Catalog
from envrig.interop.serving.live import BROKE, FINISH, LiveEpisode, tool_dicts


class _Reset(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    task: str | None = Field(default=None, max_length=1000)
    harness: str | None = Field(default=None, max_length=1000)
    seed: int | None = Field(default=None, ge=0, lt=2**64)
    task_seed: int | None = Field(default=None, ge=0, lt=2**64)
    episode_id: str | None = Field(default=None, max_length=255)


class _Seen(BaseModel):
    """All that an agent may see."""

    model_config = ConfigDict(title="EnvrigObservation")

    text: str
    choices: list[str | dict[str, Any]] | None = Field(description="Actions on offer. A string stands for do(text).")
    goal: str | None = Field(default=None, description="Given at the start, and again when a new task begins.")
    tools: list[dict[str, Any]] | None = Field(default=None, description="Given at the start, and when they change.")


class _State(BaseModel):
    model_config = ConfigDict(title="State")

    episode_id: str | None = None
    step_count: int = 0


@dataclass(frozen=True, slots=True)
class Service:
    """What all sessions share."""

    catalog: Catalog
    metric: Metric
    seed: int
    numbers: Iterator[int]
    """Counts the episodes of all sessions."""
    on_end: Callable[[LiveEpisode, int], None]
    records: bool


class ClientSession:
    """One session. Its methods may wait for the environment, and are called one at a time."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._live: LiveEpisode | None = None
        self._name, self._id, self._number = "", "", 0

    def answer(self, message: str | bytes) -> dict[str, Any] | None:
        """The reply to a message, or None if it ends the session."""
        try:
            request = json.loads(message)
        except (ValueError, RecursionError):
            return error("INVALID_JSON", "The message is not JSON.")
        match request:
            case {"type": "reset"}:
                return self._reset(request.get("data") or {})
            case {"type": "step", "data": dict() | str() as action}:
                return self._step(action)
            case {"type": "step"}:
                return error("VALIDATION_ERROR", "A step's `data` is an action: see /schema.")
            case {"type": "state"}:
                state = _State(episode_id=self._id, step_count=self._live.steps) if self._live else _State()
                return {"type": "state", "data": state.model_dump()}
            case {"type": "close"}:
                self._abandon()
                return None
        return error("UNKNOWN_TYPE", "A message is an object whose `type` is reset, step, state or close.")

    def close(self) -> None:
        if self._live:
            self._live.close()
        self._live = None

    def _abandon(self) -> None:
        """Judge and record an episode that the client abandons. Leaving it out would inflate the success rate."""
        if self._service.records and (live := self._live) and live.steps and not live.episode:
            live.finish()
            self._service.on_end(live, self._number)
        self.close()

    def _reset(self, data: object) -> dict[str, Any]:
        service = self._service
        self._abandon()
        try:
            asked = _Reset.model_validate(data)
            self._number, self._id = next(service.numbers), asked.episode_id or str(uuid.uuid4())
            seed = self._number if asked.seed is None else asked.seed
            self._name, harness = service.catalog.pick(seed, asked.task, asked.harness, asked.task_seed)
            self._live = LiveEpisode(service.catalog.envs, harness, seed_of(service.seed, seed))
        except ValidationError as wrong:
            first = wrong.errors()[0]
            problem = f"{'.'.join(map(str, first['loc'])) or 'data':.80}: {first['msg']}"
            return error("VALIDATION_ERROR", f"{problem}. A reset takes {', '.join(_Reset.model_fields)}.")
        except InputError as wrong:
            return error("VALIDATION_ERROR", str(wrong))
        return self._observation(self._live, with_tools=True)

    def _step(self, action: dict[str, Any] | str) -> dict[str, Any]:
        if (live := self._live) is None or live.episode:
            return error("EXECUTION_ERROR", "No episode is under way. Send a reset.")
        if isinstance(action, dict):
            action.pop("metadata", None)  # every typed OpenEnv action has it
            if action.keys() == {"text"}:
                text = action["text"]  # verifiers reads a reply as JSON if it can, so "7" arrives as a number
                action = text if isinstance(text, str) else json.dumps(text)
        tools = live.tools
        live.step(action)
        return self._observation(live, with_tools=live.tools != tools)

    def _observation(self, live: LiveEpisode, with_tools: bool) -> dict[str, Any]:
        # Clients hand `observation` to the model as it is, so what only a trainer may know goes beside it.
        metadata = {"task": live.harness.task, "name": self._name, "max_steps": live.max_steps}
        if episode := live.episode:
            self._service.on_end(live, self._number)
            if episode.verdict is None:
                return error("EXECUTION_ERROR", BROKE)
            metadata |= {"is_success": episode.verdict.success, "score": episode.verdict.score, "stop": episode.stop}
        choices = live.seen.choices
        seen: dict[str, Any] = {} if live.seen.goal is None else {"goal": live.seen.goal}
        seen |= {"text": live.seen.text, "choices": None if choices is None else list(map(as_data, choices))}
        if live.instructions and not live.steps:
            seen["instructions"] = live.instructions
        if with_tools:
            seen["tools"] = tool_dicts([*live.tools, FINISH])
        reward = live.reward(self._service.metric)
        data = {"observation": seen, "reward": reward, "done": episode is not None, "metadata": metadata}
        return {"type": "observation", "data": data}


def error(code: str, message: str) -> dict[str, Any]:
    return {"type": "error", "data": {"message": message, "code": code}}


def schemas(sample: LiveEpisode, only_text: bool) -> dict[str, Any]:
    """Each action schema has one required field, which lets verifiers take a model's plain reply for its value."""
    action: dict[str, Any]
    if only_text:
        description = f'One command. To stop early, send {{"tool": "{FINISH.name}"}}.'
        action = {"properties": {"text": {"type": "string"}}, "required": ["text"]}
    else:
        description = "A call of one of the `tools` that the observations list."
        action = {"properties": {"tool": {"type": "string"}, "args": {"type": "object"}}, "required": ["tool"]}
    action = {"title": "EnvrigAction", "description": description, "type": "object", **action}
    ours = {"format": 1, "tools": tool_dicts([*sample.tools, FINISH]), "max_steps": sample.max_steps}
    ours["deterministic"] = sample.deterministic
    return {
        "action": action,
        "observation": _Seen.model_json_schema() | {MARK: ours},
        "state": _State.model_json_schema(),
    }
