"""The forms of component that a brief offers. The prompt lists them, and the reply's JSON Schema allows them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

from envrig.core.types import DO, Action, Tool
from envrig.design.model.offer import Offer, parameters_of
from envrig.design.model.reply import MAX_PARTS
from envrig.harness.kit import KitContract

Schema: TypeAlias = dict[str, Any]
_TEXT: Schema = {"type": "string"}
_TYPES: dict[object, str] = {str: "string", int: "integer", float: "number", bool: "boolean", dict: "object"}
_ROUTES = {
    "reference": "plays the first N steps of the reference for the agent. Stop before the step that it gets wrong.",
    "loss": "starts the agent after the first N steps that worked in its loss.",
}


@dataclass(frozen=True, slots=True)
class Form:
    """One way to write a component: its `syntax` and `meaning` for the prompt, and its schema."""

    syntax: str
    meaning: str
    schema: Schema


def forms_of(offer: Offer) -> list[Form]:
    action = _action(offer.scene.tools)
    forms = [_route_form(name, len(route)) for name, route in offer.routes.items()]
    forms += [_kit_form(name, contract, action) for name, contract in offer.kit.items()]
    if tasks := [neighbour.bare.task for neighbour in offer.neighbours]:
        moments = [_object({"step": {"type": "integer", "minimum": 1}}), _object({"pattern": _TEXT})]
        order = {"interrupt": {"anyOf": moments}, "only_if": _one_of(["won", "lost"])}
        legs = _list(_object({"task": _one_of(tasks)}, order)) | {"maxItems": len(tasks)}
        meaning = (
            'adds other tasks, which the agent must win too. With "interrupt":{"step":N} or {"pattern":P} a task '
            'breaks into the one before it, which goes on afterwards. With "only_if":"won" or "lost" it depends on '
            "the last."
        )
        forms.append(Form('{"chain":{"then":[{"task":TASK}]}}', meaning, _object({"chain": _object({"then": legs})})))
    stage = _object({"stage": _object({"actions": _list(action)})})
    code = _object({"contract": _object({"code": _TEXT})})
    return [
        *forms,
        Form(
            '{"stage":{"actions":[ACTION,...]}}', "plays your actions before the agent starts. Each must work.", stage
        ),
        Form('{"contract":{"code":PYTHON}}', "applies your own rule, where no kit fits.", code),
    ]


def schema_of(offer: Offer, may_try: bool) -> Schema:
    """`reasoning` comes first, so that a model held to the schema can think before it commits to a draft."""
    actions = _list(_action(offer.scene.tools))
    components = _list({"anyOf": [form.schema for form in forms_of(offer)]})
    required = {
        "reasoning": _TEXT,
        "weakness": _one_of(offer.weaknesses),
        "components": components | {"minItems": 0 if may_try else 1, "maxItems": MAX_PARTS},
    }
    return _object(required, ({"try": actions} if may_try else {}) | {"witness": actions})


def _route_form(name: str, length: int) -> Form:
    stage = _object({"of": _one_of([name]), "first": {"type": "integer", "minimum": 1, "maximum": length}})
    return Form(f'{{"stage":{{"of":"{name}","first":N}}}}', _ROUTES[name], _object({"stage": stage}))


def _kit_form(name: str, contract: type[KitContract], action: Schema) -> Form:
    fields = parameters_of(contract)
    types = {key: _type(field.annotation, action) for key, field in fields.items()}
    params = _object({key: types[key] for key, field in fields.items() if field.is_required()}, types)
    names = ",".join(key + ("" if field.is_required() else "?") for key, field in fields.items())
    summary = " ".join((contract.__doc__ or "").strip().partition("\n\n")[0].split())
    notes = [f"{key}: {field.description}" for key, field in fields.items() if field.description]
    return Form(
        f'{{"contract":{{"kit":"{name}","params":{{{names}}}}}}}',
        " ".join([summary, *notes]),
        _object({"contract": _object({"kit": _one_of([name]), "params": params})}),
    )


def _type(annotation: object, action: Schema) -> Schema:
    """A parameter's schema, in the few keywords that every server's grammar accepts. Pydantic checks the rest."""
    origin, args = get_origin(annotation), [arg for arg in get_args(annotation) if arg is not NoneType]
    if origin is Annotated:
        return _type(args[0], action)
    if origin in (Union, UnionType):
        return _type(args[0], action) if len(args) == 1 else {"anyOf": [_type(arg, action) for arg in args]}
    if origin is Literal:
        return {"enum": args}
    if origin in (tuple, list, set, frozenset, Sequence):
        return _list(_type(args[0], action))
    return action if annotation is Action else {"type": _TYPES.get(origin or annotation, "string")}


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
