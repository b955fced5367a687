"""Do the author's near misses fail, as they must?"""

from collections.abc import Iterator

from envrig.duels.audit.findings import Finding, with_replay
from envrig.duels.audit.runner import ProbeRunner, Run

_SEEDS = 12
_WORK = 500


def near_misses(runner: ProbeRunner) -> Iterator[Finding]:
    """Winning on most seeds is a fault. Winning on a few only warns, since a mistake may be harmless there."""
    for name in runner.program.near_misses:
        tried: list[tuple[Run, Run]] = []
        for solved in runner.within(_WORK, runner.wins[:_SEEDS], fewest=4):
            run, attempt = runner.solve(solved.seed, function=name)
            if attempt.error and not any(not earlier.failed for earlier, _ in tried):
                message = f"{attempt.error} So it shows nothing about the tests."
                yield with_replay("weak_tests", message, run.seed, run.calls)
                break
            tried.append((run, solved))
        else:
            if won := [(run, solved) for run, solved in tried if not run.failed]:
                yield _finding(runner, name, *won[0], len(won), len(tried))


def _finding(runner: ProbeRunner, name: str, run: Run, solved: Run, wins: int, seeds: int) -> Finding:
    message = f"{name} passes every test on {wins} of {seeds} seeds tried."
    if 2 * wins <= seeds:
        return with_replay("weak_tests", f"{message} Let setup make its mistake matter on each.", run.seed, run.calls)
    if runner.states(run.seed, run.actions)[-1] == runner.states(run.seed, solved.actions)[-1]:
        message += " It ends in the same state as solve, so let setup make its mistake matter."
        return with_replay("shortcut", message, run.seed, run.calls)
    return with_replay("lax_tests", f"{message} Add a test that its mistake fails.", run.seed, run.calls)
