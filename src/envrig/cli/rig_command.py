"""`envrig rig`."""

from argparse import ArgumentParser
from collections import Counter
from typing import Any

from envrig.api import rig as api
from envrig.api.dry_run import estimate
from envrig.api.rig import RigSettings
from envrig.api.rig_result import RiggedTask, RigResult
from envrig.api.rigger import designer_for
from envrig.cli.costs import show_estimate, show_spending
from envrig.cli.flags import add_dry_run, add_settings
from envrig.cli.output import Output, share, shown_even_if_stopped
from envrig.curriculum.rules.paper import ROLLOUTS
from envrig.runtime.error_ranges import describe_ranges
from envrig.runtime.stops import describe_stops


def add_options(parser: ArgumentParser) -> None:
    add_settings(parser, RigSettings)
    add_dry_run(parser)


def run(given: dict[str, Any], output: Output) -> int:
    if given.pop("dry_run", False):
        settings = api.demo_sized(RigSettings.of(given))
        most, designer = api.rollouts_for(settings), designer_for(settings.agent, settings.designer)
        rollouts = min(ROLLOUTS, most), most
        show_estimate(output, estimate(settings, (), rollouts, designer, settings.rounds, settings.baseline))
        return 0
    result = shown_even_if_stopped(lambda: api.rig(**given, runs="runs", progress=True), lambda r: _show(r, output))
    for task, error in result.unfinished.items():
        output.complain(f"{task} is unfinished, and the same command tries it again. {error}")
    return 1 if result.unfinished else 0


def _show(result: RigResult, output: Output) -> None:
    if output.as_json:
        output.json(result, without={"harnesses"})
        return
    steps = result.objective == "steps"
    headers = ["task", "weakness", "harness", "before [95%] ", "after [95%] ", *(["steps "] if steps else [])]
    output.table(headers, (_row(task)[: len(headers)] for task in result.tasks))
    output.line()
    for task in result.tasks:
        if task.reason:
            output.line(f"{task.task}: {task.reason}")
    counts = Counter(task.outcome for task in result.tasks)
    ways = Counter(task.direction for task in result.tasks if task.outcome == "rigged")
    made = f" ({', '.join(f'{count} made {way}' for way, count in sorted(ways.items()))})" if ways else ""
    if outside := sum(task.outcome == "rigged" and task.reason is not None for task in result.tasks):
        made = f"{made[:-1]}; {outside} outside the band)"
    low, high = result.band
    above = any(task.outcome == "in_band" and (task.after or 0) > high for task in result.tasks)
    fine = "with no steps to save" if steps else f"already in {'or above ' * above}the band {low:g} to {high:g}"
    output.line(f"{counts['rigged']} rigged{made}, {counts['in_band']} {fine}, {counts['gave_up']} given up.", "bold")
    if counts["gave_up"] and result.run:
        output.line("For each task given up, the report counts its refused drafts and says what to try next.")
    calls = sum(task.designer_calls for task in result.tasks)
    errors = f" ({result.errors:,} more ended in errors, which are in no rate)" if result.errors else ""
    played = f"{result.episodes:,} episodes of {result.agent}{errors}"
    output.line(f"{played}; {calls} calls to {result.designer}; {result.resets:,} resets.")
    if result.same_model:
        output.line("Designer and agent are the same model.")
    if result.metric == "score":
        output.line("Rates are mean scores.")
    for line in (*describe_stops(result.stops, result.cut_offs), *describe_ranges(result.error_ranges)):
        output.line(line, "yellow")
    show_spending(output, result.spending)
    output.line(f"Harnesses: {result.run}/harnesses" if counts["rigged"] else f"Run: {result.run}")


def _row(task: RiggedTask) -> list[object]:
    harness = task.description or {"in_band": "(needs none)", "gave_up": "(gave up)"}[task.outcome]
    steps = " to ".join(f"{steps:.1f}" for steps in (task.steps_before, task.harness and task.steps_after) if steps)
    rates = share(task.before, task.before_interval), share(task.after, task.after_interval)
    return [task.task, task.weakness, harness, *rates, steps]
