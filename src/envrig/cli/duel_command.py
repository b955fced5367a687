"""`envrig duel`. Each of its commands has a module, so that an audit imports no model client."""

from importlib import import_module
from typing import Any

from envrig.cli.output import Output


def run(given: dict[str, Any], output: Output) -> int:
    return int(import_module(f"envrig.cli.duel_{given.pop('subcommand')}_command").run(given, output))
