"""Reads the logs that users already have into episodes."""

from envrig.interop.logs.log import Log, read_logs

__all__ = ["Log", "read_logs"]
