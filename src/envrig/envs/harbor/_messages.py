"""What passes between envrig and the process that owns the containers."""

from dataclasses import dataclass
from pathlib import Path

CLEANUP_SECONDS = 120.0
"""How long that process has to stop its containers once envrig has ended."""


@dataclass(frozen=True, slots=True)
class ContainerConfig:
    folder: Path
    digest: str
    engine: str
    engine_options: str
    """As JSON, so that the whole is hashable."""
    network: bool
    """False cuts the network off, and True leaves it as the task declares."""
    command_seconds: int


@dataclass(frozen=True, slots=True)
class TestRun:
    """The rewards that a task's tests gave, or why there are none, and the end of what they printed."""

    rewards: dict[str, float]
    fault: str
    log: str
