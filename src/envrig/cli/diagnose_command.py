"""`envrig diagnose`."""

from argparse import ArgumentParser
from typing import Any

from envrig.api.diagnosing import DiagnoseSettings, diagnose
from envrig.cli.costs import show_spending
from envrig.cli.flags import add_settings
from envrig.cli.output import Output

_EVIDENCE = 3


def add_options(parser: ArgumentParser) -> None:
    add_settings(parser, DiagnoseSettings)


def run(given: dict[str, Any], output: Output) -> int:
    result = diagnose(**given)
    if output.as_json:
        output.json(result)
        return 0
    output.line(f"{result.episodes:,} episodes: {result.won:,} won, {result.lost:,} lost.")
    if not result.findings:
        output.line("No recurring weakness was found.")
    for rank, finding in enumerate(result.findings, 1):
        counts = f"{finding.episodes:,} episodes, {finding.count:,} steps, likeliest cause of {finding.losses:,} losses"
        output.line(
            f"\n{rank}. {finding.weakness} ({counts if finding.source == 'rules' else 'read by the model'})", "bold"
        )
        output.line(f"   {finding.summary}")
        for evidence in finding.evidence[:_EVIDENCE]:
            output.line(f"   {evidence.task}, step {evidence.step}: {' '.join(evidence.text.split())}", "dim")
    show_spending(output, result.spending)
    return 0
