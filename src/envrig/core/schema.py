"""Checks an action against the tools on offer."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from envrig.core.types import DO, Action, Tool, command_of

if TYPE_CHECKING:
    from jsonschema.protocols import Validator


def misfit(action: Action, tools: Sequence[Tool]) -> str | None:
    """Return why an action matches no tool's schema, worded for the agent, or None if it matches."""
    for tool in tools:
        if tool.name == action.tool:
            if tool == DO and command_of(action) is not None:
                return None
            try:
                return _misfit(tool.name, json.dumps(dict(tool.parameters)), json.dumps(action.args))
            except (TypeError, ValueError, RecursionError) as error:
                return f"The arguments of {tool.name} are not plain JSON: {error}"
    return f"There is no tool {action.tool!r:.80}. The tools are: {', '.join(tool.name for tool in tools)}."


@lru_cache(maxsize=4096)
def _misfit(name: str, schema: str, args: str) -> str | None:
    from jsonschema.exceptions import best_match

    error = best_match(_validator(schema).iter_errors(json.loads(args)))
    if error is None:
        return None
    place = ".".join(map(str, error.absolute_path))
    return f"Wrong arguments for {name}: {place + ': ' if place else ''}{error.message:.300}"


@lru_cache(maxsize=256)
def _validator(schema: str) -> "Validator":
    from jsonschema.validators import validator_for
    from referencing import Registry

    parsed = json.loads(schema)
    # An empty registry keeps a `$ref` from being fetched over the network.
    return validator_for(parsed)(parsed, registry=Registry())
