"""What the model may choose from for one brief. The prompt and the schema both follow it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from envrig.core.episode import Episode
from envrig.core.types import Action
from envrig.design.brief import Aim, Brief, Neighbour
from envrig.design.model.scene import Scene
from envrig.diagnosis import WEAKNESSES, Finding, focus_on
from envrig.harness.kit import KIT

_MOST_FINDINGS = 3
_MOST_NEIGHBOURS = 3
_ONLY_HELP = {"hint"}
_ONLY_HINDER = {"fail_first_try", "shorten", "redact", "withhold_choices"}
_NEED_CHOICES = {"thin_choices", "withhold_choices"}
_ENGINES_OWN = {"step_budget", "allow_only"}
"""The engine trims with the first, which is never accepted alone. The second takes a list of calls."""


@dataclass(frozen=True, slots=True)
class Offer:
    brief: Brief
    scene: Scene
    findings: tuple[Finding, ...]
    """The weaknesses that a draft may aim at, likeliest first."""
    loss: Episode | None
    win: Episode | None
    routes: Mapping[str, tuple[Action, ...]]
    """Actions that are known to work, by the name under which a Stage takes the first few. None ends the episode."""
    reference: tuple[Action, ...]
    kit: tuple[str, ...]
    neighbours: tuple[Neighbour, ...]

    @property
    def harder(self) -> bool:
        return self.brief.aim is Aim.HARDER

    @property
    def worn_out(self) -> set[str]:
        """Kit contracts that were refused twice. A small model repeats itself until the schema stops it."""
        drafts = (refusal.draft for refusal in self.brief.refusals if refusal.draft.calls)
        refused = Counter(kit for d in drafts for kit in {c.contract.kit for c in d.components if c.contract})
        return {kit for kit in self.kit if refused[kit] >= 2}


def offer_of(brief: Brief, scene: Scene) -> Offer:
    harder = brief.aim is Aim.HARDER
    findings = _findings(brief)
    loss, win = (_telling(brief, won) for won in (False, True))
    reference = brief.reference if brief.reference and scene.secrets.isdisjoint(brief.reference) else ()
    routes = {} if harder else {"reference": reference[:-1]}
    if harder and loss:
        routes["loss"] = tuple(a for step in loss.steps[:-1] if step.worked and (a := step.action))
    routes = {name: route for name, route in routes.items() if route and scene.secrets.isdisjoint(route)}
    has_choices = scene.first.choices or any(s.shown.choices for e in brief.episodes.values() for s in e.steps)
    useless = _ENGINES_OWN | (_ONLY_HELP if harder else _ONLY_HINDER) | (set() if has_choices else _NEED_CHOICES)
    kit = tuple(name for name in KIT if name not in useless)
    # The user gave other environments for this purpose, and a leg that the agent seldom wins would jump the band.
    ranked = sorted(brief.neighbours, key=lambda other: (other.bare.env == brief.bare.env, -other.rate))
    neighbours = tuple(ranked[:_MOST_NEIGHBOURS]) if harder else ()
    return Offer(brief, scene, findings, loss, win, routes, reference, kit, neighbours)


def _findings(brief: Brief) -> tuple[Finding, ...]:
    known: dict[str, Finding] = {}
    for finding in (*brief.findings, *brief.elsewhere):
        known.setdefault(finding.weakness, finding)
    names = (focus_on(brief.focus) if brief.focus else []) or list(known)
    return tuple(known.get(name) or Finding(name) for name in names[:_MOST_FINDINGS] or WEAKNESSES)


def _telling(brief: Brief, won: bool) -> Episode | None:
    """The episode that the worst finding cites, or else the first."""
    cited = [evidence.episode for finding in brief.findings for evidence in finding.evidence]
    episodes = (brief.episodes[name] for name in (*cited, *sorted(brief.episodes)) if name in brief.episodes)
    return next((episode for episode in episodes if episode.won == won), None)
