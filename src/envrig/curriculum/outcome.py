"""How the rigging of one task ended. A run stores this, and a resumed run reads it back."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, TypeAlias

from pydantic import Field

from envrig.certify import Fault
from envrig.curriculum.posterior import Tally
from envrig.design.brief import Aim, Miss
from envrig.diagnosis import Finding
from envrig.harness.spec import Component, Data, FileAction, Harness, Rate
from envrig.runtime.error_ranges import ErrorRange, error_range
from envrig.runtime.keys import EpisodeKey
from envrig.runtime.runner import harness_id
from envrig.runtime.store import Store

Kind: TypeAlias = Literal["rigged", "in_band", "gave_up"]
Point: TypeAlias = tuple[float, float, int]
"""Dial, wins and rollouts."""


class Attempt(Data):
    """A draft, and the faults for which it was refused."""

    components: tuple[Component, ...]
    weakness: str
    reused: bool
    faults: tuple[Fault | Miss, ...] = ()


class Contrast(Data):
    """A task's rollouts with a draft, and its controls without one."""

    control: Tally
    harnessed: Tally


class Outcome(Data):
    bare: Harness
    goal: str
    kind: Kind
    aim: Aim | None = None
    before: Rate
    after: Rate | None = None
    harness: Harness | None = None
    reason: str | None = None
    findings: tuple[Finding, ...] = ()
    reference: tuple[FileAction, ...] | None = None
    attempts: tuple[Attempt, ...] = ()
    rollouts: int
    designer_calls: int = 0
    curves: dict[str, tuple[Point, ...]] = Field(default_factory=dict)
    """For each kind of draft that was calibrated."""
    contrasts: dict[str, dict[Aim, Contrast]] = Field(default_factory=dict)
    """Likewise."""


def error_ranges(outcomes: Iterable[Outcome], store: Store) -> list[ErrorRange]:
    """The ranges of the rates before and after, where the agent's episodes ended in errors in any try."""
    errors = Counter[str]()
    for key in map(EpisodeKey.parse, store.errors().elements()):
        errors[key.harness] += key.purpose in ("baseline", "measure")
    return [
        found
        for each in outcomes
        for when, harness, rate in (("before", each.bare, each.before), ("after", each.harness, each.after))
        if errors and harness and rate
        for found in error_range(
            f"{each.bare.task} {when}", rate.rate * rate.rollouts, rate.rollouts, errors[harness_id(harness)]
        )
    ]
