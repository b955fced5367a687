"""The default learner of a run, trained once for each environment and then cached."""

import copy
import inspect
import json
from contextlib import suppress
from dataclasses import replace

from envrig.agents.learner import Learner
from envrig.agents.learner.practice import practise
from envrig.core.errors import InputError
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool

_cache: dict[tuple[object, str], Learner] = {}


def practised(envs: EnvPool) -> Learner:
    """Return a learner pre-trained on the main environment, without that environment's optional `local_options`."""
    portable = _without_local_options(envs)
    if portable != envs.main:
        with suppress(InputError):  # it may not start without them, as when they say where its data is
            return _practised_on(portable, envs)
    return _practised_on(envs.main, envs)


def _practised_on(source: Source, envs: EnvPool) -> Learner:
    key = (source.target, json.dumps(source.options, sort_keys=True, default=repr))
    if key not in _cache:
        with EnvPool([source], timeout=envs.timeout) as own, own.lease() as acquire:
            own.on_tokens = envs.on_tokens
            _cache[key] = practise(acquire(source.name), source.name)
    return copy.copy(_cache[key])


def _without_local_options(envs: EnvPool) -> Source:
    source = envs.main
    if not source.options:
        return source
    with envs.lease() as acquire:
        local = set(acquire(source.name).local_options)
    parameters = inspect.signature(source.factory()[0]).parameters.values()
    local -= {parameter.name for parameter in parameters if parameter.default is parameter.empty}
    return replace(source, options={name: value for name, value in source.options.items() if name not in local})
