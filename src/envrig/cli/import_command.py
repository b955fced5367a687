"""`envrig import`."""

from argparse import ArgumentParser
from typing import Any

from envrig.api.import_envharness import ImportSettings, import_envharness
from envrig.cli.flags import add_settings
from envrig.cli.output import Output


def add_options(parser: ArgumentParser) -> None:
    add_settings(parser, ImportSettings)


def run(given: dict[str, Any], output: Output) -> int:
    result = import_envharness(**given)
    if output.as_json:
        output.json(result)
    else:
        for fault in result.faults:
            output.line(f"{fault.source}: {fault.kind}: {fault.message}")
        converted = len({harness.source for harness in result.harnesses})
        output.line(f"Converted {converted:,} of {result.rows:,}: {len(result.harnesses):,} files in {given['out']}.")
        if result.harnesses:
            output.line("None is certified yet: run `envrig check` on the folder.")
    return 0 if result.ok else 1
