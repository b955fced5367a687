"""Makes a command's flags from its settings model."""

import json
from argparse import Action, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from envrig.api.keywords import Option, Settings, fields_in_order
from envrig.core.args import flag_of


def add_settings(parser: ArgumentParser, model: type[Settings], skip: Collection[str] = ()) -> None:
    groups: dict[str, Any] = {"": parser}
    for name, (title, field) in fields_in_order(model).items():
        option = Option.of(field)
        if not option.cli or name in skip:
            continue
        if title not in groups:
            groups[title] = parser.add_argument_group(title)
        if field.kw_only is False:
            groups[title].add_argument(name, help=option.help, **option.argparse)
        else:
            flags = sorted([flag_of(name), *option.aliases], key=lambda flag: flag.startswith("--"))
            groups[title].add_argument(*flags, dest=name, required=field.is_required(), **_parsing(field, option))


def add_dry_run(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="estimate the cost and call no model")


def _parsing(field: FieldInfo, option: Option) -> dict[str, Any]:
    """The arguments of `add_argument` that follow from a field's type and default."""
    parts = list(_parts(field.annotation))
    origins, default = [get_origin(part) for part in parts], field.default
    found: dict[str, Any] = {}
    if bool in parts:
        found = {"action": BooleanOptionalAction if default else "store_true"}
    elif Mapping in origins:
        found = {"action": Pair, "metavar": "KEY=VALUE"}
    elif int in parts or float in parts:
        found = {"type": int, "metavar": "N"} if int in parts else {"type": float, "metavar": "X"}
    elif Literal in origins and Sequence not in origins:
        found = {"type": str.lower, "choices": get_args(parts[origins.index(Literal)])}
    text = option.help
    if Sequence in origins and "nargs" not in option.argparse:
        found["action"] = "append"
        text += "; repeatable"
    if not field.is_required() and default is not False and default not in (None, (), {}):
        words = default if isinstance(default, tuple) else ["yes" if default is True else default]
        text += f" (default {' '.join(str(word).removesuffix('.0') for word in words)})"
    return {**found, "help": text.replace("%", "%%"), **option.argparse}


def _parts(annotation: Any) -> Iterator[Any]:
    """A type, and the types that it is a union or a sequence of."""
    yield annotation
    origin, inner = get_origin(annotation), get_args(annotation)
    for part in inner[:1] if origin is Annotated else () if origin is Mapping else inner:
        yield from _parts(part)


class Pair(Action):
    """Collects KEY=VALUE options. A value that is JSON, such as 3 or true, is read as JSON."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None) -> None:
        key, equals, text = values.partition("=")
        if not key or not equals:
            parser.error(f"{option} takes KEY=VALUE")
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        vars(namespace).setdefault(self.dest, {})[key] = value
