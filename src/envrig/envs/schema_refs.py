"""Writes a JSON Schema's definitions in place, since chat templates and some servers cannot follow `$ref`."""

from typing import Any

_PREFIX = "#/$defs/"
_DATA = ("default", "const", "enum", "examples")
_BY_NAME = ("properties", "patternProperties")


def inline_refs(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema without `$ref`, except where a type contains itself."""
    definitions, recursive = schema.get("$defs", {}), []

    def inline(node: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [inline(child, inside) for child in node]
        if not isinstance(node, dict):
            return node
        result = {}
        for key, value in node.items():
            if key in _BY_NAME:
                result[key] = {name: inline(child, inside) for name, child in value.items()}
            elif key not in ("$defs", "discriminator"):  # a discriminator's mapping points into $defs
                result[key] = value if key in _DATA else inline(value, inside)
        name = str(result.get("$ref", "")).removeprefix(_PREFIX)
        if name in inside:
            if name not in recursive:
                recursive.append(name)
        elif name in definitions:
            del result["$ref"]
            return {**definition(name, inside), **result}
        return result

    def definition(name: str, inside: tuple[str, ...]) -> dict[str, Any]:
        return {key: value for key, value in inline(definitions[name], (*inside, name)).items() if key != "title"}

    result: dict[str, Any] = inline(schema, ())
    for name in recursive:  # the list may grow meanwhile
        result.setdefault("$defs", {})[name] = definition(name, ())
    return result
