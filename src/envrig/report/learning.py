"""The arms and curves of an `evolve` run, from its checkpoints."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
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
_ARMS = {
    "none": "no training",
    "original": "the tasks as they are",
    "generated": "authored environments",
    "cloned": "imitation of the solutions",
    "filtered": "without groups whose rewards are all equal",
    "learnability": "tasks drawn by p(1-p) of their success rate",
    "prefix": "episodes that start part of the way through",
    "untargeted": "harnesses written without the diagnosis",
    "harnessed": "the harnesses given",
    "rigged": "harnesses aimed at the agent's weaknesses",
}
"""What each arm trains on. The last of a run's arms in this order is the one that the page sets against the others."""


def evolve_section(run: Run) -> Json:
    """The page's data for `evolve`, over the seeds that every arm has finished, or else the first seed so far."""
    paths, planned = _paths(run), _planned_arms(run)
    begun = sorted({seed for arm in planned for seed in paths.get(arm, ())})

    def finished(arm: str, seed: int) -> bool:
        path = paths.get(arm, {}).get(seed)
        return path is not None and path[-1].budget == (0 if arm == "none" else run.settings["steps"])

    whole = [seed for seed in begun if all(finished(arm, seed) for arm in planned)]
    if len(whole) < len(begun):
        run.left_out.append(
            f"{len(begun) - len(whole)} of the {len(begun)} seeds begun are not finished in every arm. A final "
            "evaluation with errors is unfinished until the command is repeated."
        )
    seeds = whole or begun[:1]
    earlier = {arm for arm in paths if seeds and all(finished(arm, seed) for seed in seeds)}
    arms = sorted({*planned, *earlier}, key=lambda arm: (list(_ARMS).index(arm) if arm in _ARMS else 1, arm))
    if dropped := sorted(paths.keys() - set(arms)):
        run.left_out.append(f"Arms of an earlier command that have not finished these seeds: {', '.join(dropped)}.")
    steps = {arm: list(zip(*(paths[arm].get(s, ()) for s in seeds), strict=True)) for arm in arms if arm in paths}
    last = {arm: path[-1] for arm, path in steps.items() if path and finished(arm, seeds[0])}
    start = [point(last["none"])] if "none" in last else []
    subject = arms[-1]
    if not any(entry.kind == "held-out" for entry in run.entries):
        run.left_out.append(
            f"The run keeps no held-out episode, and of those of training only the {len(run.entries):,} that drafts "
            "could be written from."
        )

    def others(than: str) -> list[str]:
        return [arm for arm in last if arm != than and than in last]

    return {
        "progress": None if whole and whole == begun else [len(whole), max(len(begun), 1), "seeds begun"],
        "error_ranges": [r for arm, path in steps.items() for r in error_ranges(arm, path, run.settings["metric"])],
        "evolve": {
            "seeds": len(seeds),
            "finished": bool(whole),
            "subject": subject,
            "meanings": {arm: _ARMS.get(arm) for arm in arms},
            "arms": {arm: split_results(ends) for arm, ends in last.items()},
            "differences": {arm: differences(last[subject], last[arm]) for arm in others(subject)},
            "over_original": {arm: differences(last[arm], last["original"]) for arm in others("original")},
            "curves": {arm: start + list(map(point, path)) for arm, path in steps.items() if arm != "none"},
            "spent": {arm: mean_spent(ends) for arm, ends in last.items() if arm != "none"},
        },
        "tasks": _held_out(run, last) if last else [],
        "harnesses": _harnesses(run),
        "kept": list(run.harnesses),
    }


def _planned_arms(run: Run) -> list[str]:
    """The arms that the run's latest command asked for. Runs that do not say had no choice."""
    if note := run.store.versioned("run", "arms"):
        return list(note["arms"])
    return ["none", "original", "rigged", *["generated"] * bool(run.settings.get("generated"))]


def _paths(run: Run) -> _Paths:
    paths: _Paths = defaultdict(lambda: defaultdict(list))
    for key, note in sorted(run.store.notes("checkpoint").items(), key=lambda item: item[1]["budget"]):
        arm, seed, _ = key.split("/")
        paths[arm][int(seed)].append(_CHECKPOINT.validate_python(note))
    return {arm: dict(by_seed) for arm, by_seed in paths.items()}


def _held_out(run: Run, last: Mapping[str, Sequence[Checkpoint]]) -> list[Json]:
    """A row for each held-out task, with its rate under the name of each arm."""

    def rate(ends: Sequence[Checkpoint], split: str, place: int) -> Json | None:
        totals = [end.marks[split][place] for end in ends]
        won = sum(one.score if run.settings["metric"] == "score" else one.wins for one in totals)
        return rate_of(won, sum(one.episodes for one in totals))

    return [
        {"task": task, "outcome": split, **{arm: rate(ends, split, place) for arm, ends in last.items()}}
        for split in next(iter(last.values()))[0].marks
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
            seed = re.match(r"seed(\d+)-", file.name)
            cards.append(card(harness, harness) | {"training_seed": seed and int(seed[1])})
    if len(files) > most:
        run.left_out.append(f"The first {most} of the {len(files):,} harnesses in the run's folder are shown.")
    return list({one["id"]: one for one in cards}.values())
