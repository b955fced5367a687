"""`envrig diagnose`."""

import json
from argparse import ArgumentParser
from typing import Any

from envrig.api.diagnose import DiagnoseSettings, Diagnosis, diagnose
from envrig.cli.costs import show_spending
from envrig.cli.flags import add_settings
from envrig.cli.output import Output
from envrig.diagnosis import UNEXPLAINED, Finding
from envrig.diagnosis.finding import BASES

_EVIDENCE = 3


def add_options(parser: ArgumentParser) -> None:
    add_settings(parser, DiagnoseSettings)


def run(given: dict[str, Any], output: Output) -> int:
    result = diagnose(**given)
    for warning in result.warnings:
        output.complain(warning)
    if output.as_json:
        output.json(result)
        return 0
    output.line(f"{result.episodes:,} episode{'s' * (result.episodes != 1)}: {result.won:,} won, {result.lost:,} lost.")
    if unexplained := sum(cause.weakness == UNEXPLAINED for cause in result.causes):
        output.line(
            f"Unexplained: {unexplained:,} of {_losses(result.lost)}. References (--env, --demos), rules (--rules) "
            "or more episodes of each task may explain more."
        )
    if not result.findings:
        output.line("No recurring weakness was found.")
    for rank, finding in enumerate(result.findings, 1):
        output.line(f"\n{rank}. {finding.weakness} ({_verdict(finding)})", "bold")
        output.line(f"   {finding.summary}")
        if counts := _counts(finding, result):
            output.line(f"   {counts}")
        for evidence in finding.evidence[:_EVIDENCE]:
            place = f"task {evidence.task} ({evidence.episode}), step {evidence.step}"
            output.line(f"   {place}: {' '.join(evidence.text.split())}", "dim")
    if result.model_rules:
        output.line("\nTo look for the model's weaknesses again, add these to `rules` in a rules file:")
        for rule in result.model_rules:
            output.line(f"  - {json.dumps(rule, ensure_ascii=False)}")
    show_spending(output, result.spending)
    if result.report:
        output.line(f"\nReport: {result.report}")
    return 0


def _verdict(finding: Finding) -> str:
    if finding.basis:
        return f"cause of {_losses(finding.losses)}: {BASES[finding.basis]}"
    untested = finding.source == "model" and not finding.in_losses
    return "read by the model, and not tested" if untested else "not shown to cause a loss"


def _counts(finding: Finding, result: Diagnosis) -> str:
    if not finding.in_losses + finding.in_wins:
        return ""
    wins = f"{finding.in_wins:,} of {result.won:,} win{'s' * (result.won != 1)}"
    return f"Seen in {finding.in_losses:,} of {_losses(result.lost)} and {wins}."


def _losses(count: int) -> str:
    return f"{count:,} loss{'es' * (count != 1)}"
