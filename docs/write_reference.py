"""Writes reference.md from the command line's parser and the exported names: python docs/write_reference.py"""

import inspect
from argparse import SUPPRESS, Action, ArgumentParser, _SubParsersAction
from collections.abc import Iterator
from pathlib import Path

import envrig
from envrig.api.settings import RunSettings
from envrig.cli.flags import add_dry_run, add_settings
from envrig.cli.parser import make_parser

HEAD = """\
# Reference

Every command, option and exported name. [Commands and runs](runs.md) explains what they share, and each command takes
`--json`. `python docs/write_reference.py` writes this page.
"""
PYTHON = """\
## Python

A keyword argument has its option's name, and `help()` lists each with its default. `...` is the shared options.
A function marked *async too* has a twin `NAME_async` that runs on your event loop.
`envrig.trl` has `Curriculum` and `Rerig`: [TRL](trl.md).
"""


def page() -> str:
    shared = ArgumentParser(add_help=False)
    add_settings(shared, RunSettings)
    add_dry_run(shared)
    common = set(_rows(shared))
    parts = [HEAD, "## Commands\n"]
    for parser in _commands(make_parser()):
        rows = _rows(parser)
        sharing = common <= set(rows)
        words = f"{parser.description}{' It takes the [shared options](#shared-options).' * sharing}\n"
        parts += [f"### {parser.prog}\n", words, _table([row for row in rows if not sharing or row not in common])]
    parts += ["### Shared options\n", _table(_rows(shared)), PYTHON]
    names = [_name(name) for name in envrig.__all__ if not name.endswith("_async")]
    return "\n".join([*parts, "| Name | Meaning |\n|---|---|", *names, ""])


def _commands(parser: ArgumentParser) -> Iterator[ArgumentParser]:
    nested = [action for action in parser._actions if isinstance(action, _SubParsersAction)]
    if not nested:
        parser.load()
        yield parser
    for action in nested:
        for command in action.choices.values():
            yield from _commands(command)


def _rows(parser: ArgumentParser) -> list[str]:
    shown = [action for action in parser._actions if action.dest not in ("help", "json") and action.help != SUPPRESS]
    return [_row(_usage(action), (action.help or "") + " (required)" * action.required) for action in shown]


def _usage(action: Action) -> str:
    value = action.metavar or "|".join(action.choices or [action.dest.upper()])
    value = " ".join(value) if isinstance(value, tuple) else value + "..." * (action.nargs in ("+", "*"))
    return " ".join([*action.option_strings[:1], *[value] * (action.nargs != 0)]) + "".join(
        f", {other}" for other in action.option_strings[1:]
    )


def _name(name: str) -> str:
    thing = getattr(envrig, name)
    if name == "Agent":  # a type alias has no docstring of its own
        return _row(name, "The type of an agent: `async def my_agent(session)`.")
    words = " ".join((inspect.getdoc(thing) or "").partition("\n\n")[0].split())
    if not inspect.isfunction(thing):
        return _row(name, words)
    twin = getattr(envrig, f"{name}_async", None)
    signature = inspect.signature(thing)
    sharing = RunSettings.model_fields.keys() <= signature.parameters.keys()
    own = [one for name, one in signature.parameters.items() if not sharing or name not in RunSettings.model_fields]
    call = str(inspect.Signature([one.replace(annotation=one.empty) for one in own])).removesuffix(")")
    return _row(f"{name}{call}{', ...' * sharing})", words + " *Async too.*" * bool(twin))


def _row(code: str, words: str) -> str:
    return "| `{}` | {} |".format(*(text.strip().replace("|", "\\|") for text in (code, words)))


def _table(rows: list[str]) -> str:
    return "\n".join(["| Option | Meaning |\n|---|---|", *rows, ""])


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page(), encoding="utf-8")
