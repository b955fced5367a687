"""The second objective: a harness under which an agent that wins wastefully wins in fewer steps."""

import math
from collections.abc import Iterable
from statistics import fmean, variance

from envrig.core.episode import Episode
from envrig.rigger.ladder import Ladder, Reading
from envrig.rigger.trials import Trials

_WASTEFUL = 1.25  # mean steps of a win, over the shortest win known
_SAVING = 0.9
_ONE_SIDED_95 = 1.645


def baseline_rollouts(trials: Trials) -> int:
    return max(min(trials.plan.max_rollouts // 3, 60), 1)


def is_wasteful(trials: Trials, shortest: int) -> bool:
    episodes = list(trials.episodes(trials.bare).values())
    lengths = win_lengths(episodes)
    wins_enough = len(lengths) >= 2 and trials.rate(episodes).rate >= trials.plan.band.low
    return wins_enough and fmean(lengths) >= _WASTEFUL * shortest


def win_lengths(episodes: Iterable[Episode]) -> list[int]:
    """What a Stage played counts too, or a head start would pass for thrift."""
    return [len(episode.staged) + len(episode.steps) for episode in episodes if episode.won]


async def shorten(ladder: Ladder) -> Reading:
    """Take the easiest certified setting, and accept it if fresh wins are clearly shorter and no rarer."""
    trials = ladder.trials
    while candidates := [i for i in ladder.open if ladder.rungs[i] is not trials.bare]:
        if await ladder.admits(candidates[0]):
            break
    else:
        return Reading()
    rung = ladder.rungs[candidates[0]]
    baseline = list(trials.episodes(trials.bare).values())
    fresh = await trials.roll(rung, baseline_rollouts(trials))
    before, after = win_lengths(baseline), win_lengths(fresh)
    if len(after) < 2:
        return Reading()
    rate = trials.rate(fresh)
    error = math.sqrt(variance(before) / len(before) + variance(after) / len(after))
    shorter = fmean(after) <= min(_SAVING * fmean(before), fmean(before) - _ONE_SIDED_95 * error)
    # Wins also get shorter when the long ones turn into losses, and that is no saving.
    as_often = rate.rate >= max(trials.plan.band.low, trials.rate(baseline).interval[0])
    return Reading(rung, rate, clear=True) if shorter and as_often else Reading()
