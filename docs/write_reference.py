"""Writes docs/reference/ from the command line's parser and the source's docstrings: python docs/write_reference.py"""

import ast
import dataclasses
import inspect
import re
import textwrap
from argparse import SUPPRESS, Action, ArgumentParser, _SubParsersAction
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args, get_type_hints

import envrig
from envrig.api.settings import RunSettings
from envrig.cli.flags import add_dry_run, add_settings
from envrig.cli.parser import make_parser
from envrig.harness.kit import KIT

FOLDER = Path(__file__).with_name("reference")
NOTE = "<!-- Written by docs/write_reference.py -->"
INTERFACES = ("Env", "Session", "Curriculum", "RemoteCurriculum", "Designer", "Detector", "Trainer", "Model", "Learner")
"""Listed with their members."""
FIRST_RESULTS = ("RigResult", "EvalResult", "Episode", "Comparison", "Diagnosis", "Check", "EvolveResult")
"""Listed with their fields and those of the types directly inside them. Other results get only their own fields."""
KIT_RULES = """\
Ready-made contracts for [a harness file](../guides/harnesses.md). They work with any tools, and you can
[add your own](../extending/parts.md#a-kit-contract).

- A blocked action costs a step and shows `message`, whose default does not give the right action away. An action has
  *worked* if it was neither blocked nor refused.
- `share` is the chance that the contract acts. It is drawn once an episode for `require_before`, `hint` and `end_on`,
  and otherwise for each action, choice or step concerned. For one seed, raising it only adds cases.
- Patterns are case-insensitive RE2 expressions, without look-around or back-references. They are searched in the
  command, or in `tool(name="value", ...)` with the arguments in alphabetical order. The reply tool matches only if they
  name it.
- JSON results stay valid JSON. A block answers `{"error": ...}` if the tool has `returns_json`, so set that only for a
  tool that also fails in JSON: an agent may take any JSON for success.

## The contracts
"""


def pages() -> dict[str, str]:
    """The text of each page, by its file's name."""
    parts = {"cli.md": commands_page(), "python.md": python_page(), "kit.md": kit_page()}
    return {name: "\n\n".join([NOTE, *filter(None, map(str.strip, page))]) + "\n" for name, page in parts.items()}


def commands_page() -> Iterator[str]:
    shared = ArgumentParser(add_help=False)
    add_settings(shared, RunSettings)
    add_dry_run(shared)
    commands = {parser: options(parser) for parser in leaf_parsers(make_parser())}
    usual = options(shared)
    seen_in: dict[tuple[str, str], str] = {}
    yield "# Commands\n\nEach takes `--json`. [Runs](../guides/runs.md) explains exit codes, resuming and limits."
    for parser, own in commands.items():
        lines, earlier = [], {}
        for option in own:
            if option in usual:
                continue
            if option in seen_in and option[0].startswith("-"):
                earlier.setdefault(seen_in[option], []).append(option)
            else:
                seen_in[option] = parser.prog.removeprefix("envrig ")
                lines.append(item(*option))
        for command, same in earlier.items():
            lines.append(f"- As for [`{command}`](#envrig-{command.replace(' ', '-')}): {flags(same)}")
        if taken := [option for option in own if option in usual]:
            lines.append(f"- [Shared options](#shared-options): {'all' if len(taken) == len(usual) else flags(taken)}")
        yield from (f"## {parser.prog}", parser.description or "", "\n".join(lines))
    yield from ("## Shared options", "\n".join(item(*option) for option in usual))


def leaf_parsers(parser: Any) -> Iterator[ArgumentParser]:
    nested = [action for action in parser._actions if isinstance(action, _SubParsersAction)]
    if not nested:
        parser.load()
        yield parser
    for action in nested:
        for command in action.choices.values():
            yield from leaf_parsers(command)


def options(parser: ArgumentParser) -> list[tuple[str, str]]:
    """The usage and the help text of each option."""
    shown = [action for action in parser._actions if action.dest not in ("help", "json") and action.help != SUPPRESS]
    return [(usage(one), (one.help or "") + " (required)" * bool(one.required and one.option_strings)) for one in shown]


def usage(action: Action) -> str:
    value = action.metavar or "|".join(action.choices or [action.dest.upper()])
    value = " ".join(value) if isinstance(value, tuple) else value + "..." * (action.nargs in ("+", "*"))
    first = " ".join([*action.option_strings[:1], *[value] * (action.nargs != 0)])
    return ", ".join([first, *action.option_strings[1:]])


def flags(some: Iterable[tuple[str, str]]) -> str:
    return names(re.split("[ ,]", text)[0] for text, _ in some)


def python_page() -> Iterator[str]:
    exported = {name: getattr(envrig, name) for name in envrig.__all__}
    functions = {name: one for name, one in exported.items() if inspect.isfunction(one) and not name.endswith("_async")}
    yield "# Python\n\nEverything here is imported from `envrig`, but for some types inside results. "
    yield "## Functions\n\nKeywords have [the options' names](cli.md), and `help()` lists each with its default."
    yield "\n".join(item(call(name, one), summary(one)) for name, one in functions.items())
    twins = [name for name in functions if f"{name}_async" in exported]
    yield f"These have a twin `NAME_async` that runs on your event loop: {names(twins)}."
    yield "## Results\n\nA result's attributes are the keys of its command's `--json`."
    listed: list[type] = []
    returned = [inspect.signature(one).return_annotation for one in functions.values()]
    for record in [*(exported[name] for name in FIRST_RESULTS), *returned]:
        if dataclasses.is_dataclass(record) and record not in listed:
            yield from record_section(record, listed)
    yield "## Interfaces"
    for name in INTERFACES:
        yield from (f"### {name}", summary(exported[name]), member_list(members(exported[name])))
    for name in ("Brief", "Draft", "Trace"):
        yield from record_section(exported[name], listed)
    yield "## Other names"
    rest = {name: one for name, one in exported.items() if one not in listed and name not in INTERFACES}
    yield "\n".join(item(constructor(name, one), summary(one)) for name, one in rest.items() if inspect.isclass(one))
    yield "`Agent` is the type of `async def my_agent(session)`."


def record_section(record: type, listed: list[type]) -> Iterator[str]:
    """A dataclass's fields, and for the `FIRST_RESULTS` those of each dataclass within that is not `listed` yet."""
    listed.append(record)
    yield from (f"### {record.__name__}", summary(record), field_list(record))
    for inner in dataclasses_in(get_type_hints(record).values() if record.__name__ in FIRST_RESULTS else ()):
        if inner not in listed and inner.__name__ not in FIRST_RESULTS and inner.__module__ != "envrig.core.types":
            listed.append(inner)
            yield from (f"**{inner.__name__}.** {summary(inner)}", field_list(inner))


def field_list(record: type) -> str:
    notes = attribute_docstrings(record)
    return member_list({one.name: notes.get(one.name, "") for one in dataclasses.fields(record) if one.name[0] != "_"})


def dataclasses_in(hints: Iterable[Any]) -> Iterator[type]:
    for hint in hints:
        if inspect.isclass(hint) and dataclasses.is_dataclass(hint):
            yield hint
        yield from dataclasses_in(get_args(hint))


def members(cls: type) -> dict[str, str]:
    """The public attributes, properties and methods of a class, each with its docstring's first paragraph."""
    found = {name: note for name, note in attribute_docstrings(cls).items() if name[0] != "_"}
    for name, one in {name: one for base in reversed(cls.__mro__) for name, one in vars(base).items()}.items():
        if name[0] != "_" and isinstance(one, property):
            found[name] = summary(one)
        elif name[0] != "_" and inspect.isroutine(one := getattr(cls, name)):
            found["async " * inspect.iscoroutinefunction(one) + call(name, one)] = summary(one)
    return found


def attribute_docstrings(cls: type) -> dict[str, str]:
    """The attributes that a class or its `__init__` assigns, each with the string on the next line, or with ""."""
    (tree,) = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    bodies = [tree.body, *(node.body for node in tree.body if getattr(node, "name", "") == "__init__")]
    found = {}
    for node, following in (pair for body in bodies for pair in pairwise([*body, None])):
        if isinstance(node, ast.Assign | ast.AnnAssign):
            target = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            is_text = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            found[target.removeprefix("self.")] = first_paragraph(following.value.value) if is_text else ""
    return {name: note for name, note in found.items() if name.isidentifier()}


def member_list(notes: dict[str, str]) -> str:
    plain = [name for name, note in notes.items() if not note]
    described = [item(name, note) for name, note in notes.items() if note]
    return "\n".join([f"- {names(plain)}", *described] if plain else described)


def call(name: str, function: Any) -> str:
    """The function's positional parameters, and its keywords unless they are many."""
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    keywords = [one for one in parameters if one.kind is one.KEYWORD_ONLY and one.default is not one.empty]
    many = len(keywords) > 6
    shown = [one.replace(annotation=one.empty) for one in parameters if not (many and one in keywords)]
    inside = str(inspect.Signature(shown))[1:-1]
    return f"{name}({', '.join(filter(None, [inside, '...' * many]))})"


def constructor(name: str, cls: type) -> str:
    if not dataclasses.is_dataclass(cls):
        return name
    return f"{name}({', '.join(field.name for field in dataclasses.fields(cls))})"


def kit_page() -> Iterator[str]:
    yield from ("# Kit contracts", KIT_RULES)
    lines = []
    for name, contract in KIT.items():
        parameters = ", ".join(key + default(field) for key, field in contract.model_fields.items())
        lines.append(item(f"{name}({parameters})", " ".join(contract.__doc__.split())))
    yield "\n".join(lines)


def default(field: Any) -> str:
    """Nothing for a required parameter, and an ellipsis for a default text."""
    if field.is_required():
        return ""
    return "=…" if isinstance(field.default, str) and len(field.default) > 10 else f"={field.default!r}"


def summary(thing: Any) -> str:
    text = (thing.__doc__ if inspect.isclass(thing) else inspect.getdoc(thing)) or ""
    return "" if text.startswith(f"{getattr(thing, '__name__', '')}(") else first_paragraph(text)  # made by dataclass


def first_paragraph(text: str) -> str:
    return " ".join(text.strip().partition("\n\n")[0].split())


def item(code: str, words: str) -> str:
    return f"- `{code}`: {words.strip()}"


def names(some: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in some)


if __name__ == "__main__":
    for file, page in pages().items():
        (FOLDER / file).write_text(page, encoding="utf-8")
