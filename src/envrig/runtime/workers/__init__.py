"""Plays episodes in other processes, on this machine (`--workers`) or on a Ray cluster (`--ray`)."""
