"""What a workspace is made of, and what a command in it gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

MB = 2**20
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
Stop: TypeAlias = Literal["time", "memory", "processes", "broken"]
_STOPS: dict[Stop, str] = {
    "time": "it ran out of time",
    "memory": "it used too much memory",
    "processes": "it started too many processes",
    "broken": "it broke the workspace, whose files are back as they were at the start",
}


@dataclass(frozen=True, slots=True)
class Limits:
    """`seconds` and `output` (in bytes) hold for each command, `disk_mb` for each folder that can be written."""

    seconds: float = 60.0
    memory_mb: int = 2048
    output: int = 16_000
    disk_mb: int = 512
    processes: int = 256


@dataclass(frozen=True, slots=True)
class Result:
    """Standard output and error as one text, less its middle if `cut`. `stopped` names the limit that ended it."""

    output: str
    exit_code: int
    stopped: Stop | None = None
    cut: bool = False

    def __str__(self) -> str:
        """As an agent should read it."""
        if self.stopped:
            note = f"[The command was stopped: {_STOPS[self.stopped]}.]"
        else:
            note = f"[Exit code {self.exit_code}.]" if self.exit_code else ""
        return "\n".join(filter(None, [self.output.rstrip(), note])) or "[No output.]"


@dataclass(frozen=True, slots=True)
class Plan:
    """What an engine has to start."""

    workdir: str = "/sandbox"
    limits: Limits = field(default_factory=Limits)
    mounts: Mapping[str, Path] = field(default_factory=dict)
    """Read-only, by their place inside."""
    covered: Mapping[str, Path] = field(default_factory=dict)
    """Files and folders within the mounts that appear empty, by their place inside."""
    variables: Mapping[str, str] = field(default_factory=dict)
    image: str | None = None
