"""The second objective: a harness under which an agent that wins wastefully wins in fewer steps."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean, variance

from envrig.core.episode import Episode
from envrig.curriculum.ladder import Ladder, Reading
from envrig.curriculum.trials import Trials

_WASTEFUL = 1.25  # mean steps of a win, over the shortest win known
_SAVING, _PILOT_SAVING = 0.9, 0.75
_STRENGTHS = (0.5, 0.75, 0.9, 1.0)  # how far towards the dial's easy end
_ONE_SIDED_95 = 1.645


async def observe(trials: Trials) -> Reading:
    await trials.roll(trials.bare, _sample(trials) - len(trials.episodes(trials.bare)))
    return Reading()


def is_wasteful(trials: Trials, shortest: int) -> bool:
    episodes = list(trials.episodes(trials.bare).values())
    lengths = win_lengths(episodes)
    wins_enough = len(lengths) >= 2 and trials.rate(episodes).rate >= trials.plan.band.low
    return wins_enough and fmean(lengths) >= _WASTEFUL * shortest


def win_lengths(episodes: Iterable[Episode]) -> list[int]:
    """What a Stage played counts too, or a head start would pass for thrift."""
    return [len(episode.staged) + len(episode.steps) for episode in episodes if episode.won]


async def shorten(ladder: Ladder) -> Reading:
    """Find the gentlest setting that looks shorter in a pilot, and judge it on rollouts of its own."""
    trials, sample = ladder.trials, _sample(ladder.trials)
    baseline = list(trials.episodes(trials.bare).values())
    own = ladder.own[::-1]
    for place in dict.fromkeys(own[round(share * (len(own) - 1))] for share in _STRENGTHS if own):
        if place not in ladder.open or not await ladder.admits(place):
            continue
        rung = ladder.rungs[place]
        pilot = win_lengths(await trials.roll(rung, max(sample // 5, 2)))
        if pilot and fmean(pilot) <= _PILOT_SAVING * fmean(win_lengths(baseline)):
            fresh = await trials.roll(rung, sample)
            if _saves(trials, baseline, fresh):
                return Reading(rung, trials.rate(fresh), clear=True)
    return Reading()


def _saves(trials: Trials, baseline: Sequence[Episode], fresh: Sequence[Episode]) -> bool:
    before, after = win_lengths(baseline), win_lengths(fresh)
    if len(after) < 2:
        return False
    error = math.sqrt(variance(before) / len(before) + variance(after) / len(after))
    shorter = fmean(after) <= min(_SAVING * fmean(before), fmean(before) - _ONE_SIDED_95 * error)
    # Wins also get shorter when the long ones turn into losses, and that is no saving.
    return shorter and trials.rate(fresh).rate >= max(trials.plan.band.low, trials.rate(baseline).interval[0])


def _sample(trials: Trials) -> int:
    return max(min(trials.plan.max_rollouts // 3, 60), 1)
