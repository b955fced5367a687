"""Describes the public surface of whichever envrig is imported.

0.1.0.json is this script's output on the released code: PYTHONPATH=RELEASE/src python tests/released/surface.py
"""

import dataclasses
import inspect
import json
from argparse import _SubParsersAction
from typing import get_args, get_type_hints

import envrig
from envrig.cli.parser import make_parser


def surface():
    """For each function, class, result and command, the words that a program may rely on."""
    found = {"names": list(envrig.__all__)}
    for name in envrig.__all__:
        thing = getattr(envrig, name)
        if inspect.isfunction(thing):
            found[f"{name}()"] = list(_parameters(thing))
            found |= _attributes(f"{name}()", thing.__annotations__.get("return"))
        elif inspect.isclass(thing):
            found |= _attributes(name, thing)
            for member, function in inspect.getmembers(thing, inspect.isroutine):
                if (member == "__init__" or member[0] != "_") and _is_ours(function):
                    found[f"{name}.{member}()"] = list(_parameters(function))
    return found | dict(_flags(make_parser()))


def _is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("envrig")


def _parameters(function):
    """Each by name; a positional one by its place too, and one with a plain default by that too."""
    for place, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if parameter.kind is parameter.VAR_KEYWORD:
            for typed_dict in get_args(parameter.annotation):
                yield from typed_dict.__annotations__
        elif name != "self":
            yield name
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                yield f"{place}:{name}"
            if isinstance(parameter.default, str | int | float):
                yield f"{name}={parameter.default}"


def _attributes(path, annotation, above=()):
    """The public attributes of the classes in a type, and of the classes that those hold."""
    found = {}
    for inner in get_args(annotation):
        found |= _attributes(path, inner, above)
    if not (inspect.isclass(annotation) and _is_ours(annotation)) or annotation in above:
        return found
    if above and annotation.__name__ == "Harness":  # it is described under its own name
        return found
    hints = {name: field.annotation for name, field in getattr(annotation, "model_fields", {}).items()}
    if dataclasses.is_dataclass(annotation):
        hints = get_type_hints(annotation)
    own = {name for base in annotation.__mro__ if _is_ours(base) for name in vars(base)} | hints.keys()
    found[f"{path}."] = sorted(name for name in own if not name.startswith(("_", "model_")))
    for name, hint in hints.items():
        found |= _attributes(f"{path}.{name}", hint, (*above, annotation))
    return found


def _flags(parser):
    """Each flag with how it takes values, and each of its choices."""
    getattr(parser, "load", lambda: None)()
    words = []
    for action in parser._actions:
        if isinstance(action, _SubParsersAction):
            for command in action.choices.values():
                yield from _flags(command)
            continue
        kind = type(action).__name__.strip("_").removesuffix("Action")
        number = action.type.__name__ if action.type in (int, float) else ""
        for flag in action.option_strings or [action.metavar]:
            words += [f"{flag}:{kind}{action.nargs or ''}{number}", *(f"{flag}={one}" for one in action.choices or ())]
    yield parser.prog, words


if __name__ == "__main__":
    print(json.dumps({key: " ".join(words) for key, words in surface().items() if words}, indent=0))
