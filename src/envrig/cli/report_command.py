"""`envrig report`."""

from argparse import ArgumentParser
from typing import Any

from envrig.api.report import ReportSettings, write_report
from envrig.cli.flags import add_settings
from envrig.cli.output import Output


def add_options(parser: ArgumentParser) -> None:
    add_settings(parser, ReportSettings)


def run(given: dict[str, Any], output: Output) -> int:
    path = write_report(**given)
    if output.as_json:
        output.json({"report": path})
    else:
        output.line(str(path))
    return 0
