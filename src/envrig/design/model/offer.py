"""What the model is shown of one brief, and what it may choose from."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pydantic.fields import FieldInfo

from envrig.core.episode import Episode
from envrig.core.types import Action
from envrig.design.brief import Aim, Brief, Neighbour
from envrig.design.model.scene import Scene
from envrig.diagnosis import WEAKNESSES, Finding, focus_on
from envrig.harness.kit import KitContract
from envrig.harness.kit.registry import kit_class, kit_names
from envrig.harness.spec import STRESS_KITS

SET_BY_ENVRIG = ("share", "keep")
"""Kit parameters that the model is not asked for."""
_MOST_FINDINGS = 3
_MOST_MISTAKES = 2
_MOST_NEIGHBOURS = 3
# Kit contracts that cannot serve a brief. Any other is offered, including those that users register.
_ONLY_HELP = {"hint"}
_ONLY_HINDER = {"fail_first_try", "shorten", "redact", "withhold_choices", "end_on"}
_NEED_CHOICES = {"thin_choices", "withhold_choices"}
_NEVER_ALONE = {"step_budget", *STRESS_KITS}  # the stress kits would double the list, and aim at no diagnosed step


class Mistake(NamedTuple):
    """The step, counted from 1, at which the diagnosis saw a weakness in an episode."""

    weakness: str
    episode: Episode
    step: int


@dataclass(frozen=True, slots=True)
class Offer:
    brief: Brief
    scene: Scene
    findings: tuple[Finding, ...]
    """The diagnosed weaknesses, or those in the user's focus, likeliest first."""
    weaknesses: tuple[str, ...]
    """The names that a draft may give."""
    mistakes: tuple[Mistake, ...]
    loss: Episode | None
    win: Episode | None
    refused_episode: Episode | None
    """An episode played under the last refused draft."""
    routes: Mapping[str, tuple[Action, ...]]
    """Actions that are known to work, by the name under which a Stage takes the first few. None ends the episode."""
    reference: tuple[Action, ...]
    kit: Mapping[str, type[KitContract]]
    withdrawn: frozenset[str]
    """Kit contracts that were refused twice, and are left out of `kit`: a small model repeats itself otherwise."""
    neighbours: tuple[Neighbour, ...]

    @property
    def harder(self) -> bool:
        return self.brief.aim is Aim.HARDER


def offer_of(brief: Brief, scene: Scene) -> Offer:
    harder = brief.aim is Aim.HARDER
    focus = focus_on(brief.focus) if brief.focus else []
    findings = _findings(brief, focus)
    diagnosed = [finding.weakness for finding in findings]
    loss, win = (_example(brief, won) for won in (False, True))
    reference = brief.reference if brief.reference and scene.secrets.isdisjoint(brief.reference) else ()
    routes = {} if harder else {"reference": reference[:-1]}
    if harder and loss:
        routes["loss"] = tuple(a for step in loss.steps[:-1] if step.worked and (a := step.action))
    has_choices = scene.first.choices or any(s.shown.choices for e in brief.episodes.values() for s in e.steps)
    useless = _NEVER_ALONE | (_ONLY_HELP if harder else _ONLY_HINDER) | (set() if has_choices else _NEED_CHOICES)
    withdrawn = _refused_twice(brief) - useless
    # The user gave other environments for this purpose, and a leg that the agent seldom wins would jump the band.
    ranked = sorted(brief.neighbours, key=lambda other: (other.bare.env == brief.bare.env, -other.rate))
    return Offer(
        brief=brief,
        scene=scene,
        findings=findings,
        weaknesses=tuple(dict.fromkeys(diagnosed if focus else [*diagnosed, *WEAKNESSES])),
        mistakes=_mistakes(brief, findings),
        loss=loss,
        win=win,
        refused_episode=_refused_episode(brief),
        routes={name: route for name, route in routes.items() if route and scene.secrets.isdisjoint(route)},
        reference=reference,
        kit={name: found for name in kit_names() if name not in useless | withdrawn and (found := kit_class(name))},
        withdrawn=withdrawn,
        neighbours=tuple(ranked[:_MOST_NEIGHBOURS]) if harder else (),
    )


def parameters_of(contract: type[KitContract]) -> dict[str, FieldInfo]:
    """The parameters that the model may give a kit contract."""
    fields = contract.model_fields.items()
    return {name: field for name, field in fields if name not in SET_BY_ENVRIG or field.is_required()}


def _findings(brief: Brief, focus: list[str]) -> tuple[Finding, ...]:
    known: dict[str, Finding] = {}
    for finding in (*brief.findings, *brief.elsewhere):
        if finding.weakness != "unexplained":
            known.setdefault(finding.weakness, finding)
    return tuple(known.get(name) or Finding(name) for name in (focus or list(known))[:_MOST_FINDINGS])


def _mistakes(brief: Brief, findings: tuple[Finding, ...]) -> tuple[Mistake, ...]:
    """One for each of the first findings that cite this task's episodes, from a loss where there is one."""
    mistakes = []
    for finding in findings:
        cited = [(brief.episodes[e.episode], e.step) for e in finding.evidence if e.episode in brief.episodes]
        if cited := [(episode, step) for episode, step in cited if episode.steps]:
            episode, step = min(cited, key=lambda pair: pair[0].won)
            mistakes.append(Mistake(finding.weakness, episode, min(max(step, 1), len(episode.steps))))
    return tuple(mistakes[:_MOST_MISTAKES])


def _example(brief: Brief, won: bool) -> Episode | None:
    """The win or loss that the worst finding cites, or else the first."""
    cited = [evidence.episode for finding in brief.findings for evidence in finding.evidence]
    episodes = (brief.episodes[name] for name in (*cited, *sorted(brief.episodes)) if name in brief.episodes)
    return next((episode for episode in episodes if episode.won == won), None)


def _refused_episode(brief: Brief) -> Episode | None:
    """One with the commoner outcome, since that is the side on which the draft missed."""
    episodes = brief.refusals[-1].episodes if brief.refusals else ()
    mostly_won = 2 * sum(episode.won for episode in episodes) > len(episodes)
    return next((episode for episode in episodes if episode.won == mostly_won), None)


def _refused_twice(brief: Brief) -> frozenset[str]:
    drafts = (refusal.draft for refusal in brief.refusals if refusal.draft.calls)
    refused = Counter(kit for d in drafts for kit in {c.contract.kit for c in d.components if c.contract})
    return frozenset(kit for kit, times in refused.items() if kit and times >= 2 and kit_class(kit))
