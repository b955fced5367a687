"""What a rigging run aims at, and who takes part in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from envrig.core.band import Band
from envrig.core.episode import Episode
from envrig.core.types import Action
from envrig.design.brief import Designer
from envrig.harness.spec import Harness
from envrig.runtime.runner import NamedAgent, Runner


@dataclass(frozen=True, slots=True)
class Plan:
    runner: Runner
    player: NamedAgent
    designer: Designer
    band: Band
    max_rollouts: int
    """For each task, its baseline included."""
    rounds: int = 5
    rule: Literal["curve", "paper"] = "curve"
    objective: Literal["band", "steps"] = "band"
    metric: Literal["success", "score"] = "success"
    focus: str | None = None
    focus_weaknesses: tuple[str, ...] = ()
    prover: NamedAgent | None = None
    demonstrations: Mapping[str, Sequence[Sequence[Action]]] = field(default_factory=dict)
    """Action lists by task."""
    partners: Sequence[Harness] = ()
    """Tasks of further environments, for Chains to join."""
    earlier: Mapping[str, Mapping[str, Episode]] = field(default_factory=dict)
    """Episodes of an earlier run that serve as baselines, by harness id."""

    def value(self, episode: Episode) -> float:
        """What the band is about: 1 or 0 for success, or the score."""
        if self.metric == "score" and episode.verdict:
            return min(max(episode.verdict.score, 0.0), 1.0)
        return float(episode.won)
