"""Picks, for each harness, an episode in which it can be seen to act."""

from collections.abc import Sequence

from envrig.certify.parts import contracts_of
from envrig.core.episode import Stop
from envrig.harness.kit import changes_setup
from envrig.harness.spec import Harness
from envrig.report.changes import Change
from envrig.report.run import Json, Run
from envrig.runtime.store import Entry

_EPISODES_READ = 3000
_FEWEST_READ = 5
_MOST_TELLING_FIRST = ("blocked", "rewritten", "followed", "altered", "choices_changed")


def examples(run: Run, harnesses: Sequence[str]) -> dict[str, Json]:
    """By harness id: an `episode`, the `step` to open it at, and whether a contract `acts`, of those `read`."""
    most = max(_FEWEST_READ, _EPISODES_READ // max(len(harnesses), 1))
    played = {key: [entry for entry in run.by_harness.get(key, ()) if _can_show(run, entry)] for key in harnesses}
    return {key: _example(run, entries[:most]) for key, entries in played.items() if entries and not run.is_bare(key)}


def _can_show(run: Run, entry: Entry) -> bool:
    return entry.error is None and not entry.hunts_witness and not run.hides(entry)


def _example(run: Run, entries: Sequence[Entry]) -> Json:
    harness = run.harness(entries[0].harness)
    has_budget = any(contract.kit == "step_budget" for contract in contracts_of(harness))
    for entry in entries:
        changes = run.changes(entry)
        step = _step_of_contract(changes)
        if step is None and has_budget and run.episode(entry).stop is Stop.MAX_STEPS:
            step = entry.steps
        if step is None and _always_acts(harness):
            step = _step_of_stage_or_chain(changes, harness)
        if step is not None:
            return {"episode": entry.id, "step": step, "acts": True}
    return {"episode": entries[0].id, "step": None, "acts": False, "read": len(entries)}


def _step_of_contract(changes: Sequence[Change]) -> int | None:
    """0 is the opening. Where a Chain starts a task, the actions that follow are that task's Stage."""
    for mark in _MOST_TELLING_FIRST:
        for step, change in enumerate(changes):
            if mark in change.marks and not (mark == "followed" and "next_task" in change.marks):
                return step
    return None


def _step_of_stage_or_chain(changes: Sequence[Change], harness: Harness) -> int | None:
    """Where a Chain first turns to another task, or else the opening. None if a Chain alone never got so far."""
    turn = next((step for step, change in enumerate(changes) if "next_task" in change.marks), None)
    only_chains = all(part.chain and part.chain.then for part in harness.components)
    return turn if turn is not None or only_chains else 0


def _always_acts(harness: Harness) -> bool:
    """True of Stages, Chains and contracts that change the tools."""
    return all(c.kit and c.kit != "step_budget" and changes_setup(c.kit) for c in contracts_of(harness))
