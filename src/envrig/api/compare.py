"""`envrig compare`: two runs, paired by task and harness."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal, TypeAlias

from pydantic import Field, PlainValidator

from envrig.api.compare_result import ComparedTask, ComparedWeakness, Comparison, UnpairedTask
from envrig.api.compare_runs import MeasuredRun
from envrig.api.keywords import Option, Settings, takes
from envrig.api.report import report_file
from envrig.api.rig_result import RigResult
from envrig.api.settings import PathArg
from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.harness.describe import describe
from envrig.report.comparison import write_comparison
from envrig.runtime.eval_result import EvalResult
from envrig.runtime.paired import ALPHA, Difference, Pair, Tally, changed_pairs, pair_interval
from envrig.runtime.store import Store, differences, run_folder

_ENV_SETTINGS = ("env", "options", "max_steps", "success_at")


def _folder(run: object) -> Path:
    """The folder of a run that is given by its path or by its result."""
    if isinstance(run, EvalResult | RigResult):
        if run.run is None:
            raise InputError(
                f"A run that was kept in memory cannot be compared. Give each run a folder with {arg('out')}."
            )
        run = run.run
    if not isinstance(run, str | PathLike):
        raise ValueError("it should be a run's folder, or a result of `evaluate` or `rig`")
    return run_folder(Path(run))


RunArg: TypeAlias = Annotated[PathArg | EvalResult | RigResult, PlainValidator(_folder)]


class CompareSettings(Settings):
    run_a: Annotated[RunArg, Option("the run before the change", metavar="RUN_A")] = Field(kw_only=False)
    run_b: Annotated[RunArg, Option("the run after it", metavar="RUN_B")] = Field(kw_only=False)
    report: Annotated[PathArg | None, Option("write an HTML report to this file", metavar="FILE")] = None


@takes(CompareSettings)
def compare(settings: CompareSettings) -> Comparison:
    """Pair two runs, as folders or results, by task and harness, and say whether B is better. Neither is changed."""
    report = report_file(settings.report)
    with ExitStack() as stack:
        runs = []
        for folder in map(_folder, (settings.run_a, settings.run_b)):
            store = stack.enter_context(closing(Store.read(folder)))
            stack.enter_context(store.together())  # a consistent snapshot, since the run may still be going
            runs.append(MeasuredRun(folder, store))
        result = _compare(*runs)
    if report is None:
        return result
    write_comparison(report, f"{runs[0].folder.resolve().name} and {runs[1].folder.resolve().name}", result)
    return replace(result, report=str(report))


def _compare(a: MeasuredRun, b: MeasuredRun) -> Comparison:
    pairs = _pair(a, b)
    paired = list(pairs.values())
    difference, tasks = Difference.of(paired), len({pair.task for pair in paired})
    verdict, (low, high) = difference.verdict(), difference.interval()
    (run_a, losses_a), (run_b, losses_b) = a.summarize(list(pairs)), b.summarize(list(pairs))
    rows = [
        ComparedTask(p.task, *_harness(a, key), *p.a, *p.b, p.b.rate - p.a.rate, pair_interval(p), changed)
        for (key, p), changed in zip(pairs.items(), changed_pairs(paired), strict=True)
    ]
    more_rollouts, more_tasks, advice = _advice(difference, paired, tasks) if verdict == "unclear" else [None] * 3
    unpaired, error_range = tuple(_unpaired(a, b)), _error_range(a, b)
    worse_if_lost = verdict != "worse" and _is_worse_if_missing_are_lost(a, b)
    opening = "It is unclear which is better" if verdict == "unclear" else f"B is {verdict}"
    over = _count(tasks, "task") + (f" in {len(pairs):,} pairs" if len(pairs) > tasks else "")
    return Comparison(
        difference=difference.value,
        interval=(low, high),
        verdict=verdict,
        summary=f"{opening}: success {run_a.success_rate:.2f} in A and {run_b.success_rate:.2f} in B, a difference of "
        f"{difference.value:+.2f} [{low:+.2f}, {high:+.2f}] over {over}.",
        a=run_a,
        b=run_b,
        tasks=tuple(sorted(rows, key=lambda row: (row.difference, row.task, row.description))),
        weaknesses=_weaknesses(pairs, losses_a, losses_b),
        unpaired=unpaired,
        more_rollouts=more_rollouts,
        more_tasks=more_tasks,
        advice=advice,
        error_range=error_range,
        fails_gate=verdict == "worse" or worse_if_lost,
        settings=tuple(_settings_that_differ(a, b)),
        warnings=(
            *_warnings(a, b),
            *["There is one task, so the interval is about that task and no other."] * (tasks == 1),
            *[f"The difference leaves out {_count(len(unpaired), 'unpaired task')}."] * bool(unpaired),
            *([_about_errors(a, b, error_range)] if error_range else []),
            *["B would be worse if its episodes without a verdict were lost. Finish that run."] * worse_if_lost,
        ),
    )


def _pair(a: MeasuredRun, b: MeasuredRun) -> dict[str, Pair]:
    """By harness id, which covers the environment, its options, the task, its seed and the components."""
    for run in (a, b):
        if not run.tallies:
            raise InputError(f"{run.folder} holds no {run.purpose} episode with a verdict, so it cannot be compared.")
    changes = "".join(f"\n  {line}" for line in _settings_that_differ(a, b))
    if a.settings.get("success_at") != b.settings.get("success_at"):
        raise InputError(f"{a.folder} and {b.folder} count success differently. From the first to the second:{changes}")
    pairs = {key: Pair(a.tasks[key], tally, b.tallies[key]) for key, tally in a.tallies.items() if key in b.tallies}
    if not pairs:
        bare = [all(map(run.is_bare, run.tallies)) for run in (a, b)]
        if bare[0] != bare[1]:
            changes += "\n  harness: was {}, now {}".format(*("none" if one else "given" for one in bare))
        raise InputError(
            f"{a.folder} and {b.folder} have no finished task in common. A pair needs the same environment, options, "
            f"task, task seed and harness. From the first to the second:{changes or ' no setting differs.'}"
        )
    return pairs


def _harness(run: MeasuredRun, key: str) -> tuple[str | None, str]:
    """A harness's id and what it does. A bare task has neither."""
    return (None, "") if run.is_bare(key) else (key, describe(run.harness(key)))


def _unpaired(a: MeasuredRun, b: MeasuredRun) -> Iterator[UnpairedTask]:
    for key, task in sorted({**a.tasks, **b.tasks}.items(), key=lambda item: item[::-1]):
        reasons = [
            f"only errors in {name}" if key in run.tasks else f"not played in {name}"
            for name, run in (("A", a), ("B", b))
            if key not in run.tallies
        ]
        if reasons:
            yield UnpairedTask(task, *_harness(a if key in a.tasks else b, key), " and ".join(reasons))


def _weaknesses(
    pairs: Mapping[str, Pair], in_a: Mapping[str, Counter[str]], in_b: Mapping[str, Counter[str]]
) -> tuple[ComparedWeakness, ...]:
    names, rows = sorted({*in_a, *in_b}), []
    for name in names:
        a, b = in_a.get(name, Counter()), in_b.get(name, Counter())
        shares = [Pair(p.task, Tally(a[k], p.a.episodes), Tally(b[k], p.b.episodes)) for k, p in pairs.items()]
        difference = Difference.of(shares)
        change: Literal["came", "went", "rose", "fell", "same"] = "same"
        if difference.value:
            change = "came" if not a else "went" if not b else "rose" if difference.value > 0 else "fell"
        clear = difference.verdict(ALPHA / len(names)) != "unclear"
        rows.append(ComparedWeakness(name, a.total(), b.total(), difference.value, change, clear))
    return tuple(sorted(rows, key=lambda row: -abs(row.difference)))


def _advice(difference: Difference, pairs: list[Pair], tasks: int) -> tuple[int | None, int | None, str]:
    """How many more rollouts or tasks an unclear difference needs, and a sentence that says so."""
    if not difference.value:
        return None, None, "The two rates are equal, so more rollouts or tasks would only narrow the interval."
    # The harmonic mean, since the variance follows 1 / rollouts and the two runs may have played different numbers.
    rollouts = round(1 / fmean(1 / side.episodes for pair in pairs for side in (pair.a, pair.b)))
    all_rollouts, all_tasks = difference.rollouts_needed(rollouts), difference.tasks_needed(tasks)
    more_rollouts, more_tasks = all_rollouts and all_rollouts - rollouts, all_tasks and all_tasks - tasks
    ways = []
    if more_rollouts:
        about = "at least" if rollouts == 1 else "about"
        ways.append(
            f"{about} {_count(more_rollouts, 'more rollout')} of each task in both runs ({all_rollouts:,} in all)"
        )
    if more_tasks:
        ways.append(f"about {_count(more_tasks, 'more task')} ({all_tasks:,} in all)")
    if not ways:
        return None, None, "A difference this small would need over 1,000 times the episodes for a verdict."
    advice = f"If the true difference is the one seen, a verdict needs {', or '.join(ways)}."
    if not more_rollouts:
        advice += " More rollouts of these tasks are unlikely to give one."
    elif rollouts == 1:
        advice += " One rollout cannot show whether more would help: they do not if the agents always play alike."
    return more_rollouts, more_tasks, advice


def _error_range(a: MeasuredRun, b: MeasuredRun) -> tuple[float, float] | None:
    """The difference with one run's errors all lost and the other's all won, over what both runs tried."""
    tried = (a.tallies.keys() | a.errors.keys()) & (b.tallies.keys() | b.errors.keys())

    def rate(run: MeasuredRun, errors_won: bool) -> float:
        counts = ((*run.tallies.get(key, (0, 0)), run.errors[key]) for key in tried)
        return fmean((wins + errors * errors_won) / (episodes + errors) for wins, episodes, errors in counts)

    return (rate(b, False) - rate(a, True), rate(b, True) - rate(a, False)) if a.errors or b.errors else None


def _about_errors(a: MeasuredRun, b: MeasuredRun, ends: tuple[float, float]) -> str:
    return (
        f"Over all their tries, A had {_count(a.errors.total(), 'error')} and B {b.errors.total():,}, which are in no "
        f"rate. Counted as won or lost, they could have made the difference {ends[0]:+.2f} to {ends[1]:+.2f}."
    )


def _is_worse_if_missing_are_lost(a: MeasuredRun, b: MeasuredRun) -> bool:
    """So that a run which crashed or stopped early on the tasks that it would lose does not pass a gate."""
    filled = {key: b.with_missing_as_lost(key, a.listed_as(key)) for key in a.tallies}
    filled |= {key: Tally(0, b.settings["rollouts"]) for key in b.uncertified(a) if key in filled}
    return Difference.of([Pair(a.tasks[k], a.tallies[k], t) for k, t in filled.items() if t]).verdict() == "worse"


def _settings_that_differ(a: MeasuredRun, b: MeasuredRun) -> list[str]:
    ignored = ("tasks", "command")
    both_eval = a.purpose == b.purpose == "eval"
    names = [n for n in {**a.settings, **b.settings} if n not in ignored] if both_eval else [*_ENV_SETTINGS, "agent"]
    return differences(*({name: run.settings.get(name) for name in names} for run in (a, b)))


def _warnings(a: MeasuredRun, b: MeasuredRun) -> Iterator[str]:
    if changed := [name for name in _ENV_SETTINGS if a.settings.get(name) != b.settings.get(name)]:
        yield f"The environment differs between the runs ({', '.join(changed)}), so the agent may not be the cause."
    for name, run, other in (("A", a, b), ("B", b, a)):
        if waiting := run.uncertified(other):
            yield f"{name} is not finished: it has yet to certify {_count(len(waiting), 'pairing')} of its templates."
        if run.unplayed:
            yield (
                f"{name} is not finished: it has {_count(run.unplayed, 'episode')} or more to play. Short episodes "
                "finish first, which can bias its rate."
            )
        if run.purpose != "eval":
            yield (
                f"{name} is a run of `rig`, so only its episodes on bare tasks are used. It stopped playing each task "
                "by the results so far, which can bias its rate."
            )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
