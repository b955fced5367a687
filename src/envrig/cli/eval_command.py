"""`envrig eval`."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from envrig.api.dry_run import estimate
from envrig.api.evaluate import EvalSettings, evaluate, harnesses_at_most
from envrig.cli.costs import show_estimate, show_spending
from envrig.cli.flags import add_dry_run, add_settings
from envrig.cli.gate import add_fail_under, is_under
from envrig.cli.output import Output, share, shown_even_if_stopped
from envrig.runtime.error_ranges import describe_ranges
from envrig.runtime.eval_result import EvalResult
from envrig.runtime.stops import describe_stops
from envrig.runtime.template_result import TemplateResult


def add_options(parser: ArgumentParser) -> None:
    add_settings(parser, EvalSettings)
    add_fail_under(parser)
    add_dry_run(parser)


def run(given: dict[str, Any], output: Output) -> int:
    least, k = given.pop("fail_under", None), given.get("pass_k")
    if given.pop("dry_run", False):
        settings = EvalSettings.of(given)
        harnesses = harnesses_at_most(settings)
        show_estimate(output, estimate(settings, harnesses, (settings.rollouts, settings.rollouts)))
        return 0
    result = shown_even_if_stopped(lambda: evaluate(**given, runs="runs", progress=True), lambda r: _show(r, output, k))
    if result.errors:
        output.complain(
            f"{result.errors} episodes ended in an error. They are in no rate, and the same command plays them again.\n"
            + "\n".join(result.error_messages[:3])
        )
    return 1 if is_under(least, result, given.get("metric"), output) or result.errors else 0


def _show(result: EvalResult, output: Output, k: int | None) -> None:
    if output.as_json:
        output.json(result, without={"played"})
        return
    if result.templates:
        _show_templates(result.templates, output)
    else:
        _show_tasks(result, output)
    if result.episodes:
        success, score = share(result.success_rate, result.interval), share(result.mean_score, result.score_interval)
        summary = (
            f"Success {success}, mean score {score}, {result.mean_steps:.1f} steps, over {result.episodes:,} episodes."
        )
        output.line(summary, "bold")
    if k:
        output.line(f"pass^{k} {share(result.pass_k, result.pass_k_interval)}: the chance of winning {k} times of {k}.")
        for warning in (warning for warning in result.warnings if warning.startswith("pass^")):
            output.line(warning, "yellow")
    for line in (*describe_stops(result.stops, result.cut_offs), *describe_ranges(result.error_ranges)):
        output.line(line, "yellow")
    show_spending(output, result.spending)
    output.line(f"Run: {result.run}")


def _show_tasks(result: EvalResult, output: Output) -> None:
    rows = [
        [
            Path(task.harness).name if task.harness else task.task,
            task.episodes,
            share(task.success_rate, task.interval),
            share(task.mean_score),
            "-" if task.mean_steps is None else f"{task.mean_steps:.1f}",
        ]
        for task in result.tasks
    ]
    output.table(["task", "episodes ", "success [95%] ", "score ", "steps "], rows)
    output.line()


def _show_templates(templates: Sequence[TemplateResult], output: Output) -> None:
    rows = [
        [
            one.name,
            one.tasks,
            "-" if one.changed is None else f"{one.changed}/{one.episodes}",
            share(one.bare_rate),
            share(one.success_rate, one.interval),
            _signed(one.difference, one.difference_interval),
        ]
        for one in templates
    ]
    output.table(["template ", "tasks ", "changed ", "bare ", "success [95%] ", "difference [95%] "], rows)
    output.line()
    for note in dict.fromkeys(one.note for one in templates if one.note):
        output.line(f"{', '.join(one.name for one in templates if one.note == note)}: {note}", "yellow")
    output.line("`changed` counts the episodes in which the template did anything. Over all episodes, bare ones too:")


def _signed(difference: float | None, interval: tuple[float, float] | None) -> str:
    if difference is None or interval is None:
        return "not tested"
    return f"{difference:+.2f} [{interval[0]:+.2f}, {interval[1]:+.2f}]"
