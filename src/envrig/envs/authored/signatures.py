"""A tool's schema, read from its `def` without running it."""

import ast
from contextlib import suppress
from typing import Any

import docstring_parser

from envrig.core.types import Tool
from envrig.sandbox.source import parse

_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "none": "null",
    "list": "array",
    "dict": "object",
}


def tool_of(function: ast.FunctionDef) -> Tool:
    """Raises ValueError, with what to write instead."""
    given = function.args
    if given.vararg or given.kwarg or len(given.posonlyargs) > 1:
        raise ValueError("write each parameter after `state` as `name: type`, without `*`, `**` or `/`")
    ordered = [*given.posonlyargs, *given.args]
    if not ordered or (ordered[0].annotation and ast.unparse(ordered[0].annotation) in ("str", "int", "float", "bool")):
        raise ValueError("its first parameter must be `state`")
    defaults = [*[None] * (len(ordered) - len(given.defaults)), *given.defaults, *given.kw_defaults]
    written = ast.get_docstring(function) or ""
    try:
        docs = docstring_parser.parse(written)
    except (docstring_parser.ParseError, LookupError):
        docs = docstring_parser.Docstring()
    about = {parameter.arg_name: parameter.description for parameter in docs.params if parameter.description}
    properties, required = {}, []
    for parameter, default in list(zip([*ordered, *given.kwonlyargs], defaults, strict=True))[1:]:
        name = parameter.arg
        if parameter.annotation is None:
            raise ValueError(f"`{name}` has no type; write `{name}: str`, or int, float or bool")
        properties[name] = _schema(parameter.annotation) | ({"description": about[name]} if name in about else {})
        if default is None:
            required.append(name)
        elif isinstance(default, ast.Constant) and isinstance(default.value, str | int | float):
            properties[name]["default"] = default.value
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    # Only the parameters have a place in the schema; other sections, such as Returns, must stay in the text.
    description = (
        (docs.description or "") if docs.meta and len(docs.meta) == len(about.keys() & properties) else written
    )
    return Tool(function.name.removeprefix("tool_"), description.strip(), schema)


def _schema(node: ast.expr) -> dict[str, Any]:
    match node:
        case ast.Constant(value=str(text)):
            with suppress(SyntaxError):
                match parse(text).body:
                    case [ast.Expr(value=inner)]:
                        return _schema(inner)
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return {"anyOf": [_schema(left), _schema(right)]}
        case ast.Subscript(value=outer, slice=inner):
            parts = inner.elts if isinstance(inner, ast.Tuple) else [inner]
            values = [part.value for part in parts if isinstance(part, ast.Constant)]
            match _name(outer), parts:
                case "list" | "sequence", [item]:
                    return {"type": "array", "items": _schema(item)}
                case "dict", [key, item] if _name(key) == "str":
                    return {"type": "object"} | ({"additionalProperties": _schema(item)} if _schema(item) else {})
                case "optional", [item]:
                    return {"anyOf": [_schema(item), {"type": "null"}]}
                case "union", _:
                    return {"anyOf": [_schema(part) for part in parts]}
                case "literal", [_, *_] if len(values) == len(parts) and {type(v) for v in values} in ({str}, {int}):
                    return {"type": _TYPES[type(values[0]).__name__], "enum": values}
        case _ if _name(node) in ("any", "object"):
            return {}
        case _ if _name(node) in _TYPES:
            return {"type": _TYPES[_name(node)]} | ({"items": {}} if _name(node) == "list" else {})
    raise ValueError(
        f"the type `{ast.unparse(node):.60}` is not JSON; use str, int, float, bool, list[str], dict or Literal[...]"
    )


def _name(node: ast.expr) -> str:
    return ast.unparse(node).removeprefix("typing.").lower()
