"""A task's diagnosis, in the form that may reach a prompt or a harness file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from envrig.core.episode import Episode
from envrig.core.types import Action
from envrig.diagnosis import EnvProfile, Finding, diagnose
from envrig.diagnosis.analysis import NO_PROFILE


def findings_of(
    episodes: Mapping[str, Episode],
    references: Mapping[str, Sequence[Action]],
    secret: bool,
    profile: EnvProfile = NO_PROFILE,
) -> tuple[Finding, ...]:
    """The findings. If the solution is `secret`, none quotes more than a tool's name, since a win would reveal it."""
    findings = diagnose(episodes, references, profile)
    if not secret:
        return tuple(findings)
    tools = {action.tool for episode in episodes.values() for action in episode.actions}
    tools.update(action.tool for actions in references.values() for action in actions)

    def of_tools(pattern: str | None) -> str | None:
        return pattern if pattern and set(re.findall(r"[\w-]+", pattern.replace(r"\b", ""))) <= tools else None

    return tuple(
        replace(
            finding,
            summary=f"The agent {profile.weaknesses[finding.weakness]}.",
            evidence=tuple(replace(evidence, text="") for evidence in finding.evidence),
            action=of_tools(finding.action),
            first=of_tools(finding.first),
            mismatch=None,
        )
        for finding in findings
    )
