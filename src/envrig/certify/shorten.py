"""Drops steps from a win for as long as it still wins."""

from envrig.certify.resets import OutOfResets
from envrig.certify.runner import Probe, ProbeRunner


def shorten(runner: ProbeRunner, win: Probe) -> Probe:
    """Drop the refused steps, and then ever smaller runs of steps, working back from the end."""
    limit = runner.steps + runner.effort.shorten_steps

    def wins_without(dropped: set[int]) -> bool:
        nonlocal win
        if runner.steps >= limit:
            return False
        kept = [action for n, action in enumerate(win.episode.actions) if n not in dropped]
        try:
            probe = runner.replay(kept, win.seed)
        except OutOfResets:  # a later attempt may still be in the cache
            return False
        if probe.episode.won:
            win = probe
        return probe.episode.won

    steps = [step for step in win.episode.steps if step.slip is None]
    if refused := {n for n, step in enumerate(steps) if step.refused}:
        wins_without(refused)
    size = max(len(win.episode.actions) // 2, 1)
    while size and runner.steps < limit:
        before = end = len(win.episode.actions)
        while end >= size:
            end -= size if wins_without(set(range(end - size, end))) or size > 2 else 1
        if size > 1 or len(win.episode.actions) == before:
            size = 2 if size == 3 else size // 2
    return win
