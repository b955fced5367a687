"""The base of the settings models, and the decorator that turns a model's fields into a function's keywords."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import wraps
from typing import Any, ClassVar, ParamSpec, Self, TypeVar, cast

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from envrig.core.args import arg
from envrig.core.errors import InputError

P = ParamSpec("P")
S = TypeVar("S", bound="Settings")
T = TypeVar("T")


class Option:
    """A field's help text, and what its type does not tell about its flag.

    `aliases` are further flags, `argparse` goes to `add_argument`, and `cli=False` leaves the flag out.
    """

    def __init__(self, help: str, *aliases: str, cli: bool = True, **argparse: Any) -> None:
        self.help, self.aliases, self.cli, self.argparse = help, aliases, cli, argparse

    @staticmethod
    def of(field: FieldInfo) -> "Option":
        return next(item for item in reversed(field.metadata) if isinstance(item, Option))


class Settings(BaseModel):
    """A command's arguments. Every field has an `Option`; one with `Field(kw_only=False)` is positional."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        protected_namespaces=(),
        defer_build=True,
    )

    TITLE: ClassVar[str] = ""
    """The heading in `--help` of the fields that this class declares."""
    STORED: ClassVar[tuple[str, ...]] = ()
    """The fields that a run stores, and that must be the same to resume it. They also name its default folder."""

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Check what a user gave. None stands for the default."""
        fields = cls.model_fields
        if unknown := given.keys() - fields.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        try:
            return cls.model_validate({k: v for k, v in given.items() if v is not None or fields[k].is_required()})
        except ValidationError as error:
            name, fault = next(iter(faults_by_field(error).items()))
            raise InputError(f"{arg(name, fault['input'])}: {problem_of(fault)}.") from None

    def given(self) -> dict[str, Any]:
        """The arguments that were given, without the defaults."""
        return {name: value for name, value in self if name in self.model_fields_set}

    def as_a(self, other: type[S]) -> S:
        """Another model, with the fields that the two share."""
        return other.model_construct(**{name: value for name, value in self if name in other.model_fields})

    def stored(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.STORED}

    def replace(self, **changes: Any) -> Self:
        """A copy with other values, which are not checked."""
        return self.model_copy(update=changes)


def faults_by_field(error: ValidationError) -> dict[str, ErrorDetails]:
    """The last fault of each field. For a field that takes one value or a list, that is the list's."""
    return {str(fault["loc"][0]): fault for fault in error.errors()}


def problem_of(fault: ErrorDetails) -> str:
    """Pydantic's message as a clause, such as "it should be greater than 0"."""
    _, should, rest = fault["msg"].replace(" after validation", "").partition(" should ")
    return f"it{should}{rest}" if should else fault["msg"]


def fields_in_order(model: type[Settings]) -> dict[str, tuple[str, FieldInfo]]:
    """Each field with its heading: the command's own first, then those of its bases."""
    found: dict[str, tuple[str, FieldInfo]] = {}
    for base in model.__mro__:
        for name in inspect.get_annotations(base):
            if name in model.model_fields:
                found.setdefault(name, (vars(base).get("TITLE", ""), model.model_fields[name]))
    return found


def signature_of(model: type[Settings]) -> inspect.Signature:
    """The model's fields as parameters, with their defaults."""
    return inspect.Signature(
        [
            inspect.Parameter(
                name,
                inspect.Parameter.POSITIONAL_OR_KEYWORD if field.kw_only is False else inspect.Parameter.KEYWORD_ONLY,
                default=inspect.Parameter.empty if field.is_required() else field.default,
            )
            for name, (_, field) in fields_in_order(model).items()
        ]
    )


def takes(model: Callable[P, S], ignoring: Collection[str] = ()) -> Callable[[Callable[[S], T]], Callable[P, T]]:
    """Decorate a function of one settings model, so that callers, `help()` and type checkers see the model's fields.

    Keywords in `ignoring` that are no fields are accepted, and have no effect.
    """
    kind = cast(type[S], model)
    fields = {name: field for name, (_, field) in fields_in_order(kind).items()}
    signature = signature_of(kind)

    def checked(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> S:
        known = {name: value for name, value in kwargs.items() if name in fields or name not in ignoring}
        return kind.of(signature.bind(*args, **known).arguments)

    def decorate(function: Callable[[S], Any]) -> Any:
        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await function(checked(args, kwargs))

        def call(*args: Any, **kwargs: Any) -> Any:
            return function(checked(args, kwargs))

        wrapper: Any = wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
        wrapper.__signature__ = signature.replace(return_annotation=function.__annotations__["return"])
        lines = "".join(f"\n    {name}: {Option.of(field).help}" for name, field in fields.items())
        wrapper.__doc__ = f"{inspect.getdoc(function)}\n\nArgs:{lines}"
        return wrapper

    return decorate
