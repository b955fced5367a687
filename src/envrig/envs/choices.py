"""Derives `choices` for environments that do not give any."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from envrig.core.types import Action

CHOICE_FIELDS = ("choices", "legal_actions", "admissible_commands", "available_actions", "valid_actions")
"""Field names under which environments commonly list their legal actions."""
MAX_CHOICES = 256
_MAX_DEPTH = 8


def all_actions(tool: str, schema: Mapping[str, Any]) -> tuple[Action, ...] | None:
    """Every call of a tool, or None if its schema allows too many to list."""
    values = _values({"type": "object", **schema}, schema.get("$defs", {}), _MAX_DEPTH)
    return None if values is None else tuple(Action(tool, args) for args in values)


def _values(schema: Any, defs: Mapping[str, Any], depth: int) -> Sequence[Any] | None:
    if not depth or not isinstance(schema, Mapping):
        return None
    if "$ref" in schema:
        return _values(defs.get(schema["$ref"].removeprefix("#/$defs/")), defs, depth - 1)
    if "enum" in schema or "const" in schema:
        return list(schema["enum"]) if "enum" in schema else [schema["const"]]
    if "anyOf" in schema:
        kinds = [_values(kind, defs, depth - 1) for kind in schema["anyOf"]]
        return None if None in kinds else [value for kind in kinds for value in kind or ()]
    match schema.get("type"):
        case "null":
            return [None]
        case "boolean":
            return [False, True]
        case "integer":
            low = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf) + 1)
            high = schema.get("maximum", schema.get("exclusiveMaximum", math.inf) - 1)
            return range(math.ceil(low), math.floor(high) + 1) if high - low < MAX_CHOICES else None
        case "object":
            return _objects(schema, defs, depth)
    return None


def _objects(schema: Mapping[str, Any], defs: Mapping[str, Any], depth: int) -> list[dict[str, Any]] | None:
    fields = {name: _values(part, defs, depth - 1) for name, part in schema.get("properties", {}).items()}
    listed = {name: values for name, values in fields.items() if values is not None}
    # An optional field that cannot be listed, such as a note, is left out, as long as there is something to choose.
    if set(schema.get("required", ())) - listed.keys() or (fields and not listed):
        return None
    if math.prod(map(len, listed.values())) > MAX_CHOICES:
        return None
    return [dict(zip(listed, values, strict=True)) for values in product(*listed.values())]
