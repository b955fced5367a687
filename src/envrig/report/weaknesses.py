"""What the agent is bad at."""

from envrig.core.types import as_action
from envrig.diagnosis import WEAKNESSES, diagnose
from envrig.report.run import Json, Run
from envrig.report.sample import round_robin, take_within_budget
from envrig.runtime.store import Entry

_MOST_EPISODES = 1000


def weaknesses(run: Run) -> Json:
    """The diagnosis of `envrig diagnose`, over a sample where the run is large."""
    telling = [entry for entry in run.entries if _shows_the_agent(run, entry)]
    chosen = sorted(take_within_budget(round_robin(telling, lambda entry: entry.harness), _MOST_EPISODES))
    if len(chosen) < len(telling):
        run.left_out.append(
            f"Weaknesses come from {len(chosen):,} of {len(telling):,} episodes, drawn evenly from the tasks. "
            "`envrig diagnose` reads them all."
        )
    if earlier := run.settings.get("baseline"):
        run.left_out.append(f"{earlier:,} baseline episodes are in the run given as `--baseline`, and in its report.")
    notes = run.store.notes("reference")
    references = {key.partition(" ")[2]: list(map(as_action, actions)) for key, actions in notes.items()}
    findings = diagnose({entry.id: run.episode(entry) for entry in chosen}, references)
    return {
        "episodes": len(chosen),
        "lost": sum(not entry.success for entry in chosen),
        "findings": findings,
        "meanings": dict(WEAKNESSES),
        "why_none": None if chosen else _why_none(run),
    }


def _why_none(run: Run) -> str:
    if run.settings.get("baseline"):
        return "The baseline is an earlier run, whose report has the weaknesses."
    if any(entry.error is None and run.hides(entry) for entry in run.entries):
        return "The solution that was played may be secret."
    return "Every episode ended in an error." if run.entries else "No episode has finished yet."


def _shows_the_agent(run: Run, entry: Entry) -> bool:
    """A draft's episodes show what the draft did to the agent, which is no diagnosis of the task."""
    if entry.error is not None or entry.hunts_witness or run.hides(entry):
        return False
    if run.settings.get("generated") and run.harnesses[entry.harness]["env"] == "generated":
        return False  # that arm of `evolve` trains in other worlds than the one that the page is about
    return entry.purpose == "eval" or run.is_bare(entry.harness)
