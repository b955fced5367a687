"""Drops steps from a win for as long as it still wins."""

from envrig.certify.bench import Bench, Probe


def shorten(bench: Bench, win: Probe) -> Probe:
    limit = bench.spent + bench.effort.shorten_steps

    def wins_without(dropped: set[int]) -> bool:
        nonlocal win
        if bench.spent >= limit:
            return False
        probe = bench.replay([action for n, action in enumerate(win.episode.actions) if n not in dropped], win.seed)
        if probe.episode.won:
            win = probe
        return probe.episode.won

    steps = [step for step in win.episode.steps if step.slip is None]
    if idle := {n for n, step in enumerate(steps) if step.refused}:
        wins_without(idle)
    size = max(len(win.episode.actions) // 2, 1)
    while size and bench.spent < limit:
        before = end = len(win.episode.actions)
        while end >= size:
            end -= size if wins_without(set(range(end - size, end))) or size > 2 else 1
        if size > 1 or len(win.episode.actions) == before:
            size = 2 if size == 3 else size // 2
    return win
