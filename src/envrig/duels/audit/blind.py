"""Can the file be won, or broken, by someone who does not understand it?"""

from collections.abc import Iterator
from itertools import cycle, islice
from random import Random
from typing import Any

from envrig.core.schema import misfit
from envrig.core.types import Action
from envrig.duels.audit.findings import Finding, with_replay
from envrig.duels.audit.random_player import RandomPlayer
from envrig.duels.audit.runner import ProbeRunner, Run
from envrig.envs.authored.values import VALUE, rewritten

TRIVIAL_RATE = 0.5
_WARNED_RATE = 0.25
_FEWEST_PLAYS = 12
_MOST_PLAYS = 48
_SHORT_PLAY = 6
_PLAY_WORK = 1500
_IDLE_WORK = 1000
_PROBE_WORK = 1200
_LOOP_WORK = 600
_PROBED_SEEDS = 2
_UNKNOWN = "zq-404"


def idle(runner: ProbeRunner) -> Iterator[Finding]:
    seeds = [run.seed for run in runner.solved]
    runs = [runner.replay(seed, ()) for seed in runner.within(_IDLE_WORK, seeds)]
    if won := [run.seed for run in runs if not run.failed]:
        message = (
            f"Submitting at once passes every test on {len(won)} of {len(runs)} seeds tried, such as {won[0]}. "
            "On every seed, setup must leave work to do and a test must check that it was done."
        )
        yield Finding("trivial", message, won[0])


def random_play(runner: ProbeRunner) -> Iterator[Finding]:
    """One player uses every step, and the other submits after a few."""
    runs = max((_plays(runner, short) for short in (False, True)), key=_rate)
    runner.random_rate = _rate(runs)
    if runner.random_rate >= _WARNED_RATE:
        wins = [run for run in runs if not run.failed]
        best = min(wins, key=lambda run: len(run.calls))
        message = (
            f"Random calls with values that the tools showed pass every test in {len(wins)} of {len(runs)} plays. "
            "Test the whole goal, and let wrong calls fail it."
        )
        yield with_replay(
            "trivial" if runner.random_rate > TRIVIAL_RATE else "weak_tests", message, best.seed, best.calls
        )


def odd_calls(runner: ProbeRunner) -> Iterator[Finding]:
    """Raises Crashed at the first call that a careless solver could make and that makes a tool raise."""
    program = runner.program
    for run in runner.solved[:_PROBED_SEEDS]:
        player = RandomPlayer(program, Random(run.seed))
        starts = range(min(len(run.calls) + 1, program.max_steps))
        for call in run.calls:
            player.see(call)
        samples = [player.call_of(tool) for tool in program.tools[:-1]] + [player.action() for _ in range(8)]
        anywhere = [odd for action in samples for odd in (action, *_odd(action))]
        batches = [(place, anywhere) for place in dict.fromkeys([0, starts[-1]])]
        batches += [
            (n, [*_odd(action), action, action, *samples]) for n, action in enumerate(run.actions) if n in starts
        ]
        for place, actions in runner.within(_PROBE_WORK // _PROBED_SEEDS, batches):
            fitting = iter([action for action in dict.fromkeys(actions[:200]) if not misfit(action, program.tools)])
            while batch := list(islice(fitting, program.max_steps - place)):
                runner.replay(run.seed, [*run.actions[:place], *batch, *batch[-1:]][: program.max_steps])
    yield from ()


def repeated_calls(runner: ProbeRunner) -> Iterator[Finding]:
    """Raises Crashed if a solver who is stuck in a loop uses something up."""
    for run in runner.solved[:1]:
        last_of_each = {action.tool: place for place, action in enumerate(run.actions)}
        for place in runner.within(_LOOP_WORK, last_of_each.values()):
            for before in dict.fromkeys([place, 0]):
                runner.replay(
                    run.seed, run.actions[:before] + [run.actions[place]] * (runner.program.max_steps - before)
                )
    yield from ()


def _plays(runner: ProbeRunner, short: bool) -> list[Run]:
    runs: list[Run] = []
    seeds = islice(cycle([run.seed for run in runner.solved] or [0]), _MOST_PLAYS)
    for number, seed in runner.within(_PLAY_WORK, enumerate(seeds), _FEWEST_PLAYS // 2):
        rng = Random(2 * number + short)
        player, steps = RandomPlayer(runner.program, rng), runner.program.max_steps
        with runner.playing(seed) as play:
            for _ in range(rng.randint(1, min(steps, _SHORT_PLAY)) if short else steps):
                player.see(play.call(player.action()))
            runs.append(Run(seed, tuple(play.calls), play.world.judge()))
        runner.random_runs.append(runs[-1])
        if len(runs) >= _FEWEST_PLAYS and not 0.1 < _rate(runs) < 0.9:
            break
    return runs


def _rate(runs: list[Run]) -> float:
    return sum(not run.failed for run in runs) / len(runs)


def _odd(action: Action) -> Iterator[Action]:
    """The call with one argument empty, unknown, negative or cut short."""
    for name, value in action.args.items():
        for other in _odd_values(value):
            yield Action(action.tool, action.args | {name: other})
    yield rewritten(action, lambda text: VALUE.sub(_UNKNOWN, text))


def _odd_values(value: Any) -> list[Any]:
    if isinstance(value, str):
        words = value.split()[:6]
        cut = [" ".join(words[:n]) for n in range(1, len(words))]
        swapped = [" ".join([*words[:n], _UNKNOWN, *words[n + 1 :]]) for n in range(len(words))]
        return ["", _UNKNOWN, *cut, *swapped, f"{value} '"]
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [0, -1, 987]
    return [type(value)()] if isinstance(value, list | dict) else []
