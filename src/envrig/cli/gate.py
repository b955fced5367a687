"""`eval --fail-under`: an exit code for CI."""

from argparse import ArgumentParser, ArgumentTypeError
from contextlib import suppress

from envrig.cli.output import Output
from envrig.runtime.eval_result import EvalResult


def add_fail_under(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--fail-under",
        type=_rate,
        metavar="RATE",
        help="exit 1 if the success rate, or with --metric score the mean score, is lower",
    )


def is_under(least: float | None, result: EvalResult, metric: str | None, output: Output) -> bool:
    """Whether the result misses the rate, which is then said. A run without any verdict misses every rate."""
    name, rate = ("mean score", result.mean_score) if metric == "score" else ("success rate", result.success_rate)
    if least is None:
        return False
    if rate is not None and round(rate, 12) >= least:
        if metric != "score":
            _name_weak_templates(least, result, output)
        return False
    output.complain(
        f"--fail-under {least:g}: " + (f"there is no {name}." if rate is None else f"the {name} is {rate:g}.")
    )
    return True


def _name_weak_templates(least: float, result: EvalResult, output: Output) -> None:
    """A gate on all episodes together can pass although the agent always loses under one template."""
    rates = {one.name: one.success_rate for one in result.templates}
    if weak := [f"{name} ({rate:.2f})" for name, rate in rates.items() if rate is not None and round(rate, 12) < least]:
        output.complain(f"The overall rate meets --fail-under {least:g}, but these are below it: {', '.join(weak)}.")


def _rate(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise ArgumentTypeError(f"{text!r} should be a rate from 0 to 1, such as 0.9")
