"""What the agent is bad at."""

from envrig.core.nouns import as_action
from envrig.report.run import Json, Run
from envrig.report.sample import as_many_as_fit, in_turn
from envrig.rigger.diagnosis import WEAKNESSES, diagnose
from envrig.rollout.store import Entry

_MOST_EPISODES = 2000


def weaknesses(run: Run) -> Json:
    """The diagnosis of `envrig diagnose`, over a sample where the run is large."""
    telling = [entry for entry in run.entries if _shows_the_agent(run, entry)]
    chosen = sorted(as_many_as_fit(in_turn(telling, lambda entry: entry.harness), _MOST_EPISODES))
    if len(chosen) < len(telling):
        run.left_out.append(
            f"Weaknesses come from {len(chosen):,} of {len(telling):,} episodes, drawn evenly from the tasks. "
            "`envrig diagnose` reads them all."
        )
    notes = run.store.notes("reference")
    references = {key.partition(" ")[2]: list(map(as_action, actions)) for key, actions in notes.items()}
    findings = diagnose({entry.id: run.episode(entry) for entry in chosen}, references)
    return {
        "episodes": len(chosen),
        "lost": sum(not entry.success for entry in chosen),
        "findings": findings,
        "meanings": dict(WEAKNESSES),
    }


def _shows_the_agent(run: Run, entry: Entry) -> bool:
    """A draft's episodes show what the draft did to the agent, which is no diagnosis of the task."""
    if entry.error is not None or entry.hunts_witness:
        return False
    return entry.purpose == "eval" or run.is_bare(entry.harness)
