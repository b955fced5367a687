"""The certifier's result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from envrig.core.types import Action
from envrig.harness.spec import Certificate


@dataclass(frozen=True, slots=True)
class Fault:
    """One reason to refuse a harness. The message says where, what and what next."""

    kind: Literal["invalid", "crash", "stage_failed", "inert", "trivial", "unsolved", "luck", "unfair", "easier"]
    message: str


@dataclass(frozen=True, slots=True)
class Check:
    """The result of certifying a harness: its faults, or else a certificate and, unless it is secret, a witness."""

    faults: tuple[Fault, ...] = ()
    witness: tuple[Action, ...] | None = None
    certificate: Certificate | None = None
    resets: int = 0
    """How many times the check reset an environment."""

    @property
    def ok(self) -> bool:
        return not self.faults


def quoted(actions: Sequence[Action], most: int = 6) -> str:
    """The last few actions, for a message."""
    shown = ", ".join(f'"{action!s:.120}"' for action in actions[-most:])
    return f"…, {shown}" if len(actions) > most else shown
