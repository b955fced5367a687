"""Names the weakness that a harness puts to the test, or finds that there is none."""

from collections.abc import Mapping

from envrig.core.episode import Episode
from envrig.harness.spec import Target
from envrig.rigger.brief import Brief
from envrig.rigger.diagnosis import diagnose, tests_of


def target_of(brief: Brief, aimed_at: str, episodes: Mapping[str, Episode], allowed: tuple[str, ...]) -> Target | None:
    """A diagnosed weakness that the harnessed `episodes` test more often than the baseline's did.

    It may have been diagnosed on this task, on the run's other tasks, or only now that the harness draws it out. The
    one that the designer aimed at comes first. Where `allowed` names any, no other counts.
    """
    references = {brief.bare.task: brief.reference} if brief.reference else {}
    findings = [*diagnose(episodes, references), *brief.findings, *brief.elsewhere]
    for finding in sorted(findings, key=lambda finding: finding.weakness != aimed_at):
        if allowed and finding.weakness not in allowed:
            continue
        before = tests_of(finding, list(brief.episodes.values()), references)
        after = tests_of(finding, list(episodes.values()), references)
        if round(after, 2) > round(before, 2):
            summary = finding.summary
            return Target(
                name=finding.weakness, summary=summary, tests_before=round(before, 2), tests_after=round(after, 2)
            )
    return None
