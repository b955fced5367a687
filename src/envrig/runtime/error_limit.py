"""The one rule for giving up after too many errors."""

from envrig.core.errors import RunStopped

ERRORS_IN_A_ROW = 24


class ErrorLimit:
    """Counts consecutive episodes that ended in an error. A harness's own failure is no outage and resets the count."""

    def __init__(self, limit: int = ERRORS_IN_A_ROW) -> None:
        self._limit = limit
        self._in_a_row = 0

    def record(self, error: str | None, harness_broke: bool = False) -> RunStopped | None:
        """Count one episode. At the limit, return the error with which to stop."""
        self._in_a_row = self._in_a_row + 1 if error and not harness_broke else 0
        if self._in_a_row < self._limit:
            return None
        return RunStopped(f"{self._limit} episodes in a row broke. The last one: {error}")
