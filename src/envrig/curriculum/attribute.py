"""Names the weakness that a harness puts to the test, or finds that there is none."""

from collections.abc import Mapping
from statistics import fmean
from typing import Literal

from envrig.core.episode import Episode
from envrig.curriculum.findings import findings_of
from envrig.design.brief import Aim, Brief
from envrig.diagnosis import EnvProfile, Finding, exposure
from envrig.diagnosis.analysis import NO_PROFILE
from envrig.harness.spec import Target

_MARGIN = 1.1  # a smaller rise is too easily chance
_RELIEVED = ("wandering", "refused_actions", "out_of_steps")  # an easier task spares the agent these; it tests none


def target_of(
    brief: Brief,
    aimed_at: str,
    episodes: Mapping[str, Episode],
    allowed: tuple[str, ...],
    profile: EnvProfile = NO_PROFILE,
) -> Target | None:
    """A diagnosed weakness that the harnessed `episodes` test more often than the baseline's did.

    It may have been diagnosed on this task, on the run's other tasks, or only now that the harness draws it out. The
    one that the designer aimed at comes first. Where `allowed` names any, no other counts.
    """
    references = {brief.bare.task: brief.reference} if brief.reference else {}
    findings = [*findings_of(episodes, references, brief.secret, profile), *brief.findings, *brief.elsewhere]
    # An easier task has shorter episodes, which bring the agent to its weak spot sooner and not more times in each.
    units: tuple[Literal["episode", "step"], ...] = ("episode", "step") if brief.aim is Aim.EASIER else ("episode",)

    def tests(finding: Finding, played: Mapping[str, Episode], per: str) -> float:
        steps = fmean(len(episode.steps) for episode in played.values()) if per == "step" else 1
        return round(exposure(finding, list(played.values()), references, profile) / max(steps, 1), 3)

    for finding in sorted(findings, key=lambda finding: finding.weakness != aimed_at):
        if (allowed and finding.weakness not in allowed) or (brief.aim is Aim.EASIER and finding.weakness in _RELIEVED):
            continue
        for per in units:
            before, after = tests(finding, brief.episodes, per), tests(finding, episodes, per)
            if after > _MARGIN * before:
                name, summary = finding.weakness, finding.summary
                return Target(name=name, summary=summary, tests_before=before, tests_after=after, per=per)
    return None
