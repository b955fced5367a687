"""What a diagnosis returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, TypeAlias

WEAKNESSES: Mapping[str, str] = MappingProxyType(
    {
        "loops": "repeats an action, or a cycle of actions, that gives the same answer each time",
        "refused_actions": "sends actions that the environment refuses, or calls that do not fit a tool",
        "no_retry": "does not retry an action that failed in a way that a retry would fix",
        "wandering": "spends steps searching away from the route that wins",
        "skipped_prerequisite": "skips a check or a step that has to come before another",
        "unchecked_finish": "finishes without checking its work",
        "stops_early": "stops by its own choice with part of the work undone, such as a second request",
        "out_of_steps": "runs out of steps or context",
        "parting_point": "fails to make one step that the wins make",
        "unwanted_action": "makes a change that should not have been made",
        "wrong_arguments": "calls the right tool with a wrong record, variant or amount",
        "missing_action": "leaves out a change that the task needs",
        "wrong_answer": "gives a wrong answer, or none",
        "false_claim": "tells the user that it did something that it did not do",
        "broke_rule": "breaks a stated rule",
    }
)
UNEXPLAINED = "unexplained"

Basis: TypeAlias = Literal["reference", "wins", "other_tasks", "association"]
"""Why a weakness counts as a cause. The episode differs from its task's given reference, from its task's wins, or from
what the wins of other tasks imply; or the weakness goes with losing beyond chance."""
BASES: Mapping[Basis, str] = MappingProxyType(
    {
        "reference": "the task's reference shows the difference",
        "wins": "the task's wins show the difference",
        "other_tasks": "the wins of other tasks show the difference, beyond chance",
        "association": "it goes with losing beyond chance",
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
class Mismatch:
    """An argument that differs from the reference's."""

    argument: str
    """Its name, or the path to the part that differs, such as `flights[0].date`."""
    expected: Any
    actual: Any
    look_alike_at: int | None = None
    """The step whose answer showed the agent `actual`, if one did. 0 is the opening text."""

    @property
    def name(self) -> str:
        """The argument's name, without the path within it."""
        return self.argument.partition(".")[0].partition("[")[0]


@dataclass(frozen=True, slots=True)
class Cause:
    """Why one episode was lost. `weakness` is "unexplained" where the evidence supports no cause."""

    episode: str
    task: str
    weakness: str = UNEXPLAINED
    step: int | None = None
    """The step that shows it, from 1."""
    summary: str = ""
    basis: Basis | None = None
    action: str | None = None
    first: str | None = None
    """As in a `Finding`, and so is `action`."""
    mismatch: Mismatch | None = None
    leg: int = 0
    """0, or in which later leg of a Chain the step lies."""
    reference_index: int | None = None
    """The index, in the given reference of that leg's task, of the step that the agent failed to make."""


@dataclass(frozen=True, slots=True)
class Finding:
    """A weakness, with the number of `episodes` that show it and the `count` of steps at which they do.

    With no `losses` it is only a habit: the evidence does not show that it costs wins.
    """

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
    """Lost episodes of which this is the supported cause. Each loss has one cause at most."""
    wasted_steps: int = 0
    source: Literal["rules", "model"] = "rules"
    in_losses: int = 0
    """Lost episodes that show it, whatever their cause."""
    in_wins: int = 0
    basis: Basis | None = None
    """The commonest basis of those `losses`."""
    mismatch: Mismatch | None = None
    """For `wrong_arguments`, the example that the summary gives."""
