"""From names to agents and models."""

from collections.abc import Mapping
from functools import partial
from typing import Any
from uuid import uuid4

from envrig.agents import simple
from envrig.agents.learner import Learner
from envrig.agents.llm import ActionFormat, LlmAgent
from envrig.agents.own import name_of, with_timeout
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
from envrig.runtime.workers.pickling import PerProcessAgent
from envrig.system.imports import load_object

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

    def model(self, spec: str) -> Model:
        require_price(self._setup, spec)
        if spec not in self._models:
            self._models[spec] = open_model(spec, timeout=self._setup.timeout, options=self._setup.model_options)
        return self._models[spec]

    def player(self, agent: str | Agent, role: str = "agent") -> NamedAgent:
        require_agent(agent, role)
        setup, address = self._setup, None
        if agent == "learner":
            agent = practised(self._envs)
        elif isinstance(agent, str) and agent.startswith("learner:"):
            agent = Learner.load(agent.removeprefix("learner:"))
        elif isinstance(agent, str) and agent.startswith("py:"):
            agent = load_object(address := agent.removeprefix("py:"))
        if isinstance(agent, Learner):
            return NamedAgent(f"learner #{agent.fingerprint()}", agent, role)
        if not isinstance(agent, str):
            name = address.rpartition(":")[2] if address else name_of(agent)
            timed = with_timeout(agent, name, setup.timeout)
            make = partial(_timed_agent, address or agent, name, setup.timeout)
            return NamedAgent(name + code_digest(agent), PerProcessAgent(timed, uuid4().hex, make), role)
        if agent in _SIMPLE:
            return NamedAgent(agent, _SIMPLE[agent], role)
        model = self.model(agent)
        make = partial(_model_agent, agent, setup.timeout, setup.model_options, setup.action_format)
        return NamedAgent(model.name, PerProcessAgent(LlmAgent(model, setup.action_format), agent, make), role)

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


def _timed_agent(agent: str | Agent, name: str, timeout: float) -> Agent:
    """Make a worker's copy of a user's agent, given the agent or its `py:` address."""
    return with_timeout(load_object(agent) if isinstance(agent, str) else agent, name, timeout)


def _model_agent(spec: str, timeout: float, options: Mapping[str, Any], action_format: ActionFormat) -> Agent:
    """Make a worker's copy of a model agent, with the API key from the worker's own environment."""
    return LlmAgent(open_model(spec, timeout=timeout, options=options), action_format)
