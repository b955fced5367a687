"""Runs tool calls on BFCL's own classes. BFCL's runner would pass each call to `eval`; this calls the method."""

import copy
import decimal
import inspect
import json
import pickle
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Self

from envrig.core.types import Action, Observation
from envrig.envs.bfcl._package import module

_FILE_SYSTEM = "GorillaFileSystem"
_MAX_DIGITS = 1000
_MAX_DEPTH = 8
"""Of the folders in `state`. Copying a folder into itself makes it endless."""
_DIGIT_COUNTS = ("precision", "exponent", "decimal_places")
_SUCCESS_FLAGS = {
    "authenticate_twitter": "authentication_status",
    "follow_user": "follow_status",
    "logout": "success",
    "message_login": "login_status",
    "ticket_login": "success",
    "unfollow_user": "unfollow_status",
}
"""These tools report a failure by a false value, where the others give an `error`."""
_PRINTED_SET = re.compile(r'(?<=Must be one of \{)[^}]*|(?<=Invalid fields for update: )[^"]*')
_PRECISION_LOCK = threading.Lock()


class Backend:
    """The objects behind one episode's tools, by class name."""

    def __init__(self, instances: dict[str, Any]) -> None:
        self.instances = instances

    @classmethod
    def load(cls, classes: Sequence[str], config: Mapping[str, Any], long_context: bool) -> Self:
        stateless = module("constants.executable_backend_config").STATELESS_CLASSES
        instances = {name: tool_class(name)() for name in classes}
        for name in instances.keys() - stateless:
            instances[name]._load_scenario(copy.deepcopy(config.get(name, {})), long_context=long_context)
        # A long context puts the module's own dicts into the state, where a booking would change them for good.
        return cls.from_bytes(cls(instances).to_bytes())

    @classmethod
    def from_bytes(cls, saved: bytes) -> Self:
        return cls(pickle.loads(saved))

    def to_bytes(self) -> bytes:
        return pickle.dumps(self.instances, pickle.HIGHEST_PROTOCOL)

    def call(self, action: Action) -> Observation:
        """The result of a call of one of the declared tools, in the words of BFCL's runner."""
        name, instance = next(item for item in self.instances.items() if hasattr(item[1], action.tool))
        method = getattr(instance, action.tool)
        # The tools keep and change the lists that they are given, their default values included.
        args = copy.deepcopy(_list_defaults(method.__func__) | action.args)
        try:
            result, text = _calculate(method, args) if name == "MathAPI" else _with_text(method(**args))
        except Exception as error:
            return Observation(f"Error during execution: {error}", refused=True)
        if not _is_failure(action.tool, result):
            return Observation(text)
        # The order of a set differs between processes.
        return Observation(_PRINTED_SET.sub(lambda found: ", ".join(sorted(found[0].split(", "))), text), refused=True)

    def folder(self) -> tuple[str, ...]:
        """The path from the root to the working directory; empty without a file system."""
        path: list[str] = []
        folder = getattr(self.instances.get(_FILE_SYSTEM), "_current_dir", None)
        while folder is not None and folder.parent is not None:
            path.insert(0, folder.name)
            folder = folder.parent
        return tuple(path)

    def state(self) -> dict[str, Any]:
        """The public attributes of each object, as plain data."""
        return {
            name: {key: _plain(value) for key, value in vars(instance).items() if not key.startswith("_")}
            for name, instance in self.instances.items()
        }


@cache
def tool_class(name: str) -> type:
    path = module("constants.executable_backend_config").CLASS_FILE_PATH_MAPPING[name]
    found: type = getattr(module(path.partition(".")[2]), name)
    return found


@cache
def _list_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    return {name: parameter.default for name, parameter in parameters.items() if isinstance(parameter.default, list)}


def _calculate(method: Callable[..., Any], args: dict[str, Any]) -> tuple[Any, str]:
    """Calls a math tool. These can run for hours, and they set the precision of the whole process."""
    import mpmath

    for name in _DIGIT_COUNTS:
        if isinstance(value := args.get(name), int | float) and abs(value) > _MAX_DIGITS:
            raise ValueError(f"{name} must be between -{_MAX_DIGITS} and {_MAX_DIGITS}.")
    with _PRECISION_LOCK, decimal.localcontext(), mpmath.workprec(mpmath.mp.prec):
        return _with_text(method(**args))


def _with_text(result: Any) -> tuple[Any, str]:
    try:
        return result, json.dumps(result) if type(result) is dict else str(result)
    except TypeError:
        return result, str(result)


def _is_failure(tool: str, result: Any) -> bool:
    first = result[0] if isinstance(result, list) and result else result
    if isinstance(first, dict):
        return "error" in first or first.get(_SUCCESS_FLAGS.get(tool)) is False
    return isinstance(first, str) and first.startswith("Error: ")


def _plain(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, dict):
        return {str(key): _plain(item, depth) for key, item in value.items()}
    if isinstance(value, list | set):
        return [_plain(item, depth) for item in (sorted(value) if isinstance(value, set) else value)]
    if hasattr(value, "contents"):  # a folder
        return _plain(value.contents, depth + 1) if depth < _MAX_DEPTH else {}
    return value.content  # a file
