"""What a diagnosis returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal

WEAKNESSES: Mapping[str, str] = MappingProxyType(
    {
        "loops": "repeats an action, or a cycle of actions, that gives the same answer each time",
        "refused_actions": "sends actions that the environment refuses, or calls that do not fit a tool",
        "no_retry": "does not retry an action that was blocked, or that failed in a way that a retry mends",
        "wandering": "spends steps searching away from the route that wins",
        "skipped_prerequisite": "skips a check or a step that has to come before another",
        "unchecked_finish": "finishes without checking its work",
        "stops_early": "stops by its own choice with part of the work undone, such as a second request",
        "out_of_steps": "runs out of steps or context",
        "parting_point": "fails to make one step that the wins make",
    }
)


@dataclass(frozen=True, slots=True)
class Evidence:
    """A step that shows a weakness. Steps count from 1."""

    episode: str
    task: str
    step: int
    text: str


@dataclass(frozen=True, slots=True)
class Finding:
    """A weakness, with the number of `episodes` that show it and the `count` of steps at which they do."""

    weakness: str
    summary: str = ""
    episodes: int = 0
    count: int = 0
    evidence: tuple[Evidence, ...] = ()
    action: str | None = None
    """A regular expression over `str(action)`: the actions that the weakness concerns."""
    first: str | None = None
    """Likewise, the prerequisite or check that should come before them."""
    losses: int = 0
    """Lost episodes for which this is the likeliest cause. Each loss is put down to one weakness at most."""
    wasted_steps: int = 0
    source: Literal["rules", "model"] = "rules"
