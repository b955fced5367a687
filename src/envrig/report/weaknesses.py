"""The page's diagnosis: the agent's weaknesses, and the cause of each loss."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from envrig.core.episode import Episode
from envrig.diagnosis import UNEXPLAINED, Analysis, Cause, EnvProfile, Finding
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
    episodes = {entry.id: run.episode(entry) for entry in chosen}
    analysis = Analysis(episodes, references, run.profile)
    data = diagnosis_data(episodes.values(), analysis.findings, analysis.causes, run.profile)
    return data | {"why_none": None if chosen else _why_none(run)}


def diagnosis_data(
    episodes: Collection[Episode], findings: Sequence[Finding], causes: Sequence[Cause], profile: EnvProfile
) -> Json:
    """A diagnosis as assets/weaknesses.js reads it. Logs may lack outcomes, so `won` and `lost` need not add up."""
    bases: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for cause in causes:
        if cause.basis:
            bases[cause.weakness][BASES[cause.basis]] += 1
    verdicts = [episode.verdict.success for episode in episodes if episode.verdict]
    return {
        "episodes": len(episodes),
        "won": verdicts.count(True),
        "lost": verdicts.count(False),
        "unexplained": sum(cause.weakness == UNEXPLAINED for cause in causes),
        "findings": findings,
        "meanings": profile.weaknesses,
        "bases": {weakness: counts.most_common() for weakness, counts in bases.items()},
        "causes": causes,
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
