"""Plays episodes and keeps their results: the environment pool, workers, the run store and its budget."""
