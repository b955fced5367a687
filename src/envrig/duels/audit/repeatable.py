"""Does a seed give the same episode under another clock and other draws of `random`?"""

from collections.abc import Iterator
from itertools import zip_longest

from envrig.duels.audit.findings import Finding, with_replay
from envrig.duels.audit.runner import ProbeRunner
from envrig.envs.authored.world import clipped

_WORK = 1000
_REPAIR = "Take all chance from setup's rng: not from the random module, the clock, or SQL's random() and 'now'."


def repeatable(runner: ProbeRunner) -> Iterator[Finding]:
    runs = [run for pair in zip_longest(runner.solved, runner.random_runs[:12]) for run in pair if run]
    for noise, run in runner.within(_WORK, enumerate(runs, 1)):
        with runner.playing(run.seed, noise=noise) as play:
            for number, call in enumerate(run.calls, 1):
                if (again := play.call(call.action).text) != call.text:
                    # The difference may lie far into a long reply.
                    start = max(0, next(n for n, (a, b) in enumerate(zip_longest(again, call.text)) if a != b) - 30)
                    one, other = (clipped(text[start:], 80) for text in (call.text, again))
                    message = f"Call {number} answers {one!r} in one play of a seed and {other!r} in another."
                    yield with_replay("nondeterministic", f"{message} {_REPAIR}", run.seed, run.calls[:number])
                    return
            if differ := sorted(play.world.judge().keys() ^ run.failed.keys()):
                message = f"After the same calls, {differ[0]} passes in one play of a seed and fails in another."
                yield with_replay("nondeterministic", f"{message} {_REPAIR}", run.seed, run.calls)
                return
