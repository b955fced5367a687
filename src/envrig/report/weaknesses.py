"""The page's diagnosis: the agent's weaknesses, and the cause of each loss."""

from collections import Counter, defaultdict

from envrig.diagnosis import UNEXPLAINED, Analysis
from envrig.diagnosis.finding import BASES
from envrig.diagnosis.stored import stored_references
from envrig.report.run import Json, Run
from envrig.report.sample import round_robin, take_within_budget
from envrig.runtime.keys import EpisodeKey
from envrig.runtime.store import Entry

_MOST_EPISODES = 1000


def weaknesses(run: Run) -> Json:
    """The diagnosis of `envrig diagnose`, over a sample where the run is large."""
    relevant = [entry for entry in run.entries if _shows_the_agent(run, entry)]
    chosen = sorted(take_within_budget(round_robin(relevant, lambda entry: entry.harness), _MOST_EPISODES))
    if len(chosen) < len(relevant):
        run.left_out.append(
            f"Weaknesses come from {len(chosen):,} of {len(relevant):,} episodes, drawn evenly from the tasks. "
            "`envrig diagnose` reads them all."
        )
    if earlier := run.settings.get("baseline"):
        run.left_out.append(f"{earlier:,} baseline episodes are in the run given as `--baseline`, and in its report.")
    if run.settings.get("command") == "evolve":
        chosen = _without_repeats(run, chosen)
    references = stored_references(run.store)
    if references and run.may_be_secret:  # a finding quotes the reference that it rests on
        references = {}
        run.left_out.append("Weaknesses do not use the tasks' solutions, which are or may be secret.")
    analysis = Analysis({entry.id: run.episode(entry) for entry in chosen}, references, run.profile)
    bases: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for cause in analysis.causes:
        if cause.basis:
            bases[cause.weakness][BASES[cause.basis]] += 1
    return {
        "episodes": len(chosen),
        "lost": len(analysis.causes),
        "unexplained": sum(cause.weakness == UNEXPLAINED for cause in analysis.causes),
        "findings": analysis.findings,
        "meanings": run.profile.weaknesses,
        "bases": {weakness: counts.most_common() for weakness, counts in bases.items()},
        "causes": analysis.causes,
        "why_none": None if chosen else _why_none(run),
    }


def _without_repeats(run: Run, entries: list[Entry]) -> list[Entry]:
    """Arms share their seeds, so until they differ they play the very same episodes, which are evidence only once."""
    first: dict[object, Entry] = {}
    for entry in entries:
        first.setdefault((entry.harness, EpisodeKey.parse(entry.id).number, *run.episode(entry).actions), entry)
    return list(first.values())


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
        return False  # that arm of `evolve` trains on other environments than the one that the page is about
    return entry.purpose == "eval" or run.is_bare(entry.harness)
