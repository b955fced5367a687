"""Finds environments by name, and a user's objects by `py:` address. Nothing is imported before it is asked for."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.playthrough import describe
from envrig.envs.envharness import METHODS, EnvHarnessEnv, has_seven_methods

BUILT_IN = {
    "house": "envrig.envs.house:House",
    "toy24": "envrig.envs.toy24:Toy24",
    "alfworld": "envrig.envs.alfworld:open_alfworld",
    "swebench": "envrig.envs.swebench:SweBench",
    "spreadsheetbench": "envrig.envs.spreadsheetbench:SpreadsheetBench",
    "officeqa": "envrig.envs.officeqa:OfficeQA",
    "webshop": "envrig.envs.webshop:WebShop",
    "browsergym": "envrig.envs.browser:BrowserGym",
    "webarena": "envrig.envs.browser:WebArena",
    "gym": "envrig.envs.gym:open_gym",
    "openenv": "envrig.envs.openenv:OpenEnv",
    "authored": "envrig.duels.pool:open_authored",
}
ENTRY_POINTS = "envrig.envs"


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
                f"--env {self.target}: for a class of your own, write py:{self.target}{':NAME' * (not where)}."
            )
        known = ", ".join(sorted({*BUILT_IN, *plugins.names}))
        raise InputError(f"--env {self.target}: no such environment. Choose from {known}, or py:FILE:NAME.")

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


def load_object(address: str) -> Any:
    """The object at `FILE_OR_MODULE:NAME`."""
    place, _, name = address.rpartition(":")
    if not place or not name:
        raise InputError(f"py:{address}: expected py:FILE_OR_MODULE:NAME, such as py:desk.py:Desk.")
    try:
        if place.endswith(".py") or "/" in place:
            module = _load_file(Path(place).expanduser().resolve())
        else:
            make_importable(Path.cwd())
            module = importlib.import_module(place)
    except InputError:
        raise
    except ModuleNotFoundError as error:
        raise InputError(f"py:{address}: {error}.") from None
    except SyntaxError as error:
        raise InputError(f"py:{address}: {error.filename}, line {error.lineno}: {error.msg}.") from None
    except Exception as error:
        raise InputError(f"py:{address} could not be imported:\n{describe(error)}") from None
    if not hasattr(module, name):
        own = [key for key, value in vars(module).items() if key[0] != "_" and _is_defined_in(module, value)]
        raise InputError(
            f"py:{address}: {place} defines no {name}. It has: {', '.join(own[:20]) or 'no class or function'}."
        )
    return getattr(module, name)


def _is_defined_in(module: ModuleType, value: object) -> bool:
    return (inspect.isclass(value) or inspect.isfunction(value)) and value.__module__ == module.__name__


@cache
def _load_file(path: Path) -> ModuleType:
    # The file's own name, where free, lets its neighbours import the same module and its classes pickle.
    name = path.stem
    make_importable(path.parent)
    known = sys.modules.get(name)
    if known and getattr(known, "__file__", None) == str(path):
        return known
    if known:
        name = f"{name}_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"{path}: no such Python file.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
