"""`envrig duel author`."""

from argparse import ArgumentParser
from textwrap import indent
from typing import Any

from envrig.api.author import AuthorSettings, author
from envrig.cli.costs import show_spending
from envrig.cli.flags import add_settings
from envrig.cli.output import Output, shown_even_if_stopped
from envrig.duels.output import AuthoringResult


def add_options(parser: ArgumentParser) -> None:
    add_settings(parser, AuthorSettings)


def run(given: dict[str, Any], output: Output) -> int:
    result = shown_even_if_stopped(lambda: author(**given, runs="runs", progress=True), lambda r: _show(r, output))
    if result.errors:
        output.complain(
            f"{result.errors} environments met an error, which is no fault of their author. The same command goes on "
            "with them.\n" + "\n".join(result.error_messages[:3])
        )
    return 0 if result.ok else 1


def _show(result: AuthoringResult, output: Output) -> None:
    if output.as_json:
        output.json(result)
        return
    for written in result.environments:
        repairs = ("at the first try", "after 1 repair", f"after {written.repairs} repairs")[min(written.repairs, 2)]
        output.line(f"{written.file}: {'valid' if written.ok else 'refused'} {repairs}", "" if written.ok else "red")
        if written.ok:
            output.line(f"  {written.kind}: {written.goal}")
        for fault in written.faults:
            output.line(indent(f"{fault.kind}: {fault.message}", "  "))
        for warning in written.warnings:
            output.line(indent(f"warning, {warning.kind}: {warning.message}", "  "))
    show_spending(output, result.spending)
    output.line()
    counts = f"{result.valid_first_try} at the first try and {result.valid_after_repair} after repair"
    output.line(f"Valid of {len(result.environments)}: {counts}.", "bold")
    output.line(f"Use them with --env authored:{result.run}" if result.valid_after_repair else f"Run: {result.run}")
