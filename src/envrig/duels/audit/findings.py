"""What the audit answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from envrig.envs.authored.program import Program
from envrig.envs.authored.world import Call
from envrig.runtime.ledger import Spending

FaultKind: TypeAlias = Literal[
    "invalid",
    "crash",
    "unsolvable",
    "trivial",
    "nondeterministic",
    "secret",
    "shortcut",
    "leak",
    "lax_tests",
    "strict_tests",
    "hidden_rule",
    "unsupported",
    "audit_failed",
]
"""The last two refuse a file, but are limits of envrig and never count against its author."""
WarningKind: TypeAlias = Literal["weak_tests", "hint_leak", "partly_audited", "short_win", "agreed_loss"]


@dataclass(frozen=True, slots=True)
class Finding:
    """A fault or a warning. Playing the actions of `replay` on task `seed` shows it; the message quotes the end."""

    kind: FaultKind | WarningKind
    message: str
    seed: int | None = None
    replay: tuple[Call, ...] = ()

    @property
    def is_fault(self) -> bool:
        return self.kind in get_args(FaultKind)


@dataclass(frozen=True, slots=True)
class Audit:
    """The verdict on one file. `program` is None if the file does not load."""

    name: str
    faults: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()
    program: Program | None = None
    seeds: int = 0
    """How many seeds the solution was played on."""
    random_rate: float | None = None
    """How often the better of two random players won."""
    spending: tuple[Spending, ...] = ()
    """What the reviewing model has cost in the call or command so far."""

    @property
    def ok(self) -> bool:
        return not self.faults


def with_replay(
    kind: FaultKind | WarningKind, message: str, seed: int, calls: Sequence[Call], most: int = 6
) -> Finding:
    """A finding whose message ends with its replay."""
    lines = [f"  {number}. {call}" for number, call in enumerate(calls, 1)]
    if len(lines) > most:
        lines[most // 2 : -(most // 2)] = ["  …"]
    replay = "\n".join([f"\nReplay on seed {seed}:", *lines]) if lines else ""
    return Finding(kind, message + replay, seed, tuple(calls))
