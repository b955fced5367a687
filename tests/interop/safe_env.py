"""An environment as users of Google's EnvHarness write one. It knows nothing of envrig."""

import random
from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import BaseModel


class Action(BaseModel):
    name: str
    kwargs: dict[str, Any] = {}


class Observation(BaseModel):
    text: str
    data: dict[str, Any] = {}


class Response(BaseModel):
    observation: Observation
    terminated: bool = False
    truncated: bool = False
    info: dict[str, Any] = {}


class Evaluation(BaseModel):
    success: bool
    score: float = 0.0


@dataclass
class State:
    mark: int = 0
    dial: int = 0
    pulled: bool = False
    step_count: int = 0
    extras: dict = field(default_factory=dict)


class Turn:
    name = "turn"

    @classmethod
    def get_info(cls):
        parameters = {"type": "object", "properties": {"by": {"type": "integer"}}, "required": ["by"]}
        return {"type": "function", "function": {"name": "turn", "description": "Turn it.", "parameters": parameters}}

    @classmethod
    def invoke(cls, env_state, by: int):
        if abs(by) > 3:
            return {"error": "Too far."}
        env_state.dial += by
        return {"ok": True}


class Pull:
    name, description = "pull", "Pull the handle."

    @classmethod
    def invoke(cls, env_state, hard: bool = False):
        env_state.pulled = True
        return {"ok": True}


class Safe:
    """Turn the dial to the mark, and pull."""

    tool_registry = (Turn, Pull)

    def __init__(self):
        self.state = State()

    def reset(self, seed=None, options=None):
        self.state = State(mark=(options or {}).get("mark") or random.Random(seed).randint(4, 9))
        return Response(observation=self.observe())

    def step(self, action):
        assert isinstance(action, Action)
        self.state.step_count += 1
        result = next(t for t in self.tool_registry if t.name == action.name).invoke(self.state, **action.kwargs)
        return Response(observation=self.observe(), terminated=self.state.pulled, info={"result": result})

    def observe(self):
        return Observation(text=f"dial {self.state.dial} mark {self.state.mark}", data={"goal": "Open the safe."})

    def evaluate(self):
        return Evaluation(success=self.state.pulled and self.state.dial == self.state.mark)

    def get_env_state(self):
        return self.state

    def save_state(self):
        return asdict(self.state)

    @classmethod
    def from_state(cls, state):
        env = cls()
        env.state = State(**state)
        return env


class ForgetfulSafe(Safe):
    """Its saved state lacks the dial."""

    def save_state(self):
        return {"mark": self.state.mark}
