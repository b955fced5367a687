"""The page for the diagnosis of logs."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from envrig.core.episode import Episode
from envrig.diagnosis import Cause, EnvProfile, Finding
from envrig.report.page import run_page
from envrig.report.run import Json, Run
from envrig.report.weaknesses import diagnosis_data
from envrig.runtime.keys import EpisodeKey
from envrig.runtime.store import Entry, Store

_PURPOSE = "logged"


@dataclass(kw_only=True)
class _Logs(Run):
    """Logged episodes, read as a run with an empty store. `folder` is the logs' file or folder."""

    episodes: Mapping[str, Episode]
    """By the id that a run would give them."""
    given_profile: EnvProfile

    how_to_see_others = "Diagnose a part of the logs to see the others."
    where_whole_texts_are = "The logs hold them in full."

    @cached_property
    def settings(self) -> Json:
        return {"command": "diagnose"}

    @cached_property
    def entries(self) -> list[Entry]:
        return [_entry(episode_id, episode) for episode_id, episode in self.episodes.items()]

    @cached_property
    def profile(self) -> EnvProfile:
        return self.given_profile

    def episode(self, entry: Entry) -> Episode:
        return self.episodes[entry.id]


def logs_page(
    source: Path,
    episodes: Mapping[str, Episode],
    profile: EnvProfile,
    findings: Sequence[Finding],
    causes: Sequence[Cause],
    warnings: Sequence[str],
) -> str:
    """The page of a diagnosis that is already made. `episodes` are by their place in `source`."""
    tasks = {task: str(number) for number, task in enumerate(dict.fromkeys(e.task for e in episodes.values()))}

    def id_of(place: str) -> str:
        short = place.removeprefix(f"{source.name}:").encode(errors="backslashreplace").decode()
        return EpisodeKey(tasks[episodes[place].task], _PURPOSE, short).id

    findings = [replace(f, evidence=tuple(replace(e, episode=id_of(e.episode)) for e in f.evidence)) for f in findings]
    causes = [replace(cause, episode=id_of(cause.episode)) for cause in causes]
    diagnosis = diagnosis_data(episodes.values(), findings, causes, profile)
    with closing(Store(":memory:")) as store:
        run = _Logs(source, store, episodes={id_of(place): e for place, e in episodes.items()}, given_profile=profile)
        return run_page(run, given={"diagnosis": diagnosis, "warnings": warnings})


def _entry(episode_id: str, episode: Episode) -> Entry:
    success, score = (episode.verdict.success, episode.verdict.score) if episode.verdict else (None, None)
    harness = EpisodeKey.parse(episode_id).harness
    return Entry(episode_id, harness, _PURPOSE, episode.task, success, score, len(episode.steps), episode.error, 0)
