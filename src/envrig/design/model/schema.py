"""The JSON Schema that holds a reply to what is on offer, on servers that can enforce one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from envrig.core.types import DO, Tool
from envrig.design.model.drafting import ENGINE_SETS
from envrig.design.model.offer import Offer
from envrig.design.model.reply import MAX_PARTS
from envrig.harness.kit import KIT

Schema: TypeAlias = dict[str, Any]
_TEXT: Schema = {"type": "string"}
_TYPES: dict[object, str] = {int: "integer", bool: "boolean"}


def schema_of(offer: Offer, may_try: bool) -> Schema:
    actions = _list(_action(offer.scene.tools))
    stages = [
        _object({"of": _one_of([name])}, {"first": {"type": "integer", "minimum": 1, "maximum": len(route)}})
        for name, route in offer.routes.items()
    ]
    kit = [name for name in offer.kit if name not in offer.worn_out]
    contracts = [_object({"kit": _one_of([name]), "params": _params(name)}) for name in kit]
    parts = [
        _object({"stage": {"anyOf": [*stages, _object({"actions": actions})]}}),
        _object({"contract": {"anyOf": [*contracts, _object({"code": _TEXT})]}}),
    ]
    if tasks := [neighbour.bare.task for neighbour in offer.neighbours]:
        legs = _list(_object({"task": _one_of(tasks)})) | {"maxItems": len(tasks)}
        parts.append(_object({"chain": _object({"then": legs})}))
    required = {
        "weakness": _one_of(finding.weakness for finding in offer.findings),
        "components": _list({"anyOf": parts}) | {"minItems": 0 if may_try else 1, "maxItems": MAX_PARTS},
    }
    return _object(required, ({"try": actions} if may_try else {}) | {"witness": actions})


def parameters_of(kit: str) -> dict[str, bool]:
    """The parameters that the model may give a kit contract, and whether it has to."""
    return {name: field.is_required() for name, field in KIT[kit].model_fields.items() if name not in ENGINE_SETS}


def _params(kit: str) -> Schema:
    fields, needed = KIT[kit].model_fields, parameters_of(kit)
    kinds = {name: {"type": _TYPES.get(fields[name].annotation, "string")} for name in needed}
    return _object({name: kinds[name] for name in needed if needed[name]}, kinds)


def _action(tools: Sequence[Tool]) -> Schema:
    if list(tools) == [DO]:
        return _TEXT
    # A tool's own schema may hold references or keywords that a server's grammar refuses; the certifier checks it.
    return _object({"tool": _one_of(tool.name for tool in tools), "args": {"type": "object"}})


def _object(required: Mapping[str, Schema], optional: Mapping[str, Schema] | None = None) -> Schema:
    properties = {**required, **(optional or {})}
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item, "minItems": 1}


def _one_of(names: Iterable[str]) -> Schema:
    return {"type": "string", "enum": list(names)}
