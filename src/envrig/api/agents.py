"""Turns arguments into agents and models."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeGuard
from uuid import uuid4

from envrig.agents import simple
from envrig.agents.learner import Learner
from envrig.agents.llm import ActionFormat, LlmAgent
from envrig.agents.own import name_of, with_timeout
from envrig.api.settings import BudgetSettings, RunSettings
from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.core.session import Agent
from envrig.models.chat import Model
from envrig.models.lookup import is_model, model_name, model_spec, open_model
from envrig.models.options import check_scopes, options_for, options_to_store
from envrig.models.prices import has_price
from envrig.runtime.default_learner import practised
from envrig.runtime.own_model import OwnModel
from envrig.runtime.pool import EnvPool
from envrig.runtime.resolve import loaded
from envrig.runtime.runner import NamedAgent
from envrig.runtime.storable import code_digest
from envrig.runtime.workers.pickling import PerProcessAgent
from envrig.system.imports import load_object

_SIMPLE: dict[str, Agent] = {"reference": simple.reference, "random": simple.random_agent, "idle": simple.idle}


def is_free(agent: object) -> bool:
    """Whether an agent is a built-in one that calls no model's API. A user's agent is assumed to cost money."""
    built_in = isinstance(agent, str) and agent.partition(":")[0] in {"learner", *_SIMPLE}
    return built_in or isinstance(agent, Learner) or is_hf(agent)


def is_hf(agent: object) -> TypeGuard[str]:
    """Whether an argument names a local Hugging Face model. `hf:NAME@URL` is a served model."""
    return isinstance(agent, str) and agent.startswith("hf:") and not is_model(agent)


def names_model(given: object) -> bool:
    """Whether an argument stands for a chat model: by name, or as an object or class that has `complete`."""
    found = loaded(given)
    if isinstance(found, str):
        return not found.startswith("learner:") and is_model(found)
    return hasattr(found, "complete") and (inspect.isclass(found) or not callable(found))


def name_of_model(given: object) -> str:
    """The name under which a run knows a model. A class is instantiated only if it does not state its name."""
    if _is_built_in(given):
        return model_name(given)
    return name if isinstance(name := getattr(loaded(given), "name", None), str) else OwnModel(given, "model").name


def _is_built_in(given: object) -> TypeGuard[str]:
    return isinstance(given, str) and not given.startswith("py:")


def require_agent(agent: object, role: str = "agent") -> None:
    if not isinstance(agent, str) or agent in {"learner", *_SIMPLE} or agent.startswith(("py:", "learner:")):
        return
    if not is_model(agent) and not is_hf(agent):
        raise InputError(
            f"{arg(role, agent.partition('://')[0])}: no such agent. Choose learner, learner:FILE, reference, random, "
            "idle, hf:NAME, py:FILE:NAME, or a model such as openai/NAME or NAME@URL."
        )


def require_price(settings: BudgetSettings, model: object) -> None:
    if settings.max_cost is not None and not has_price(name := name_of_model(model), settings.prices):
        raise InputError(
            f"{arg('max_cost')}: no price is known for {name}. Give {arg('price', 'IN,OUT', key=name)}, in dollars for "
            f"a million input and output tokens, or use {arg('max_tokens')}."
        )


class AgentFactory:
    """Makes a run's agents and models, and closes them."""

    def __init__(self, settings: RunSettings, envs: EnvPool) -> None:
        self._settings = settings
        self._envs = envs
        self._models: list[tuple[object, Mapping[str, Any], Model]] = []
        """Each model as it was given, with its options, and as it was opened."""

    def model(self, given: object, role: str = "model", scope: str | None = None) -> Model:
        """The model that a name, `py:FILE:NAME`, a class or an object stands for.

        `role` is its keyword, and `scope` the role whose model options it gets, if that is another.
        """
        options = self._options(given, scope or role)
        if known := [model for earlier, same, model in self._models if (earlier, same) == (given, options)]:
            return known[0]
        model = _open(given, self._settings.timeout, options, role)
        require_price(self._settings, given if _is_built_in(given) else model)
        self._models.append((given, options, model))
        return model

    def player(self, agent: Any, role: str = "agent", scope: str | None = None) -> NamedAgent:
        """The agent that an argument stands for, with the name under which a run knows it."""
        require_agent(agent, role)
        settings, address = self._settings, None
        if names_model(agent):
            model, options = self.model(agent, role, scope), self._options(agent, scope or role)
            remake = partial(_model_agent, agent, settings.timeout, options, settings.action_format)
            local = LlmAgent(model, settings.action_format)
            key = f"{agent} {options}" if isinstance(agent, str) else uuid4().hex
            return NamedAgent(model.name, PerProcessAgent(local, key, remake), role, is_model=True)
        if is_hf(agent):
            from envrig.train.hf.agent import HfAgent

            load = partial(HfAgent.load, agent.removeprefix("hf:"))
            here = load()
            return NamedAgent(here.name, PerProcessAgent(here, here.name, load), role)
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
            timed = with_timeout(agent, name, settings.timeout)
            make = partial(_timed_agent, address or agent, name, settings.timeout)
            return NamedAgent(name + code_digest(agent), PerProcessAgent(timed, uuid4().hex, make), role)
        return NamedAgent(agent, _SIMPLE[agent], role)

    def _options(self, given: object, role: str) -> Mapping[str, Any]:
        return options_for(self._settings.model_options, model_spec(given), role) if _is_built_in(given) else {}

    def check_options(self) -> None:
        """Refuse a model option for a model that the run lacks. Call it once all the models are made."""
        if specs := [model_spec(given) for given, _, _ in self._models if _is_built_in(given)]:
            check_scopes(self._settings.model_options, specs)

    def addresses(self) -> list[str]:
        urls = (given for given, _, _ in self._models if isinstance(given, str) and "://" in given)
        return list(dict.fromkeys(urls))

    def stored(self) -> dict[str, Any]:
        """The model settings that a run stores, and compares when it is resumed."""
        if not self._models:
            return {}
        sent = options_to_store(self._settings.model_options)
        return {"action_format": self._settings.action_format, "model_options": sent}

    async def close(self) -> None:
        for _, _, model in self._models:
            await model.close()


def _timed_agent(agent: str | Agent, name: str, timeout: float) -> Agent:
    """Make a worker's copy of a user's agent, given the agent or its `py:` address."""
    return with_timeout(load_object(agent) if isinstance(agent, str) else agent, name, timeout)


def _model_agent(given: object, timeout: float, options: Mapping[str, Any], action_format: ActionFormat) -> Agent:
    """Make a worker's copy of a model agent, with the API key from the worker's own environment."""
    return LlmAgent(_open(given, timeout, options), action_format)


def _open(given: object, timeout: float, options: Mapping[str, Any], role: str = "model") -> Model:
    if _is_built_in(given):
        return open_model(given, timeout=timeout, options=options)
    return OwnModel(given, role, timeout)
