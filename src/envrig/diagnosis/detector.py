"""The `Detector` protocol, through which users add weaknesses of their own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from envrig.diagnosis.traces import Trace, TraceStep


@dataclass(slots=True)
class Detection:
    """The steps at which one trace shows a weakness."""

    steps: Sequence[TraceStep]
    note: str = ""
    """Completes "the agent ..." for this case. Episodes with the same note are counted together."""


@runtime_checkable
class Detector(Protocol):
    """Finds one weakness in episodes, and counts how often an episode exposes the agent to it.

    It must not look at who won. The diagnosis tests whether what it finds goes with losing.
    """

    name: str
    meaning: str
    """Completes "The agent ..."."""

    def detect(self, trace: Trace) -> Iterable[Detection]:
        """Where the trace shows the weakness."""

    def exposure(self, trace: Trace) -> int:
        """How many chances the trace gave the agent to show the weakness, whether it then did or not."""
