"""Turns settings into environments, tasks and harnesses."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from envrig.agents.learner import Learner
from envrig.api.settings import EnvSettings, HarnessArg, RunSettings, Several, TaskSettings, listed
from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.envs.registry import CHOICES_OPTIONS, DEFAULT, DIGESTS
from envrig.harness.spec import Harness
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool
from envrig.runtime.runner import harness_id
from envrig.runtime.storable import code_digest, portable_options
from envrig.runtime.tasks import list_tasks, read_harnesses
from envrig.system.imports import load_object


def open_envs(settings: EnvSettings, harnesses: Sequence[Harness] = (), *, choices: bool = False) -> EnvPool:
    """Open the environments. The main one is the first harness's, or else the first given.

    With `choices`, environments that can list their valid actions do.
    """
    sources = [Source.of(target) for target in listed(settings.env)] or [Source.of(DEFAULT)]
    if len({source.name.lower() for source in sources}) < len(sources):
        raise InputError(
            f"Two environments in {arg('env')} have the same name, and a harness file could not tell them apart."
        )
    if harnesses:
        main = EnvPool(sources).source(harnesses[0].env)
        sources = [main, *(source for source in sources if source is not main and settings.env)]
    sources = _with_options(sources, settings.options)
    if choices:
        sources = [
            s if s.is_own else replace(s, options={**CHOICES_OPTIONS.get(s.name, {}), **s.options}) for s in sources
        ]
    return EnvPool(sources, max_steps=settings.max_steps, success_at=settings.success_at, timeout=settings.timeout)


def needs_choices(settings: RunSettings) -> bool:
    """Whether the agent can only pick among choices."""
    agent = settings.agent
    is_learner = agent.partition(":")[0] == "learner" if isinstance(agent, str) else isinstance(agent, Learner)
    return is_learner or settings.action_format == "choice"


def _with_options(sources: list[Source], options: Mapping[str, Any]) -> list[Source]:
    """Give each option to the environments that take it. An unknown option goes to the first, which reports it."""
    if len(sources) == 1 or not options:
        return [replace(source, options=dict(options)) for source in sources]
    takes = [inspect.signature(source.factory()[0]).parameters.keys() & options.keys() for source in sources]
    takes[0] |= options.keys() - set().union(*takes)
    return [
        replace(s, options={k: v for k, v in options.items() if k in keys})
        for s, keys in zip(sources, takes, strict=True)
    ]


def env_settings(envs: EnvPool) -> dict[str, Any]:
    """The environment settings that a run stores, and compares when it is resumed."""
    return {
        "env": [source.name + _code_version(source) for source in envs.sources],
        "options": {k: v for source in envs.sources for k, v in portable_options(envs, source).items()},
        "max_steps": envs.max_steps,
        "success_at": envs.success_at,
    }


def _code_version(source: Source) -> str:
    """A digest of an environment whose code the user may edit before resuming a run; else empty."""
    if source.is_own:
        return code_digest(source.factory()[0])
    return f" #{load_object(DIGESTS[source.name])(*source.factory()[1])}" if source.name in DIGESTS else ""


def bare_tasks(envs: EnvPool, source: Source, settings: TaskSettings) -> list[Harness]:
    """The chosen tasks, each as a harness with no components."""
    tasks = list_tasks(envs, source, listed(settings.split), listed(settings.task), settings.limit)
    common = {"env": source.name, "seed": settings.task_seed, "success_at": settings.success_at}
    common["options"] = portable_options(envs, source)
    return [Harness.model_validate({"task": task, **common}) for task in tasks]


def chosen_harnesses(harness: Several[HarnessArg] | None, settings: TaskSettings) -> list[tuple[str | None, Harness]]:
    """The given harnesses with their files, without repeats, filtered by `task` and `limit`."""
    read = read_harnesses(listed(harness))
    if read and settings.split:
        raise InputError(f"A harness names its own task, so {arg('split')} cannot go with {arg('harness')}.")
    tasks = listed(settings.task)
    distinct = {harness_id(h): (file, h) for file, h in reversed(read) if not tasks or h.task in tasks}
    if read and not distinct:
        raise InputError(f"No harness given is for {arg('task', tasks[0])}.")
    return list(reversed(distinct.values()))[: settings.limit]
