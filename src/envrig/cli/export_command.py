"""`envrig export`."""

from argparse import ArgumentParser
from typing import Any

from envrig.api.export import ExportSettings, export_episodes
from envrig.cli.flags import add_settings
from envrig.cli.output import Output
from envrig.interop.export import why_left_out


def add_options(parser: ArgumentParser) -> None:
    add_settings(parser, ExportSettings)


def run(given: dict[str, Any], output: Output) -> int:
    result = export_episodes(**given)
    if output.as_json:
        output.json(result)
        return 0
    output.line(f"Wrote {result.episodes:,} episodes ({result.won:,} won) to {result.out} as {result.format}.")
    for reason, count in result.left_out.items():
        output.line(f"Left out: {count:,} that {why_left_out()[reason]}.")
    if result.other_files:
        output.line(
            f"The folder also holds {result.other_files:,} older JSON files, which are not part of this export."
        )
    if result.without_tools:
        output.line(f"{result.without_tools:,} lack their tools' schemas, which the run does not hold. Add --env.")
    if result.format == "chat" and result.won < result.episodes:
        output.line("To train on the wins alone, add --wins.")
    return 0
