"""The paper's rule, kept for comparison: five rollouts a round, and the first five that land in the band decide."""

from envrig.curriculum.ladder import Ladder, Reading
from envrig.curriculum.trials import Trials

ROLLOUTS = 5


async def observe(trials: Trials) -> Reading:
    await trials.roll(trials.bare, ROLLOUTS - len(trials.episodes(trials.bare)))
    rate = trials.rate_of(trials.bare)
    return Reading(trials.bare, rate, clear=True) if trials.plan.band.holds(rate.rate) else Reading()


async def climb(ladder: Ladder) -> Reading:
    """Bisect the dial, which stands for a designer that makes the right adjustment in every round."""
    trials, band = ladder.trials, ladder.trials.plan.band
    low, high = -1, len(ladder.rungs)
    above = below = None
    while trials.left >= ROLLOUTS and (
        untried := [i for i in ladder.open if low < i < high and not trials.episodes(ladder.rungs[i])]
    ):
        place = untried[len(untried) // 2]
        if not await ladder.admits(place):
            continue
        rung = ladder.rungs[place]
        rate = trials.rate(await trials.roll(rung, ROLLOUTS))
        if band.holds(rate.rate) and rate.rate > 0:
            return Reading(rung, rate, clear=True)
        if rate.rate > band.high:
            low, above = place, rung
        else:
            high, below = place, rung
    return Reading(above=above, below=below)
