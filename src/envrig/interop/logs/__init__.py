"""Reads the logs that users already have into episodes."""

from envrig.interop.logs.files import Log, read_logs

__all__ = ["Log", "read_logs"]
