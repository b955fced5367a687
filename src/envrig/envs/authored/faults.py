"""Errors of an authored file, worded for its author. They must not be shown to a solver."""

from typing import Literal

from envrig.core.errors import EpisodeError
from envrig.sandbox.interpreter import CodeError
from envrig.sandbox.source import quoted

_SOURCE_RUN = 1
"""The prelude is an interpreter's run 0."""


class ProgramError(EpisodeError):
    """An authored file is at fault. Where its code raised, `raised` is the error and `number` the line."""

    def __init__(
        self, message: str, kind: Literal["invalid", "crash", "secret"] = "crash", raised: str = "", number: int = 0
    ) -> None:
        super().__init__(message)
        self.kind, self.raised, self.number = kind, raised, number


def program_error(who: str, error: CodeError, source: str, kind: Literal["invalid", "crash"] = "crash") -> ProgramError:
    number = next((line for run, line in reversed(error.frames) if run == _SOURCE_RUN), 0)
    # The measured time differs from run to run, and the message should not.
    raised = "TimeoutError: time limit exceeded" if str(error).startswith("TimeoutError: feed") else str(error)
    place = f" ({quoted(source, number)})" if number else ""
    return ProgramError(f"{who} raised {raised.rstrip('.')}{place}.", kind, raised, number)
