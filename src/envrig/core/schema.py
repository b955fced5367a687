"""Checks an action against the tools on offer."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, cast

from pydantic_core import from_json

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


def converted(action: Action, tools: Sequence[Tool]) -> Action:
    """Return the action with the strings that do not fit read as JSON, if its tool `converts_strings`."""
    tool = next((tool for tool in tools if tool.name == action.tool), None)
    if tool is None or not tool.converts_strings or misfit(action, [tool]) is None:
        return action
    validator = _validator(json.dumps(dict(tool.parameters)))
    try:
        return Action(action.tool, _convert(action.args, tool.parameters, validator))
    except RecursionError:
        return action


def _convert(value: Any, schema: Any, root: "Validator") -> Any:
    """Return the value with each part converted that then fits its own schema."""
    validator = root.evolve(schema=schema)
    if not isinstance(schema, Mapping) or validator.is_valid(value):
        return value
    options = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    if name := schema.get("$ref", "").partition("#/$defs/")[2]:
        options.append(cast(Any, root.schema)["$defs"][name])
    if options:
        return next(filter(validator.is_valid, (_convert(value, option, root) for option in options)), value)
    if isinstance(value, str):
        try:
            parsed = from_json({"True": "true", "False": "false"}.get(value, value), allow_inf_nan=False)
        except (ValueError, TypeError):
            return value
        parsed = parsed if isinstance(parsed, str) else _convert(parsed, schema, root)
        return parsed if validator.is_valid(parsed) else value
    if isinstance(value, dict):
        known, others = schema.get("properties", {}), schema.get("additionalProperties", True)
        return {key: _convert(part, known.get(key, others), root) for key, part in value.items()}
    if isinstance(value, list):
        schemas = chain(schema.get("prefixItems", ()), repeat(schema.get("items", True)))
        return [_convert(part, its, root) for part, its in zip(value, schemas, strict=False)]
    return value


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
