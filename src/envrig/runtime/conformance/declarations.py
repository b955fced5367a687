"""Checks what an environment's class declares."""

import json
import re
from collections.abc import Iterator, Mapping

from envrig.core.env import Env
from envrig.core.types import Tool

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def declaration_problems(env: Env) -> Iterator[str]:
    declared = {
        "max_steps": (type(env.max_steps) is int and env.max_steps > 0, "a whole number above 0"),
        "about": (isinstance(env.about, str), "a string"),
        "splits": (is_list_of(env.splits, str) and bool(env.splits), "a list of at least one name"),
        "held_out": (env.held_out is None or is_list_of(env.held_out, str), "None or a list of splits"),
        "runs_in": (env.runs_in in ("inline", "thread", "process"), '"inline", "thread" or "process"'),
        "deterministic": (isinstance(env.deterministic, bool), "True or False"),
        "secret_solution": (isinstance(env.secret_solution, bool), "True or False"),
        "local_options": (is_list_of(env.local_options, str), "a list of names"),
        "tools": (is_list_of(env.tools, Tool) and bool(env.tools), "a list of at least one Tool"),
    }
    for name, (sound, wanted) in declared.items():
        if not sound:
            yield f"`{name}` is {getattr(env, name)!r:.100}; it must be {wanted}."
    if not is_list_of(env.tools, Tool):
        return
    names = [tool.name for tool in env.tools]
    for place, tool in enumerate(env.tools):
        if tool.name in names[:place]:
            yield f"Two tools are named {tool.name!r}; rename one."
        if problem := _tool_problem(tool, receives_replies=tool.name == env.reply_tool):
            yield f"Tool {tool.name!r:.80}: {problem}"
    if env.reply_tool is not None and env.reply_tool not in names:
        yield f"`reply_tool` is {env.reply_tool!r:.80}, which is not among the tools."


def is_list_of(value: object, kind: type) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, kind) for item in value)


def _tool_problem(tool: Tool, receives_replies: bool) -> str | None:
    from jsonschema.exceptions import SchemaError
    from jsonschema.validators import validator_for

    if not isinstance(tool.name, str) or not _TOOL_NAME.fullmatch(tool.name):
        return "model APIs take only names of 1 to 64 letters, digits, underscores and hyphens."
    if not isinstance(tool.description, str):
        return "the description must be a string; the schema comes third, as in Tool(name, description, parameters)."
    if not isinstance(tool.parameters, Mapping) or tool.parameters.get("type") != "object":
        return 'its parameters must be a JSON Schema of the form {"type": "object", "properties": {...}}.'
    try:
        schema = json.loads(json.dumps(dict(tool.parameters)))
        validator_for(schema).check_schema(schema)
    except (TypeError, ValueError) as error:
        return f"its parameters are not plain JSON: {error}."
    except SchemaError as error:
        return f"its parameters are not a valid JSON Schema, at {error.json_path}: {error.message:.200}."
    first = next(iter(schema.get("properties", {}).values()), None)
    if receives_replies and not (isinstance(first, dict) and first.get("type") == "string"):
        return "as the `reply_tool` it must take one string argument."
    return None
