"""Prints what a run cost, or would cost."""

from collections.abc import Sequence

from envrig.api.dry_run import Estimate
from envrig.cli.output import Output
from envrig.runtime.ledger import Spending


def show_spending(output: Output, spending: Sequence[Spending]) -> None:
    if spending:
        output.line()
        output.table(
            ["role", "model", "calls ", "input tokens ", "cached ", "output tokens ", "cost "], map(_row, spending)
        )


def _row(row: Spending) -> list[object]:
    calls = f"{row.calls:,}" + (f" ({row.uncounted_calls:,} uncounted)" if row.uncounted_calls else "")
    counts = (row.input_tokens, row.cached_tokens, row.output_tokens)
    tokens = ["unknown" if count is None else f"{count:,}" for count in counts]
    return [row.role, row.model, calls, *tokens, "unknown" if row.cost is None else f"${row.cost:,.4f}"]


def show_estimate(output: Output, estimate: Estimate) -> None:
    if output.as_json:
        output.json(estimate)
        return
    resets = f", {_span(estimate.resets, '{:,}')} resets" if estimate.resets else ""
    output.line(f"Dry run: {estimate.tasks:,} tasks, {_span(estimate.episodes, '{:,}')} episodes{resets}.")
    if not estimate.roles:
        output.line("No model would be called.")
        return
    rows = [
        [r.role, r.model, _span(r.calls, "{:,}"), _span(r.tokens, "{:,}"), _span(r.cost, "${:,.2f}")]
        for r in estimate.roles
    ]
    output.table(["role", "model", "calls ", "tokens ", "cost "], rows)
    output.line(f"Estimated from {estimate.basis}.")
    output.line(
        "This is no upper bound: an agent that reads long outputs or reasons at length can cost many times more. "
        "Use --max-cost or --max-tokens for a limit.",
        "yellow",
    )


def _span(ends: tuple[float, float] | None, form: str) -> str:
    return "unknown" if ends is None else " to ".join(dict.fromkeys(map(form.format, ends)))
