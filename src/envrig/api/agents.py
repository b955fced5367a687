"""From names to agents and models."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from envrig.agents import simple
from envrig.agents.learner import Learner
from envrig.agents.own import name_of, watched
from envrig.api.environments import code_digest
from envrig.api.options import Setup
from envrig.core.errors import InputError
from envrig.core.session import Agent
from envrig.models.chat import Model
from envrig.models.lookup import is_model, model_name, open_model
from envrig.models.prices import has_price
from envrig.runtime.default_learner import practised
from envrig.runtime.pool import EnvPool
from envrig.runtime.runner import NamedAgent
from envrig.system.imports import load_object

T = TypeVar("T")
_SIMPLE: dict[str, Agent] = {"reference": simple.reference, "random": simple.random_agent, "idle": simple.idle}


def is_free(agent: str | Agent) -> bool:
    """Whether an agent is one of ours that call no model. A user's own is taken to cost money."""
    return isinstance(agent, Learner) or (isinstance(agent, str) and agent.partition(":")[0] in {"learner", *_SIMPLE})


def names_model(agent: object) -> bool:
    return isinstance(agent, str) and not agent.startswith(("py:", "learner:")) and is_model(agent)


def require_agent(agent: str | Agent, role: str = "agent") -> None:
    if not isinstance(agent, str) or agent in {"learner", *_SIMPLE} or agent.startswith(("py:", "learner:")):
        return
    if not is_model(agent):
        raise InputError(
            f"--{role} {agent.partition('://')[0]}: no such agent. Choose learner, learner:FILE, reference, "
            "random, idle, py:FILE:NAME, or a model such as openai/NAME or NAME@URL."
        )


def require_price(setup: Setup, spec: str) -> None:
    if setup.max_cost is not None and not has_price(model_name(spec)):
        raise InputError(f"--max-cost: no price is known for {model_name(spec)}. Use --max-tokens.")


class AgentFactory:
    """Makes a run's agents and models, and closes them."""

    def __init__(self, setup: Setup, envs: EnvPool) -> None:
        self._setup = setup
        self._envs = envs
        self._models: dict[str, Model] = {}
        self.remakes: dict[int, tuple[object, Callable[[], object]]] = {}
        """A worker opens each model for itself, with the key that it finds in its own environment."""

    def model(self, spec: str) -> Model:
        require_price(self._setup, spec)
        if spec not in self._models:
            make = partial(open_model, spec, timeout=self._setup.timeout, options=self._setup.model_options)
            self._models[spec] = self._made(make)
        return self._models[spec]

    def player(self, agent: str | Agent, role: str = "agent") -> NamedAgent:
        require_agent(agent, role)
        name = None
        if agent == "learner":
            agent = practised(self._envs)
        elif isinstance(agent, str) and agent.startswith("learner:"):
            agent = Learner.load(agent.removeprefix("learner:"))
        elif isinstance(agent, str) and agent.startswith("py:"):
            name, agent = agent.rpartition(":")[2], self._made(partial(load_object, agent.removeprefix("py:")))
        if isinstance(agent, Learner):
            return NamedAgent(f"learner #{agent.fingerprint()}", agent, role)
        if not isinstance(agent, str):
            name = name or name_of(agent)
            watch = partial(watched, agent, name, self._setup.timeout)
            return NamedAgent(name + code_digest(agent), self._made(watch), role)
        if agent in _SIMPLE:
            return NamedAgent(agent, _SIMPLE[agent], role)
        from envrig.agents.llm import LlmAgent

        model = self.model(agent)
        return NamedAgent(model.name, LlmAgent(model, self._setup.action_format), role)

    def _made(self, make: Callable[[], T]) -> T:
        made = make()
        self.remakes[id(made)] = made, make
        return made

    def addresses(self) -> list[str]:
        return [spec for spec in self._models if "://" in spec]

    def settings(self) -> dict[str, Any]:
        """What a run must keep the same about its models."""
        if not self._models:
            return {}
        sent = {k: v for k, v in self._setup.model_options.items() if k not in ("max_retries", "timeout")}
        return {"action_format": self._setup.action_format, "model_options": sent}

    async def close(self) -> None:
        for model in self._models.values():
            await model.close()
