"""Fills in the files of `prompts/`."""

from functools import cache
from typing import TYPE_CHECKING

from envrig.agents.llm.tool_list import describe_tool
from envrig.core.args import arg

if TYPE_CHECKING:
    from jinja2 import Environment


def render(name: str, **values: object) -> str:
    return _environment().get_template(f"{name}.jinja").render(values).strip()


def note(name: str, *values: object) -> str:
    """One of the short messages in `notes.jinja`."""
    return str(getattr(_environment().get_template("notes.jinja").module, name)(*values)).strip()


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader

    loader = PackageLoader("envrig.agents.llm", "prompts")
    environment = Environment(loader=loader, trim_blocks=True, lstrip_blocks=True, auto_reload=False)
    environment.globals.update(arg=arg, describe_tool=describe_tool)
    return environment
