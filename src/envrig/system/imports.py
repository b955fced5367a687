"""Imports a user's objects by `py:` address."""

import importlib
import importlib.util
import inspect
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from envrig.core.errors import InputError
from envrig.core.playthrough import describe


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
    """Add a folder to the end of the import path."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
