"""Decides whether a player that understands nothing wins: nearly always, or more often than on the bare task."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import comb
from random import Random

from envrig.agents.blind import random_action
from envrig.certify.copying import CommandReader
from envrig.certify.faults import Fault, quoted
from envrig.certify.runner import Probe, ProbeRunner, give_up_leg
from envrig.certify.schedule import Report
from envrig.certify.winning_move import winning_move_faults
from envrig.core.playthrough import Playthrough
from envrig.core.types import Action
from envrig.harness.spec import Harness

NEARLY_ALWAYS = 0.9
_FEWEST_TELLING_WINS = 3
"""Where the cap stops a player that has won every episode, this many wins are a refusal."""
_SIGNIFICANCE = 0.025
_IDLE_STEPS = 3
"""How many random steps a copying player takes while the text holds no command."""


@dataclass(frozen=True, slots=True)
class BlindPlayer:
    name: str
    play: Callable[[int, Random, Playthrough], None]
    """Plays an episode of at most the given number of steps."""
    is_random: bool = False

    def probe(self, runner: ProbeRunner, seed: int) -> Probe:
        return runner.run(partial(self.play, runner.effort.blind_steps, Random(seed)), seed)


def blind_players(runner: ProbeRunner, idle: Probe, known: Sequence[Action]) -> list[BlindPlayer]:
    """`known` are the actions that the copying players recognise in a text."""
    reader = CommandReader(known)
    players = [BlindPlayer("random play", _random, is_random=True)]
    if idle.episode.first.choices:
        players.append(BlindPlayer("always taking the first choice", _first_choice))
    players.append(BlindPlayer("copying commands out of the text", partial(_copy, reader, slice(None))))
    if not runner.live:
        players.append(BlindPlayer("copying the last command in the text", partial(_copy, reader, slice(-1, None))))
    return players


def is_called_harder(harness: Harness) -> bool:
    """Whether the file's `measured` shows a clear fall in the rate. A harness that only shortens wins has none."""
    if harness.measured is None:
        return False
    before, after = harness.measured.before, harness.measured.after
    return after.rate < before.interval[0] or after.rate <= before.rate - 0.25


def check_blind_play(player: BlindPlayer, harder: bool, runner: ProbeRunner, report: Report) -> None:
    """Measure one player. With `harder`, one that wins at all is also compared with itself on the bare task."""
    probes: list[Probe] = []
    try:
        while not _has_played_enough(player, harder, runner, probes):
            probes.append(player.probe(runner, len(probes)))
    finally:
        runner.explored += probes
        report.blind_rate = _wins(probes) / max(len(probes), 1)
        if report.blind_rate >= NEARLY_ALWAYS and len(probes) >= _FEWEST_TELLING_WINS:
            report.faults.append(_trivial(player, runner, probes))
    report.faults[:0] = winning_move_faults(runner)
    if harder and _wins(probes) and not report.faults and runner.harness.components:
        report.testing = "easier"
        _compare_with_bare_task(player, runner, probes, report)


def _wins(probes: Sequence[Probe]) -> int:
    return sum(probe.episode.won for probe in probes)


def _has_played_enough(player: BlindPlayer, harder: bool, runner: ProbeRunner, probes: Sequence[Probe]) -> bool:
    effort, wins = runner.effort, _wins(probes)
    losses = len(probes) - wins
    if len(probes) >= effort.blind_episodes or (runner.live and losses):
        return True
    if wins:  # under a cap, it stops once it cannot reach the rate that would be a fault
        return runner.capped and losses > round((1 - NEARLY_ALWAYS) * effort.blind_episodes)
    if harder and player.is_random and probes and probes[0].episode.first.choices:
        return losses >= 3 * effort.blind_losses  # a rate far below NEARLY_ALWAYS matters here
    return losses >= (effort.blind_losses if player.is_random or runner.draws else 1)


def _compare_with_bare_task(player: BlindPlayer, runner: ProbeRunner, probes: list[Probe], report: Report) -> None:
    """Play episodes in pairs, until the harness is ahead beyond chance or there is no sign that it will be."""
    bare_runner = runner.variant(runner.harness.model_copy(update={"components": ()}))
    bare: list[Probe] = []
    usual = runner.effort.blind_episodes
    while len(bare) < 2 * usual:
        if len(probes) == len(bare):
            probes.append(player.probe(runner, len(probes)))
        bare.append(player.probe(bare_runner, len(bare)))
        if len(bare) < len(probes):
            continue
        chance = _fisher_p(_wins(probes), _wins(bare), len(bare))
        if chance < _SIGNIFICANCE:
            report.faults.append(_easier(player, _wins(probes), _wins(bare), len(bare)))
            return
        if chance > 0.25 and len(bare) >= usual:
            return


def _fisher_p(wins: int, other_wins: int, episodes: int) -> float:
    """One-sided Fisher exact test: the chance of this lead or more, if two samples of equal size had one rate."""
    total = wins + other_wins
    ways = sum(comb(episodes, k) * comb(episodes, total - k) for k in range(wins, min(total, episodes) + 1))
    return ways / comb(2 * episodes, total)


def _trivial(player: BlindPlayer, runner: ProbeRunner, probes: Sequence[Probe]) -> Fault:
    win = next(probe.episode for probe in probes if probe.episode.won)
    example = "" if runner.secret else f", for example with {quoted(win.actions)}"
    return Fault(
        "trivial",
        f"Blind play wins: {player.name} won {_wins(probes)} of {len(probes)} episodes{example}. Leave the agent "
        "something to decide: shorten the Stage, keep wrong choices on offer, and hint without giving commands.",
    )


def _easier(player: BlindPlayer, wins: int, bare_wins: int, episodes: int) -> Fault:
    return Fault(
        "easier",
        f"The harness is meant to be harder, but it helps blind play: {player.name} won {wins} of {episodes} episodes "
        f"with it and {bare_wins} of {episodes} on the bare task. Remove what helps, such as thinned choices, a hint "
        "or a Stage that does part of the task.",
    )


def _random(steps: int, rng: Random, play: Playthrough) -> None:
    text = f"{play.goal} {play.observation.text}"
    while not play.stop and len(play.steps) < steps:
        seen = play.step(random_action(play.env.tools, play.observation, text, rng))
        if not seen.choices:
            text += f" {seen.text}"


def _first_choice(steps: int, _: Random, play: Playthrough) -> None:
    while not play.stop and len(play.steps) < steps:
        if play.observation.choices:
            play.step(play.observation.choices[0])
        elif not give_up_leg(play):
            return


def _copy(reader: CommandReader, kept: slice, steps: int, rng: Random, play: Playthrough) -> None:
    queue: deque[Action] = deque()
    idle_steps = 0
    while not play.stop and len(play.steps) < steps:
        seen = play.observation
        if not queue or seen.goal:
            queue = deque(reader.commands(f"{seen.goal or ''}\n{seen.text}", seen)[kept])
        if queue:
            play.step(queue[0])
            # Retrying a flaky tool takes no understanding either.
            if not play.steps[-1].blocked or (idle_steps := idle_steps + 1) > _IDLE_STEPS * 3:
                queue.popleft()
            idle_steps += play.steps[-1].refused
        elif (idle_steps := idle_steps + 1) <= _IDLE_STEPS:
            play.step(random_action(play.env.tools, seen, seen.text, rng))
        elif give_up_leg(play):
            idle_steps = 0
        else:
            return
