"""Turns the dial towards the band: each batch of rollouts goes to the setting that looks nearest its centre."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from envrig.curriculum.curve import Belief, Tally, beliefs
from envrig.curriculum.ladder import Ladder, Reading
from envrig.curriculum.trials import Trials
from envrig.harness.spec import Harness, Rate

CLEAR = 0.95
"""The chance of being in the band at which no more rollouts are spent."""
_HOPE = 0.3  # under this chance that any setting is in the band, the ladder is left
_SIDE = 0.8  # the chance at which a setting counts as lying to one side of the band's centre
_FIRST = 5
_FOR_A_TRIM = 12
_WIDEST = 0.7  # an interval wider than about five rollouts give says nothing of where the rate is
_CONFIRM_FROM = 200
_ENOUGH_TO_ASK = 6  # rollouts at one setting, before asking whether they test a weakness
_OWN_FEET = 24  # rollouts on a ladder, beyond which other tasks' add nothing

Teaches: TypeAlias = Callable[[Harness], bool]


async def observe(trials: Trials) -> Reading:
    """Measure the bare task until it is clearly in the band, or no longer worth the benefit of the doubt."""
    band, bare = trials.plan.band, trials.bare
    await trials.roll(bare, _FIRST - len(trials.episodes(bare)))
    while True:
        tally = trials.tally(bare)
        (belief,) = beliefs([tally])
        chance, inside = belief.inside(band), band.holds(tally.wins / tally.rollouts)
        if inside and (chance >= CLEAR or not trials.left):
            return Reading(bare, trials.rate_of(bare), chance, True)
        # The more of the allowance is gone, the likelier the task must look for the baseline to get still more.
        doubt = 0.15 + min(trials.spent / trials.plan.max_rollouts, 0.5)
        if not trials.left or (not inside and chance < doubt):
            return Reading()
        await trials.roll(bare, trials.batch)


async def climb(ladder: Ladder, borrowed: Sequence[Tally] | None, teaches: Teaches) -> Reading:
    """`borrowed` is what other tasks suggest about each rung. It steers the search and is in no reported rate."""
    trials, band = ladder.trials, ladder.trials.plan.band
    start, allowance, asked = trials.spent, trials.left, False
    while ladder.open:
        tallies = [trials.tally(rung) for rung in ladder.rungs]
        curve = beliefs(tallies)
        # A setting at the band's edge would take every rollout to rule out, so patience wears thin as they go.
        hope = _HOPE + min((trials.spent - start) / max(allowance, 1), _HOPE) * (trials.left >= _FOR_A_TRIM)
        if not trials.left or (trials.spent > start and _hopeless(ladder, curve, hope)):
            return _read(ladder, curve)
        best = max(ladder.open, key=lambda i: curve[i].inside(band))
        chance = curve[best].inside(band)
        clear = chance >= CLEAR and tallies[best].wins > 0 and _central_enough(trials, curve[best])
        place = best if clear else _next(ladder, tallies, curve, borrowed)
        rung = ladder.rungs[place]
        if not await ladder.admits(place):
            continue
        if not asked and place in ladder.own and tallies[place].rollouts >= _ENOUGH_TO_ASK:
            if not teaches(rung):
                return replace(_read(ladder, curve), best=None, rate=None, chance=0.0, untested=True)
            asked = True
        if not clear:
            await trials.roll(rung, trials.batch)
        elif not (held_back := _held_back(trials)):
            return Reading(rung, _pooled(trials, rung, curve[place]), chance, True)
        elif band.holds((rate := trials.rate(await trials.roll(rung, held_back))).rate):
            return Reading(rung, rate, chance, True)
    return Reading()


def _next(ladder: Ladder, tallies: Sequence[Tally], curve: Sequence[Belief], borrowed: Sequence[Tally] | None) -> int:
    """The rung that looks nearest the band's centre. The one likeliest to be inside is mostly the one most played."""
    if borrowed and sum(tallies[i].rollouts for i in ladder.own) < _OWN_FEET:
        curve = beliefs([own + others for own, others in zip(tallies, borrowed, strict=True)])
    centre = ladder.trials.plan.band.centre
    return min(ladder.open, key=lambda i: abs(curve[i].below(centre) - 0.5))


def _central_enough(trials: Trials, belief: Belief) -> bool:
    """While rollouts are plenty, a setting near the band's edge is not settled for."""
    band = trials.plan.band
    plenty = _held_back(trials) and trials.spent < trials.plan.max_rollouts / 3
    return not plenty or abs(belief.mean - band.centre) <= (band.high - band.low) / 8


def _held_back(trials: Trials) -> int:
    """Where rollouts are plenty, the reported rate comes from a sample of its own."""
    count = trials.plan.max_rollouts // 4
    return count if trials.plan.max_rollouts >= _CONFIRM_FROM and trials.left >= count else 0


def _hopeless(ladder: Ladder, curve: Sequence[Belief], hope: float) -> bool:
    """Whether the dial has been seen to fall short of the band, or to jump over it."""
    band, easiest, hardest = ladder.trials.plan.band, ladder.open[0], ladder.open[-1]
    above, below = _sides(ladder, curve)
    if easiest in below and curve[easiest].below(band.low) > 1 - hope / 2:
        return True
    if hardest in above and curve[hardest].below(band.high) < hope / 2:
        return True
    return bool(above and below) and sum(curve[i].inside(band) for i in ladder.open) < hope


def _sides(ladder: Ladder, curve: Sequence[Belief]) -> tuple[list[int], list[int]]:
    """The rungs played that lie above the band's centre, and those below it."""
    centre = ladder.trials.plan.band.centre
    played = [i for i in ladder.open if ladder.trials.episodes(ladder.rungs[i])]
    return [i for i in played if curve[i].below(centre) <= 1 - _SIDE], [
        i for i in played if curve[i].below(centre) >= _SIDE
    ]


def _read(ladder: Ladder, curve: Sequence[Belief]) -> Reading:
    trials, band = ladder.trials, ladder.trials.plan.band
    above, below = _sides(ladder, curve)
    sides = Reading(above=ladder.rungs[above[-1]] if above else None, below=ladder.rungs[below[0]] if below else None)
    won = [i for i in ladder.open if trials.tally(ladder.rungs[i]).wins and band.holds(curve[i].mean)]
    fitting = [i for i in won if curve[i].interval()[1] - curve[i].interval()[0] <= _WIDEST]
    if not fitting:
        return sides
    place = max(fitting, key=lambda i: curve[i].inside(band))
    rung, belief = ladder.rungs[place], curve[place]
    return replace(sides, best=rung, rate=_pooled(trials, rung, belief), chance=belief.inside(band))


def _pooled(trials: Trials, harness: Harness, belief: Belief) -> Rate:
    low, high = belief.interval()
    estimate = {"rate": round(belief.mean, 4), "interval": (round(low, 4), round(high, 4)), "method": "posterior"}
    return trials.rate_of(harness).model_copy(update=estimate)
