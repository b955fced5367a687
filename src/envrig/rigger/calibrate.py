"""Turns the dial towards the band: each batch of rollouts goes to the setting most likely to be inside."""

from collections.abc import Sequence

from envrig.harness.spec import Harness, Rate
from envrig.rigger.curve import Belief, Tally, beliefs
from envrig.rigger.ladder import Ladder, Reading
from envrig.rigger.trials import Trials

CLEAR = 0.95
"""The chance of being in the band at which no more rollouts are spent."""
_HOPE = 0.4  # under this chance that any setting is in the band, the ladder is left
_SIDE = 0.8  # the chance at which a setting counts as lying to one side of the band's centre
_FIRST = 5
_CONFIRM_FROM = 200


async def observe(trials: Trials) -> Reading:
    """Measure the bare task until it is clearly in the band, or no longer worth the benefit of the doubt."""
    band, bare = trials.plan.band, trials.bare
    await trials.roll(bare, _FIRST - len(trials.episodes(bare)))
    while True:
        tally = trials.tally(bare)
        (belief,) = beliefs([tally])
        chance, inside = belief.inside(band), band.holds(tally.wins / tally.rollouts)
        if inside and (chance >= CLEAR or not trials.left):
            return Reading(bare, _pooled(trials, bare, belief), chance, True)
        # The more of the allowance is gone, the likelier the task must look for the baseline to get still more.
        doubt = 0.15 + min(trials.spent / trials.plan.max_rollouts, 0.5)
        if not trials.left or (not inside and chance < doubt):
            return Reading()
        await trials.roll(bare, trials.batch)


async def climb(ladder: Ladder, borrowed: Sequence[Tally] | None = None) -> Reading:
    """`borrowed` is what other tasks suggest about each rung. It steers the search and is in no reported rate."""
    trials, band = ladder.trials, ladder.trials.plan.band
    start = trials.spent
    while ladder.open:
        tallies = [trials.tally(rung) for rung in ladder.rungs]
        curve = beliefs(tallies)
        steer = beliefs([a + b for a, b in zip(tallies, borrowed, strict=True)]) if borrowed else curve
        place = max(ladder.open, key=lambda i: steer[i].inside(band))
        rung, chance = ladder.rungs[place], curve[place].inside(band)
        if not trials.left or (trials.spent > start and _hope(ladder, curve) < _HOPE):
            return _read(ladder, curve)
        if not await ladder.admits(place):
            continue
        if chance < CLEAR or not tallies[place].wins:
            await trials.roll(rung, trials.batch)
        elif not (held_back := _held_back(trials)):
            return Reading(rung, _pooled(trials, rung, curve[place]), chance, True)
        elif band.holds((rate := trials.rate(await trials.roll(rung, held_back))).rate):
            return Reading(rung, rate, chance, True)
    return Reading()


def _held_back(trials: Trials) -> int:
    """Where rollouts are plenty, the reported rate comes from a sample of its own."""
    count = trials.plan.max_rollouts // 4
    return count if trials.plan.max_rollouts >= _CONFIRM_FROM and trials.left >= count else 0


def _hope(ladder: Ladder, curve: Sequence[Belief]) -> float:
    """An upper bound on the chance that some open rung is in the band."""
    band = ladder.trials.plan.band
    reaches = curve[ladder.open[-1]].below(band.high) - curve[ladder.open[0]].below(band.low)
    return min(reaches, sum(curve[i].inside(band) for i in ladder.open))


def _read(ladder: Ladder, curve: Sequence[Belief]) -> Reading:
    trials, band = ladder.trials, ladder.trials.plan.band
    played = [i for i in ladder.open if trials.tally(ladder.rungs[i]).rollouts]
    above = [ladder.rungs[i] for i in played if 1 - curve[i].below(band.centre) >= _SIDE]
    below = [ladder.rungs[i] for i in played if curve[i].below(band.centre) >= _SIDE]
    sides = {"above": above[-1] if above else None, "below": below[0] if below else None}
    fitting = [i for i in played if trials.tally(ladder.rungs[i]).wins and band.holds(curve[i].mean)]
    if not fitting:
        return Reading(None, None, 0.0, False, **sides)
    place = max(fitting, key=lambda i: curve[i].inside(band))
    rung, belief = ladder.rungs[place], curve[place]
    return Reading(rung, _pooled(trials, rung, belief), belief.inside(band), False, **sides)


def _pooled(trials: Trials, harness: Harness, belief: Belief) -> Rate:
    low, high = belief.interval()
    estimate = {"rate": round(belief.mean, 4), "interval": (round(low, 4), round(high, 4)), "method": "posterior"}
    return trials.rate(list(trials.episodes(harness).values())).model_copy(update=estimate)
