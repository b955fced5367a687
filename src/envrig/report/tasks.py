"""Each task's rate before and after, and what was tried on it: for `rig`, and for runs that only play."""

from collections import defaultdict

from envrig.core.rates import clustered
from envrig.curriculum.outcome import Outcome, error_ranges
from envrig.harness.describe import describe
from envrig.report.gave_up import explanation
from envrig.report.harnesses import MOST_HARNESSES, card
from envrig.report.run import Json, Run, rate_of_entries, task_order
from envrig.runtime.error_ranges import error_range
from envrig.runtime.runner import harness_id
from envrig.runtime.store import Entry
from envrig.runtime.template_result import CONTROL, stored_pairings, template_results


def rig_section(run: Run) -> Json:
    """The page's data for `rig`. A task that has no outcome yet shows its baseline so far."""
    outcomes = {o.bare.task: o for o in map(Outcome.model_validate, run.store.notes("outcome").values())}
    baselines = _by_task([entry for entry in run.entries if entry.purpose == "baseline"])
    tasks = run.settings.get("tasks", [])
    rows = [
        _row(outcomes[task], run.settings)
        if task in outcomes
        else {"task": task, "outcome": "unfinished", "before": rate_of_entries(baselines[task], run.settings["metric"])}
        for task in tasks
    ]
    tried = [o for task in tasks if (o := outcomes.get(task)) and (o.harness or any(a.faults for a in o.attempts))]
    _note_if_truncated(run, len(tried))
    return {
        "progress": [len(outcomes), len(tasks), "tasks"],
        "error_ranges": error_ranges(outcomes.values(), run.store),
        "tasks": rows,
        "harnesses": [card(o.bare, o.harness, o.attempts) for o in tried[:MOST_HARNESSES]],
        "kept": [harness_id(h) for outcome in outcomes.values() for h in (outcome.bare, outcome.harness) if h],
    }


def eval_section(run: Run) -> Json:
    """A row for each task or harness. A harness's row has a `before` if the run played its bare task too."""
    groups = run.by_harness

    def start(key: str) -> tuple[str, int]:
        return groups[key][0].task, run.harnesses.get(key, {}).get("seed", 0)

    bare = {start(key): rate_of_entries(entries, "success") for key, entries in groups.items() if run.is_bare(key)}
    rows, harnesses = [], []
    for key, entries in groups.items():
        rate = rate_of_entries(entries, "success")
        row: Json = {"task": entries[0].task, "outcome": "played", "harness": key, "before": rate}
        if not run.is_bare(key):
            harnesses.append(harness := run.harness(key))
            row |= {"before": bare.get(start(key)), "after": rate, "words": describe(harness)}
        rows.append(row)
    _note_if_truncated(run, len(harnesses))
    measured = [entry for entry in run.entries if entry.kind != CONTROL]
    by_task = _by_task(measured).values()
    tallies = [(sum(bool(e.success) for e in g), sum(e.success is not None for e in g)) for g in by_task]
    overall = rate_of_entries(measured, "success")
    wins, judged = sum(won for won, _ in tallies), sum(count for _, count in tallies)
    planned = len(run.planned) * run.settings.get("rollouts", 0)
    return {
        "progress": [overall["rollouts"] if overall else 0, planned, "episodes"] if planned else None,
        "error_ranges": error_range("success", wins, judged, run.store.errors().total()),
        "overall": overall and overall | {"interval": clustered(tallies)},
        "mean_score": (scores := rate_of_entries(measured, "score")) and scores["rate"],
        "tasks": sorted(rows, key=lambda row: task_order(row["task"])),
        "harnesses": [card(harness, harness) for harness in harnesses[:MOST_HARNESSES]],
        "templates": template_results(run.store),
        "template_of": {
            pairing.harness: name
            for name, pairings in stored_pairings(run.store).items()
            for pairing in pairings.certified.values()
        },
        "kept": list(groups),
    }


def _row(outcome: Outcome, settings: Json) -> Json:
    harness = outcome.harness
    return {
        "task": outcome.bare.task,
        "outcome": outcome.kind,
        "direction": outcome.aim if harness else None,
        "before": outcome.before,
        "after": outcome.after or (outcome.before if outcome.kind == "in_band" else None),
        "harness": harness_id(harness or outcome.bare),
        "words": harness and describe(harness),
        "weakness": harness and harness.weakness and harness.weakness.name,
        "reason": outcome.reason,
        "outside_band": outcome.kind == "rigged" and outcome.reason is not None,
        **(explanation(outcome, settings) if outcome.kind == "gave_up" else {}),
    }


def _by_task(entries: list[Entry]) -> defaultdict[str, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.task].append(entry)
    return groups


def _note_if_truncated(run: Run, count: int) -> None:
    if count > MOST_HARNESSES:
        run.left_out.append(f"The first {MOST_HARNESSES} of {count:,} harnesses are shown in full.")
