"""`envrig report`."""

from typing import Any

from envrig.api.reporting import write_report
from envrig.cli.output import Output


def run(given: dict[str, Any], output: Output) -> int:
    path = write_report(**given)
    if output.as_json:
        output.json({"report": path})
    else:
        output.line(str(path))
    return 0
