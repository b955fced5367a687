"""Turns a built-in name, an object, a class or `py:FILE:NAME` into an object that implements a protocol."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from envrig.core.args import arg
from envrig.core.errors import EnvrigError, InputError
from envrig.core.playthrough import describe
from envrig.system.imports import load_object


def resolve(
    given: object,
    protocol: type,
    keyword: str,
    built_in: Mapping[str, Callable[[], object]] | None = None,
    optional: Collection[str] = (),
) -> Any:
    """The object that the argument `keyword` stands for. A class is instantiated without arguments.

    It must have every public member of `protocol` that is not `optional`.
    """
    found = loaded(given)
    if isinstance(found, str):
        if built_in and (make := built_in.get(found.strip().lower())):
            return make()
        forms = ", ".join([*(built_in or ()), "py:FILE:NAME"])
        shown = arg(keyword, found.partition("://")[0])  # an address may hold credentials
        raise InputError(f"{shown}: no such {protocol.__name__.lower()}. Choose from {forms}.")
    name = getattr(found, "__name__", type(found).__name__)
    shown = arg(keyword, given) if isinstance(given, str) else arg(keyword) + name
    if inspect.isclass(found):
        try:
            found = found()
        except EnvrigError:
            raise
        except Exception as error:
            raise InputError(f"{shown}: calling {name}() failed:\n{describe(error)}") from None
    members = [member for member in members_of(protocol) if member not in optional]
    if missing := [member for member in members if not hasattr(found, member)]:
        raise InputError(f"{shown} has no `{missing[0]}`. A {protocol.__name__} has: {', '.join(members)}.")
    for member in members:
        is_async = inspect.iscoroutinefunction(getattr(protocol, member, None))
        own = getattr(found, member)
        if is_async and inspect.ismethod(own) and not inspect.iscoroutinefunction(inspect.unwrap(own)):
            raise InputError(f"{shown}: `{member}` is a plain method. Write `async def {member}`.")
    return found


def loaded(given: object) -> Any:
    """What `py:FILE:NAME` points to. Any other value is returned as it is."""
    return load_object(given.removeprefix("py:")) if isinstance(given, str) and given.startswith("py:") else given


def members_of(protocol: type) -> list[str]:
    """The public attributes and methods that a protocol declares."""
    names = (name for base in protocol.__mro__ for name in (*inspect.get_annotations(base), *vars(base)))
    return [name for name in dict.fromkeys(names) if not name.startswith("_")]
