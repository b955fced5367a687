"""How the rigging of one task ended. A run stores this, and a resumed run reads it back."""

from typing import Literal, TypeAlias

from pydantic import Field

from envrig.certify import Fault
from envrig.design.brief import Aim, Miss
from envrig.diagnosis import Finding
from envrig.harness.spec import Component, Data, FileAction, Harness, Rate

Kind: TypeAlias = Literal["rigged", "in_band", "gave_up"]
Point: TypeAlias = tuple[float, float, int]
"""Dial, wins and rollouts."""


class Attempt(Data):
    """A draft, and the faults for which it was refused."""

    components: tuple[Component, ...]
    weakness: str
    reused: bool
    faults: tuple[Fault | Miss, ...] = ()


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
