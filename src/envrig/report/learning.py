"""The arms and curves of an `evolve` run, from its checkpoints."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import TypeAlias

from pydantic import TypeAdapter

from envrig.core.errors import InputError
from envrig.harness.file import load_harness
from envrig.report.harnesses import MOST_HARNESSES, card
from envrig.report.run import Json, Run, rate_of
from envrig.train.experiment import Checkpoint
from envrig.train.summary import differences, error_ranges, mean_spent, point, split_results

_Paths: TypeAlias = dict[str, dict[int, list[Checkpoint]]]
"""By arm and seed, in the order of training."""
_CHECKPOINT = TypeAdapter(Checkpoint)
_ORDER = ("none", "original", "generated", "rigged")


def evolve_section(run: Run) -> Json:
    """The page's data for `evolve`, over the seeds that every arm has finished, or else the first seed so far."""
    paths = _paths(run)
    arms = [arm for arm in _ORDER if arm in paths or arm != "generated" or run.settings.get("generated")]
    begun = sorted({seed for by_seed in paths.values() for seed in by_seed})

    def finished(arm: str, seed: int) -> bool:
        path = paths.get(arm, {}).get(seed)
        return path is not None and path[-1].budget == (0 if arm == "none" else run.settings["steps"])

    whole = [seed for seed in begun if all(finished(arm, seed) for arm in arms)]
    if len(whole) < len(begun):
        run.left_out.append(
            f"{len(begun) - len(whole)} of the {len(begun)} seeds begun are not finished in every arm. A final "
            "evaluation with errors is unfinished until the command is repeated."
        )
    seeds = whole or begun[:1]
    steps = {arm: list(zip(*(paths[arm].get(s, ()) for s in seeds), strict=True)) for arm in arms if arm in paths}
    last = {arm: path[-1] for arm, path in steps.items() if path and finished(arm, seeds[0])}
    start = [point(last["none"])] if "none" in last else []
    return {
        "progress": None if whole and whole == begun else [len(whole), max(len(begun), 1), "seeds begun"],
        "error_ranges": [r for arm, path in steps.items() for r in error_ranges(arm, path, run.settings["metric"])],
        "evolve": {
            "seeds": len(seeds),
            "arms": {arm: split_results(ends) for arm, ends in last.items()},
            "differences": {f"{a} - {b}": differences(last[a], last[b]) for a, b in combinations(reversed(last), 2)},
            "curves": {arm: start + list(map(point, path)) for arm, path in steps.items() if arm != "none"},
            "spent": {arm: mean_spent(ends) for arm, ends in last.items() if arm != "none"},
        },
        "tasks": _held_out(run, last["none"], last.get("rigged", ())) if "none" in last else [],
        "harnesses": _harnesses(run),
        "kept": [key for key in run.harnesses if run.is_bare(key)],
    }


def _paths(run: Run) -> _Paths:
    paths: _Paths = defaultdict(lambda: defaultdict(list))
    for key, note in sorted(run.store.notes("checkpoint").items(), key=lambda item: item[1]["budget"]):
        arm, seed, _ = key.split("/")
        paths[arm][int(seed)].append(_CHECKPOINT.validate_python(note))
    return {arm: dict(by_seed) for arm, by_seed in paths.items()}


def _held_out(run: Run, before: Sequence[Checkpoint], after: Sequence[Checkpoint]) -> list[Json]:
    def rate(ends: Sequence[Checkpoint], split: str, place: int) -> Json | None:
        marks = [end.marks[split][place] for end in ends]
        total = sum(mark.score if run.settings["metric"] == "score" else mark.wins for mark in marks)
        return rate_of(total, sum(mark.episodes for mark in marks))

    return [
        {"task": task, "outcome": split, "before": rate(before, split, place), "after": rate(after, split, place)}
        for split in before[0].marks
        for place, task in enumerate(run.settings[f"held-out {split}"])
    ]


def _harnesses(run: Run) -> list[Json]:
    files, cards = sorted((run.folder / "harnesses").glob("*.yaml")), []
    most = MOST_HARNESSES // 5  # reading YAML is slow
    for file in files[:most]:
        try:
            harness = load_harness(file)
        except InputError as error:
            run.left_out.append(f"A harness file could not be read: {error}")
        else:
            cards.append(card(harness, harness))
    if len(files) > most:
        run.left_out.append(f"The first {most} of the {len(files):,} harnesses in the run's folder are shown.")
    return list({one["id"]: one for one in cards}.values())
