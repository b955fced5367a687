"""Finds an environment by name or `py:` address, and makes instances of it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import Any

from envrig.core.args import arg
from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.playthrough import describe
from envrig.envs.envharness import METHODS, EnvHarnessEnv, has_seven_methods
from envrig.envs.registry import BUILT_IN, ENTRY_POINTS
from envrig.system.imports import load_object


@dataclass(frozen=True, slots=True)
class Source:
    """How to make an environment, and the name under which harness files know it."""

    name: str
    target: str | Callable[..., Env]
    """`NAME[:WHERE]` as `--env` takes it, or a class or function that makes the environment."""
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, target: str | Callable[..., Env], options: Mapping[str, Any] | None = None) -> "Source":
        if not isinstance(target, str):
            if isinstance(target, Env):
                raise InputError(
                    f"Pass the class {type(target).__name__}, not an instance: each episode needs its own."
                )
            name = getattr(getattr(target, "func", target), "__name__", type(target).__name__)
        elif target.startswith("py:"):
            name = target.rpartition(":")[2]
        else:
            name = target.partition(":")[0].lower()
        return cls(name, target, dict(options or {}))

    @property
    def is_own(self) -> bool:
        """Whether it is the user's own code, and no environment known by name."""
        return not isinstance(self.target, str) or self.target.startswith("py:")

    def factory(self) -> tuple[Callable[..., Env], tuple[str, ...]]:
        """What makes the environment, and its positional arguments."""
        if not isinstance(self.target, str):
            return self.target, ()
        where = self.target.partition(":")[2]
        if self.target.startswith("py:"):
            return load_object(where), ()
        if self.name in BUILT_IN:
            return load_object(BUILT_IN[self.name]), (where,) if where else ()
        plugins = entry_points(group=ENTRY_POINTS)
        if self.name in plugins.names:
            return plugins[self.name].load(), (where,) if where else ()
        if self.name.endswith(".py"):
            raise InputError(
                f"{arg('env', self.target)}: for a class of your own, write py:{self.target}{':NAME' * (not where)}."
            )
        known = ", ".join(sorted({*BUILT_IN, *plugins.names}))
        raise InputError(f"{arg('env', self.target)}: no such environment. Choose from {known}, or py:FILE:NAME.")

    def make(self) -> Env:
        """A new instance on the calling thread."""
        factory, where = self.factory()
        options = dict(self.options)
        if has_seven_methods(factory):  # its other options are for reset()
            options = {name: options[name] for name in inspect.signature(factory).parameters if name in options}
        try:
            inspect.signature(factory).bind(*where, **options)
        except TypeError as error:
            takes = ", ".join(inspect.signature(factory).parameters) or "nothing"
            raise InputError(f"Environment {self.name}: {error}. It takes: {takes}.") from None
        try:
            env = factory(*where, **options)
            if has_seven_methods(type(env)):
                env = EnvHarnessEnv(env, {name: v for name, v in self.options.items() if name not in options})
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"Environment {self.name} could not be made:\n{describe(error)}") from None
        if not isinstance(env, Env):
            raise InputError(
                f"Environment {self.name} is a {type(env).__name__}; it must subclass envrig.Env, or have "
                f"EnvHarness's methods: {', '.join(METHODS)}."
            )
        return env
