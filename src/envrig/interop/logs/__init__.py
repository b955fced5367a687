"""Reads the logs that users already have into episodes."""
