"""`envrig evolve`."""

from argparse import ArgumentParser
from typing import Any

from envrig.api.evolve import estimate_evolve, evolve
from envrig.api.evolve_result import EvolveResult
from envrig.api.evolve_settings import EvolveSettings
from envrig.cli.costs import show_estimate, show_spending
from envrig.cli.flags import add_dry_run, add_settings
from envrig.cli.output import Output, share, shown_even_if_stopped
from envrig.runtime.error_ranges import describe_ranges
from envrig.train.summary import SplitResult


def add_options(parser: ArgumentParser) -> None:
    add_settings(parser, EvolveSettings)
    add_dry_run(parser)


def run(given: dict[str, Any], output: Output) -> int:
    if given.pop("dry_run", False):
        show_estimate(output, estimate_evolve(EvolveSettings.of(given)))
        return 0
    result = shown_even_if_stopped(lambda: evolve(**given, runs="runs", progress=True), lambda r: _show(r, output))
    if result.errors:
        output.complain(
            f"{result.errors} held-out episodes ended in an error. They are in no rate, and the same command plays "
            "them again.\n" + "\n".join(result.error_messages[:3])
        )
    return 1 if result.errors else 0


def _show(result: EvolveResult, output: Output) -> None:
    if output.as_json:
        output.json(result)
        return
    _show_arms(result, output)
    for line in describe_ranges(result.error_ranges):
        output.line(line, "yellow")
    output.line()
    _show_curves(result, output)
    output.line()
    rows = [
        [arm, *(f"{n:,.0f}" for n in (s.agent_steps, s.replay_steps, s.search_steps, s.episodes, s.errors))]
        for arm, s in result.spent.items()
        if arm != "none"
    ]
    output.table(["training, per seed", "agent steps ", "replay steps ", "search steps ", "episodes ", "errors "], rows)
    show_spending(output, result.spending)
    output.line()
    solutions = "solution() where there is one" if result.solutions else "the agent's own wins only"
    seeds = f"{result.seeds} seeds" if result.seeds > 1 else "1 seed, so the intervals leave out the luck of training"
    helped = f"; help is cut from {solutions}" if {"rigged", "untargeted", "prefix"} & result.arms.keys() else ""
    output.line(f"Learned {result.method} on {result.training_tasks:,} tasks{helped}; {seeds}.")
    output.line(f"Run: {result.run}")


def _show_arms(result: EvolveResult, output: Output) -> None:
    by_score = result.metric == "score"
    rows: list[list[object]] = []
    first = next(iter(result.arms))
    for split in result.arms[first]:
        for arm, splits in result.arms.items():
            own = splits[split]
            score = [share(own.mean_score, own.score_interval)] * by_score
            steps = "-" if own.mean_steps is None else f"{own.mean_steps:.1f}"
            rows.append([split * (arm == first), arm, share(own.success_rate, own.interval), *score, steps])
        for pair, gaps in result.differences.items():
            gap = gaps[split]
            score = [_signed(gap.mean_score, gap.score_interval, 2)] * by_score
            success, steps = _signed(gap.success_rate, gap.interval, 2), _signed(gap.mean_steps, gap.steps_interval, 1)
            rows.append(["", pair.replace("-", " - "), success, *score, steps])
    output.table(["held out", "arm", "success [95%] ", *["score [95%] "] * by_score, "steps [95%] "], rows)


def _show_curves(result: EvolveResult, output: Output) -> None:
    def figure(on_split: SplitResult) -> str:
        return share(on_split.mean_score if result.metric == "score" else on_split.success_rate)

    rows = [
        [arm * (point is curve[0]), f"{point.steps:,.0f}", f"{point.environments:,.0f}"]
        + [figure(on_split) for on_split in point.splits.values()]
        for arm, curve in result.curves.items()
        for point in curve
    ]
    splits = next(iter(result.arms.values()))
    output.table(["curve", "agent steps ", "environments ", *(f"{split} " for split in splits)], rows)


def _signed(value: float | None, interval: tuple[float, float] | None, digits: int) -> str:
    if value is None or interval is None:
        return "-"
    return "{:+.{d}f} [{:+.{d}f}, {:+.{d}f}]".format(value, *interval, d=digits)
