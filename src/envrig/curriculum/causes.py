"""The diagnosis as the rigger uses it: a task's findings, its weak step, and the weakness behind a harness's losses."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from envrig.core.episode import Episode
from envrig.core.types import Action
from envrig.curriculum.task import Task
from envrig.design.brief import Aim, Brief, Miss
from envrig.diagnosis import UNEXPLAINED, Analysis, Cause, EnvProfile, Finding, exposure
from envrig.diagnosis.actions import Role
from envrig.harness.dial import resolve
from envrig.harness.roles import CHECKING
from envrig.harness.spec import Harness, Leg, Target

_MAJORITY = 0.5
"""The share of a harness's losses that one weakness must explain, for the harness to be named after it."""
_SYMPTOMS = ("parting_point", "out_of_steps")


def diagnose_task(
    task: Task, episodes: Mapping[str, Episode], reference: Sequence[Action] | None
) -> tuple[tuple[Finding, ...], int | None]:
    """The findings of a bare task's episodes, and the index of its weak step in the reference."""
    if not episodes:
        return (), None
    profile = task.profile()
    analysis = Analysis(episodes, {task.bare.harness.task: reference} if reference else {}, profile)
    findings = (
        _without_secrets(analysis.findings, episodes, reference, profile) if task.traits.secret else analysis.findings
    )
    return tuple(findings), _weak_step(analysis.causes, len(episodes), reference or (), profile)


def target_of(task: Task, brief: Brief, harness: Harness, episodes: Mapping[str, Episode]) -> Target | Miss:
    """The weakness that most of the harness's losses are put down to, whatever its designer aimed at."""
    legs = [leg for part in resolve(harness) if part.chain for leg in part.chain.then]
    references, keys = _references(brief, legs)
    profile = task.profile(legs)
    # A record does not say which legs were skipped, so from the first that may be, legs go by their goals.
    keys = keys[: next((place for place, leg in enumerate(legs[:-1]) if leg.only_if), None)]
    analysis = Analysis(episodes, references, profile, legs=keys)
    counts = Counter(_agents_own(cause, episodes[cause.episode], brief.aim) for cause in analysis.causes)
    losses, allowed = counts.total(), brief.focus_weaknesses
    name = next((name for name, _ in counts.most_common() if name != UNEXPLAINED), None)
    if not losses:
        return Miss("untested", "The agent never lost under it, so it tests no weakness.")
    seen = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    if name is None or counts[name] < _MAJORITY * losses:
        return Miss("untested", f"No one weakness explains most of its {losses} losses: {seen}.")
    if allowed and name not in allowed:
        return Miss("untested", f"Its {losses} losses are not down to the weakness asked for ({brief.focus}): {seen}.")
    finding = next(finding for finding in analysis.findings if finding.weakness == name)
    counted = finding
    if brief.aim is Aim.EASIER and brief.reference and brief.weak_step is not None and not finding.first:
        counted = replace(finding, action=profile.normalizer(brief.reference[brief.weak_step]).pattern)

    def tests(played: Mapping[str, Episode]) -> float:
        count = exposure(counted, list(played.values()), references, profile, legs=keys)
        steps = fmean(len(episode.steps) for episode in played.values()) if brief.aim is Aim.EASIER else 1
        return round(count / max(steps, 1), 3)

    if task.traits.secret:
        (finding,) = _without_secrets([finding], episodes, brief.reference, profile)
    # An easier task has shorter episodes, which bring the agent to its weak step sooner and not more often in each.
    per = "step" if brief.aim is Aim.EASIER else "episode"
    exposed = {"tests_before": tests(brief.episodes), "tests_after": tests(episodes), "per": per}
    return Target.model_validate({"name": name, "summary": finding.summary, **exposed})


def _agents_own(cause: Cause, episode: Episode, aim: Aim) -> str:
    """Any loss misses a step or runs out of them. That says nothing of an agent that a contract kept from acting."""
    hindered = aim is Aim.HARDER and cause.weakness in _SYMPTOMS and any(step.blocked for step in episode.steps)
    return UNEXPLAINED if hindered or not episode.steps else cause.weakness


def _references(brief: Brief, legs: Sequence[Leg]) -> tuple[dict[str, Sequence[Action]], list[str]]:
    """The references by key, and the key of each leg. A leg that has none is compared with the wins of that leg."""
    own = brief.bare
    known = {(other.bare.env, other.bare.task, other.bare.seed): other.reference for other in brief.neighbours}
    known[own.env, own.task, own.seed] = brief.reference or ()
    keys = [f"{own.task}\nleg {number}" for number in range(1, len(legs) + 1)]
    references = {
        key: known.get((leg.env or own.env, leg.task, leg.seed), ()) for key, leg in zip(keys, legs, strict=True)
    }
    references[own.task] = brief.reference or ()
    return {key: actions for key, actions in references.items() if actions}, keys


def _weak_step(causes: Sequence[Cause], episodes: int, reference: Sequence[Action], profile: EnvProfile) -> int | None:
    """The last step of the kind that the agent fails most often once it gets there.

    A Stage may play earlier steps of that kind, since the agent still has to make one.
    """
    failed = Counter(
        cause.reference_index
        for cause in causes
        if cause.reference_index is not None and cause.weakness != "unwanted_action"  # which is no step of the win
    )
    if not failed:
        return None

    def hazard(index: int) -> tuple[float, int]:
        reached = episodes - sum(count for earlier, count in failed.items() if earlier < index)
        return failed[index] / (reached + 1), -index

    kinds = [profile.normalizer(action).kind for action in reference]
    weak = kinds[max(failed, key=hazard)]
    return max(index for index, kind in enumerate(kinds) if kind == weak)


def _without_secrets(
    findings: Sequence[Finding],
    episodes: Mapping[str, Episode],
    reference: Sequence[Action] | None,
    profile: EnvProfile,
) -> list[Finding]:
    """An agent that has won has played the secret solution, so no finding may quote more than a tool's name.

    The exception is a checking program, if it is well known or the goal names it.
    """
    checks = {
        action.kind_pattern
        for episode in episodes.values()
        for action in map(profile.normalizer, episode.actions)
        if action.is_script and action.role is Role.CHECK
        if (program := action.kind.rpartition(" ")[2]) in CHECKING or program in episode.goal
    }
    tools = {action.tool for episode in episodes.values() for action in episode.actions}
    tools.update(action.tool for action in reference or ())

    def of_tools(pattern: str | None) -> str | None:
        return pattern if pattern and set(re.findall(r"[\w-]+", pattern.replace(r"\b", ""))) <= tools else None

    return [
        replace(
            finding,
            summary=f"The agent {profile.weaknesses[finding.weakness]}.",
            evidence=tuple(replace(evidence, text="") for evidence in finding.evidence),
            action=of_tools(finding.action),
            first=finding.first if finding.first in checks else of_tools(finding.first),
            mismatch=None,
        )
        for finding in findings
    ]
