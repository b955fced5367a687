"""`envrig compare`."""

from argparse import ArgumentParser
from typing import Any

from envrig.api.compare import CompareSettings, compare
from envrig.api.compare_result import ComparedTask, Comparison, UnpairedTask
from envrig.cli.flags import add_settings
from envrig.cli.output import Output

_ROWS = 10
_STYLES = {"better": "bold green", "worse": "bold red", "unclear": "bold"}


def add_options(parser: ArgumentParser) -> None:
    add_settings(parser, CompareSettings)
    parser.add_argument(
        "--fail-if-worse",
        action="store_true",
        help="exit 1 if B is worse, or would be if its episodes without a verdict were lost",
    )


def run(given: dict[str, Any], output: Output) -> int:
    gated = given.pop("fail_if_worse", False)
    result = compare(**given)
    if output.as_json:
        output.json(result)
    else:
        _show(result, output)
    if gated and result.fails_gate:
        why = "is worse than A" if result.verdict == "worse" else "would be worse if its missing episodes were lost"
        output.complain(f"--fail-if-worse: B {why}.")
        return 1
    return 0


def _show(result: Comparison, output: Output) -> None:
    output.line(f"A: {result.a.run}\nB: {result.b.run}")
    for line in result.settings:
        output.line(f"  {line}")
    _show_tasks(result, output)
    if result.weaknesses:
        output.line()
        rows = [
            [w.weakness, f"{w.losses_a:,}", f"{w.losses_b:,}", w.change + _could_be_chance(w.change, w.beyond_chance)]
            for w in result.weaknesses
        ]
        output.table(["cause of a loss", "in A ", "in B ", "change"], rows)
    output.line()
    _show_cost(result, output)
    if result.unpaired:
        output.line()
        rows = [[_name(task), task.reason] for task in result.unpaired[:_ROWS]]
        output.table(["unpaired task", "why"], rows)
        _show_rest(len(result.unpaired), output)
    output.line()
    output.line(result.summary, _STYLES[result.verdict])
    if result.advice:
        output.line(result.advice)
    for warning in result.warnings:
        output.line(warning, "yellow")
    if result.report:
        output.line(f"Report: {result.report}")


def _show_tasks(result: Comparison, output: Output) -> None:
    moved = [task for task in result.tasks if task.difference]
    moved.sort(key=lambda task: (task.verdict == "unclear", task.verdict == "better", -abs(task.difference)))
    clear = sum(task.verdict != "unclear" for task in moved)
    output.line(f"\nPairs that differ: {len(moved):,} of {len(result.tasks):,}, and {clear:,} by more than chance.")
    rows = [
        [
            _name(task),
            f"{task.wins_a}/{task.episodes_a}",
            f"{task.wins_b}/{task.episodes_b}",
            f"{task.difference:+.2f}",
            "could be chance" if task.verdict == "unclear" else task.verdict,
        ]
        for task in moved[:_ROWS]
    ]
    if rows:
        output.table(["task", "A ", "B ", "difference ", "change"], rows)
        _show_rest(len(moved), output)


def _show_cost(result: Comparison, output: Output) -> None:
    a, b = result.a, result.b
    figures = [
        ("steps", a.mean_steps, b.mean_steps, "{:,.1f}"),
        ("tokens", a.mean_tokens, b.mean_tokens, "{:,.0f}"),
        ("cost", a.mean_cost, b.mean_cost, "${:,.4f}"),
    ]
    rows = [
        [
            name,
            *("unknown" if value is None else form.format(value) for value in (before, after)),
            f"{after / before - 1:+.0%}" if before and after is not None else "-",
        ]
        for name, before, after, form in figures
        if name == "steps" or a.spending or b.spending
    ]
    output.table(["an episode", "A ", "B ", "change "], rows)


def _name(task: ComparedTask | UnpairedTask) -> str:
    return f"{task.task}: {task.description:.100}" if task.harness else task.task


def _could_be_chance(change: str, beyond_chance: bool) -> str:
    return "" if beyond_chance or change == "same" else ", but could be chance"


def _show_rest(rows: int, output: Output) -> None:
    if rows > _ROWS:
        output.line(f"and {rows - _ROWS:,} more, which --json and --report list")
