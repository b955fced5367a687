"""What `evolve` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from envrig.runtime.error_ranges import ErrorRange
from envrig.runtime.ledger import Spending
from envrig.train.config import Arm, ExperimentConfig, Spent
from envrig.train.experiment import Checkpoint
from envrig.train.summary import (
    CurvePoint,
    Difference,
    SplitResult,
    differences,
    error_ranges,
    mean_spent,
    point,
    split_results,
)


@dataclass(frozen=True, slots=True)
class EvolveResult:
    """Its figures cover the `seeds` that every arm has finished, which are all of them unless the run was stopped."""

    arms: dict[Arm, dict[str, SplitResult]]
    """By arm and held-out split."""
    differences: dict[str, dict[str, Difference]]
    """By pair, such as `rigged-original`, and held-out split."""
    curves: dict[Arm, list[CurvePoint]]
    spent: dict[Arm, Spent]
    """Means over seeds."""
    learned: dict[Arm, list[str]]
    """For each seed, what another command takes to use what was learned."""
    method: str
    metric: str
    solutions: bool
    seeds: int
    training_tasks: int
    errors: int
    """Held-out episodes of the last checkpoint that are in no rate. A resumed run plays them again."""
    error_messages: tuple[str, ...]
    warnings: tuple[str, ...]
    spending: tuple[Spending, ...]
    run: str | None
    error_ranges: tuple[ErrorRange, ...] = ()
    """For each held-out rate that had errors in any try."""


@dataclass(frozen=True, slots=True)
class Finished:
    """One seed of every arm."""

    checkpoints: dict[Arm, list[Checkpoint]] = field(default_factory=dict)
    learned: dict[Arm, str] = field(default_factory=dict)


def figures(experiment: ExperimentConfig, seeds: Sequence[Finished]) -> Mapping[str, object]:
    """The fields of a result that follow from its checkpoints."""
    paths = {arm: list(zip(*(seed.checkpoints[arm] for seed in seeds), strict=True)) for arm in experiment.arms}
    last = {arm: path[-1] for arm, path in paths.items()}
    arms = {arm: split_results(ends) for arm, ends in last.items()}
    start = [point(last["none"])] if "none" in last else []
    return {
        "arms": arms,
        "differences": {f"{a}-{b}": differences(last[a], last[b]) for a, b in _pairs(experiment.arms)},
        "curves": {arm: [*start, *map(point, paths[arm])] for arm in experiment.arms if arm != "none"},
        "spent": {arm: mean_spent(ends) for arm, ends in last.items()},
        "learned": {arm: [seed.learned[arm] for seed in seeds] for arm in seeds[0].learned},
        "metric": experiment.metric,
        "solutions": experiment.solutions,
        "seeds": len(seeds),
        "training_tasks": len(experiment.train),
        "error_ranges": tuple(r for arm, path in paths.items() for r in error_ranges(arm, path, experiment.metric)),
        "errors": sum(on_split.errors for splits in arms.values() for on_split in splits.values()),
    }


def _pairs(arms: Sequence[Arm]) -> list[tuple[Arm, Arm]]:
    """`rigged` against every other arm, the others against `original`, and some against `none`."""
    others = [arm for arm in arms if arm not in ("none", "original", "rigged")]
    pairs: list[tuple[Arm, Arm]] = [("rigged", "original"), ("rigged", "none"), ("original", "none")]
    for arm in others:
        pairs += [("rigged", arm), (arm, "original")]
        pairs += [(arm, "none")] if arm in ("generated", "harnessed") else []
    return [(ours, theirs) for ours, theirs in pairs if ours in arms and theirs in arms]
