"""Lists tools in a prompt, for a model that writes its actions as text.

Small models copy a JSON schema as their arguments. So each tool is shown as the action that calls it, and whatever
else its schema says follows in lines of its own.
"""

import json
from collections.abc import Mapping
from typing import Any

from envrig.core.types import Tool

_SHOWN_BY_THE_FORM = ("type", "properties", "required")


def describe_tool(tool: Tool) -> str:
    """The tool's name, description and arguments. No part of its schema that limits a call is left out."""
    schema = tool.parameters
    arguments: Mapping[str, Any] = schema.get("properties", {})
    required = schema.get("required", ())
    form = ", ".join(f"{_json(name)}: <{_type_of(part) or 'value'}>" for name, part in arguments.items())
    call = f'<action>{{"tool": {_json(tool.name)}, "args": {{{form}}}}}</action>'
    lines = [" ".join(filter(None, (f"- {tool.name}:", tool.description, call)))]
    for name, part in arguments.items():
        if details := _details(part, optional=name not in required):
            lines.append(f"  {name}: {details}")
    rest = {key: value for key, value in schema.items() if key not in _SHOWN_BY_THE_FORM}
    if rest.get("additionalProperties") is False:
        del rest["additionalProperties"]
    if unlisted := [name for name in required if name not in arguments]:
        rest["required"] = unlisted
    if rest:
        lines.append(f"  The schema of args also has: {_json(rest)}")
    return "\n".join(lines)


def _type_of(schema: Any) -> str | None:
    kind = schema.get("type") if isinstance(schema, Mapping) else None
    return " or ".join(kind) if isinstance(kind, list | tuple) else kind


def _details(schema: Any, optional: bool) -> str:
    """What the form does not say about one argument."""
    words = ["Optional."] if optional else []
    if isinstance(schema, Mapping):
        words.append(schema.get("description", ""))
        schema = {key: value for key, value in schema.items() if key not in ("type", "description")}
    if schema not in ({}, True):
        words.append(f"Schema: {_json(schema)}")
    return " ".join(filter(None, words))


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=dict)
