"""Environments whose tools are typed methods."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Annotated, Any, ClassVar, TypeVar, get_args, get_origin, get_type_hints, overload

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from envrig.core.env import Env
from envrig.core.errors import EpisodeError, InputError
from envrig.core.types import Action, Observation, Tool, ToolRole
from envrig.envs.schema_refs import inline_refs

F = TypeVar("F", bound=Callable[..., Any])
_MARK = "_envrig_tool"
_ROLE = "_envrig_role"


@overload
def tool(method: F, /) -> F: ...
@overload
def tool(*, name: str | None = None, role: ToolRole | None = None) -> Callable[[F], F]: ...
def tool(method: F | None = None, /, *, name: str | None = None, role: ToolRole | None = None) -> F | Callable[[F], F]:
    """Offer a method of a `ToolEnv` to the agent, under its own name or `name`. `role` informs the diagnosis."""
    if role is not None and role not in get_args(ToolRole):
        raise InputError(f"@tool(role={role!r:.40}): a role is one of {', '.join(get_args(ToolRole))}.")
    if method is None:
        return partial(tool, name=name, role=role)
    if not inspect.isfunction(method) or inspect.iscoroutinefunction(method):
        raise InputError(f"@tool goes on a plain `def` method, not on {method!r:.80}. To rename it: @tool(name=...).")
    setattr(method, _MARK, name or method.__name__)
    setattr(method, _ROLE, role)
    return method


class ToolEnv(Env):
    """Takes `tools` and `step` from its `@tool` methods, which return text, plain data or an `Observation`."""

    _methods: ClassVar[Mapping[str, tuple[str, Callable[..., Any]]]] = {}
    """By a tool's name: the attribute to call, which a subclass may override, and the method that declared it."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        marked = {
            attribute: method
            for base in reversed(cls.__mro__)
            for attribute, method in vars(base).items()
            if inspect.isfunction(method) and hasattr(method, _MARK)
        }
        if taken := [attribute for attribute in marked if hasattr(Env, attribute) and attribute != "instructions"]:
            raise InputError(
                f"{cls.__name__}.{taken[0]} is part of every environment, so it cannot be a tool. Call the method "
                f'something else, and write @tool(name="{taken[0]}") above it.'
            )
        cls._methods = {getattr(method, _MARK): (attribute, method) for attribute, method in marked.items()}
        if "tools" not in vars(cls):
            cls.tools = tuple(_declared(name, method) for name, (_, method) in cls._methods.items())
            # If any tool can answer in plain text, that is how the environment reports a failure.
            if all(_returns_json(method) for name, (_, method) in cls._methods.items() if name != cls.reply_tool):
                cls.tools = tuple(replace(tool, returns_json=tool.name != cls.reply_tool) for tool in cls.tools)

    def step(self, action: Action) -> Observation:
        attribute, method = self._methods[action.tool]
        model = _arguments(method)
        try:
            given = model.model_validate_json(json.dumps(action.args))
        except ValidationError as error:  # a schema cannot say all, such as which dates exist
            wrong = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:3])
            return Observation(f"Wrong arguments for {action.tool}: {wrong}", refused=True)
        answer = getattr(self, attribute)(**{str(model.model_fields[key].alias): value for key, value in given})
        if isinstance(answer, Observation):
            return answer
        if answer is None or isinstance(answer, str):
            return Observation("Done." if answer is None else answer)
        try:
            return Observation(_as_json(answer))
        except (TypeError, ValueError, RecursionError) as error:
            raise EpisodeError(f"The tool {action.tool} returned what cannot be written as JSON: {error}") from None


def _as_json(value: object) -> str:
    plain = partial(to_jsonable_python, fallback=_from_numpy)
    try:
        return json.dumps(value, ensure_ascii=False, default=plain)
    except TypeError:  # `default` is not asked about keys, such as dates
        return json.dumps(plain(value), ensure_ascii=False)


def _from_numpy(value: Any) -> object:
    """The Python value of a scalar or an array of numpy, pandas or torch."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.tolist()


def _declared(name: str, method: Callable[..., Any]) -> Tool:
    try:
        schema = inline_refs(_arguments(method).model_json_schema(schema_generator=_Untitled))
    except (NameError, PydanticUserError) as error:
        cause = str(error).splitlines()[0].partition(". ")[0]
        raise InputError(f"The tool {method.__qualname__} needs parameter types that fit JSON: {cause}.") from None
    del schema["title"]
    docs = docstring_parser.parse(inspect.getdoc(method) or "")
    undescribed = {field.alias for field in _arguments(method).model_fields.values() if not field.description}
    for parameter in docs.params:
        if parameter.description and parameter.arg_name in undescribed:  # it replaces an enum's or a model's docstring
            schema["properties"][parameter.arg_name]["description"] = parameter.description
    return Tool(name, (docs.description or "").strip(), schema, getattr(method, _ROLE), converts_strings=True)


def _returns_json(method: Callable[..., Any]) -> bool:
    returns = get_type_hints(method).get("return")
    kind = get_origin(returns) or returns
    return isinstance(kind, type) and issubclass(kind, dict | list | BaseModel)


@cache
def _arguments(method: Callable[..., Any]) -> type[BaseModel]:
    hints = get_type_hints(method, include_extras=True)
    fields: dict[str, Any] = {}
    for place, parameter in enumerate(list(inspect.signature(method).parameters.values())[1:]):
        if parameter.name not in hints or parameter.kind not in (
            parameter.POSITIONAL_OR_KEYWORD,
            parameter.KEYWORD_ONLY,
        ):
            raise InputError(f"The tool {method.__qualname__} takes `{parameter}`. Write each as `name: type`.")
        default = ... if parameter.default is parameter.empty else parameter.default
        # An alias lets a parameter have a name that pydantic keeps for itself, such as `json` or `schema`.
        fields[f"p{place}"] = (Annotated[hints[parameter.name], Field(alias=parameter.name)], default)
    return create_model(method.__name__, __config__=ConfigDict(extra="forbid"), **fields)


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and every request would pay for them."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
