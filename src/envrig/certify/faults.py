"""What the certifier answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from envrig.core.types import Action
from envrig.harness.spec import Certificate


@dataclass(frozen=True, slots=True)
class Fault:
    """One reason to refuse a harness. The message says where, what and what next."""

    kind: Literal["invalid", "crash", "stage_failed", "inert", "trivial", "unsolved", "luck"]
    message: str


@dataclass(frozen=True, slots=True)
class Check:
    """Only a harness without faults has a certificate. `witness` is None where the solution is secret."""

    faults: tuple[Fault, ...] = ()
    witness: tuple[Action, ...] | None = None
    certificate: Certificate | None = None

    @property
    def ok(self) -> bool:
        return not self.faults


def quoted(actions: Sequence[Action], most: int = 6) -> str:
    """The last few actions, for a message."""
    shown = ", ".join(f'"{action!s:.120}"' for action in actions[-most:])
    return f"…, {shown}" if len(actions) > most else shown
