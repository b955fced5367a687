"""The default rule for a frozen agent: each batch of rollouts goes to the setting that looks nearest the band."""

from collections.abc import Sequence
from dataclasses import replace

from envrig.core.band import Band
from envrig.curriculum.grid import Calibration, DialGrid
from envrig.curriculum.posterior import Posterior, Tally, posteriors
from envrig.curriculum.rollouts import Setting, TaskRollouts, rate_of
from envrig.curriculum.rules import Baseline, Guidance, aim_for
from envrig.curriculum.task import Task
from envrig.curriculum.trim import with_trim
from envrig.harness.spec import Rate

_CLEAR = 0.95  # the probability of being in the band at which no more rollouts are spent
_GIVE_UP = 0.3  # under this probability that any setting is in the band, the grid is abandoned
_SIDE = 0.8  # the probability at which a setting counts as lying to one side of the band's centre
_FIRST = 5
_FIRST_BATCH = 4
_FOR_A_TRIM = 12
_WIDEST = 0.7  # an interval wider than about five rollouts give says nothing of where the rate is
_CONFIRM_FROM = 200
_ENOUGH_TO_ASK = 6  # rollouts at one setting, before asking whether they test a weakness
_MIXED = Band(0.1, 0.9)  # outside this, a setting that misses the band gives too few wins or losses to learn from
_PRIOR_UNTIL = 24  # rollouts on a grid, beyond which other tasks' add nothing


class CurveRule:
    settles = True
    tests_effect = True
    points = 51
    least_rollouts = 3

    async def observe(self, task: Task) -> Baseline:
        """Measure the bare task until it is clearly in the band, or unlikely to be."""
        band, bare, rollouts = task.config.band, task.bare, task.rollouts
        await rollouts.roll(bare, _FIRST - len(rollouts.episodes(bare)))
        while True:
            tally = rollouts.tally(bare)
            (posterior,) = posteriors([tally])
            chance, inside = posterior.inside(band), band.holds(tally.wins / tally.rollouts)
            if inside and (chance >= _CLEAR or not rollouts.left):
                return Baseline(rollouts.rate(bare), None)
            # Raise the probability needed for further baseline rollouts from 0.15 to 0.65 as the allowance is spent.
            needed = 0.15 + min(rollouts.spent / rollouts.allowance, 0.5)
            if not rollouts.left or (not inside and chance < needed):
                return Baseline(rollouts.rate(bare), aim_for(task, tally.wins / tally.rollouts))
            await rollouts.roll(bare, rollouts.batch)

    async def calibrate(self, grid: DialGrid, guidance: Guidance) -> Calibration:
        return await with_trim(grid, guidance.brief, lambda grid: _search(grid, guidance))


async def _search(grid: DialGrid, guidance: Guidance) -> Calibration:
    calibration = await _turn_dial(grid, guidance)
    guidance.note(grid)
    return calibration


async def _turn_dial(grid: DialGrid, guidance: Guidance) -> Calibration:
    config, rollouts, prior = grid.task.config, grid.task.rollouts, guidance.prior(grid)
    band, start, allowance, asked = config.band, rollouts.spent, rollouts.left, False
    while grid.open:
        tallies = [rollouts.tally(setting) for setting in grid.settings]
        curve = posteriors(tallies)
        # A setting at the band's edge would take every rollout to rule out, so the threshold rises from 0.3 to 0.6.
        used = (rollouts.spent - start) / max(allowance, 1)
        threshold = _GIVE_UP + min(used, _GIVE_UP) * (rollouts.left >= _FOR_A_TRIM)
        if not rollouts.left or (rollouts.spent > start and _misses_band(grid, curve, threshold)):
            return _result(grid, curve)
        best = max(grid.open, key=lambda i: curve[i].inside(band))
        chance = curve[best].inside(band)
        clear = chance >= _CLEAR and tallies[best].wins > 0 and _central_enough(grid.task, curve[best])
        index = best if clear else _next(grid, tallies, curve, prior)
        setting = grid.settings[index]
        if not await grid.admits(index):
            continue
        if not asked and index in grid.own and tallies[index].rollouts >= _ENOUGH_TO_ASK:
            if miss := guidance.off_target(grid, setting):
                return Calibration(grid, miss=miss)
            asked = True
        if not clear:
            # A new draft starts with small batches, since it may do nothing or break the agent.
            await rollouts.roll(setting, min(rollouts.batch, max(rollouts.spent - start, _FIRST_BATCH)))
        elif not (held_back := _held_back(rollouts)):
            return Calibration(grid, setting, _pooled(rollouts, setting, curve[index]), chance, True)
        elif band.holds((rate := rate_of(await rollouts.roll(setting, held_back), config.metric)).rate):
            return Calibration(grid, setting, rate, chance, True)
    return Calibration(grid)


def _next(grid: DialGrid, tallies: Sequence[Tally], curve: Sequence[Posterior], prior: Sequence[Tally] | None) -> int:
    """The setting that looks nearest the band's centre. The one likeliest to be inside is mostly the most played."""
    if prior and sum(tallies[i].rollouts for i in grid.own) < _PRIOR_UNTIL:
        curve = posteriors([own + others for own, others in zip(tallies, prior, strict=True)])
    centre = grid.task.config.band.centre
    return min(grid.open, key=lambda i: abs(curve[i].below(centre) - 0.5))


def _central_enough(task: Task, posterior: Posterior) -> bool:
    """While most of a large allowance is left, do not settle for a setting near the band's edge."""
    band, rollouts = task.config.band, task.rollouts
    plenty = _held_back(rollouts) and rollouts.spent < rollouts.allowance / 3
    return not plenty or abs(posterior.mean - band.centre) <= (band.high - band.low) / 8


def _held_back(rollouts: TaskRollouts) -> int:
    """With a large allowance, the reported rate comes from a separate sample of this size."""
    count = rollouts.allowance // 4
    return count if rollouts.allowance >= _CONFIRM_FROM and rollouts.left >= count else 0


def _misses_band(grid: DialGrid, curve: Sequence[Posterior], threshold: float) -> bool:
    """Whether the dial has been seen to fall short of the band, or to jump over it."""
    band, easiest, hardest = grid.task.config.band, grid.open[0], grid.open[-1]
    above, below = _sides(grid, curve)
    if easiest in below and curve[easiest].below(band.low) > 1 - threshold / 2:
        return True
    if hardest in above and curve[hardest].below(band.high) < threshold / 2:
        return True
    return bool(above and below) and sum(curve[i].inside(band) for i in grid.open) < threshold


def _sides(grid: DialGrid, curve: Sequence[Posterior]) -> tuple[list[int], list[int]]:
    """The settings played that lie above the band's centre, and those below it."""
    centre = grid.task.config.band.centre
    below = {i: curve[i].below(centre) for i in grid.open if grid.task.rollouts.episodes(grid.settings[i])}
    return [i for i, p in below.items() if p <= 1 - _SIDE], [i for i, p in below.items() if p >= _SIDE]


def _result(grid: DialGrid, curve: Sequence[Posterior]) -> Calibration:
    rollouts, band, settings = grid.task.rollouts, grid.task.config.band, grid.settings
    above, below = _sides(grid, curve)
    sides = Calibration(grid, above=settings[above[-1]] if above else None, below=settings[below[0]] if below else None)
    tallies = {i: rollouts.tally(settings[i]) for i in grid.open if i in grid.own}
    mixed = [i for i, tally in tallies.items() if 0 < tally.wins < tally.rollouts and _MIXED.holds(curve[i].mean)]
    if mixed := [i for i in mixed if _is_narrow(curve[i])]:
        index = min(mixed, key=lambda i: abs(curve[i].mean - band.centre))
        sides = replace(sides, nearest=settings[index], nearest_rate=_pooled(rollouts, settings[index], curve[index]))
    won = [i for i in grid.open if rollouts.tally(settings[i]).wins and band.holds(curve[i].mean)]
    fitting = [i for i in won if _is_narrow(curve[i])]
    if not fitting:
        return sides
    index = max(fitting, key=lambda i: curve[i].inside(band))
    setting, posterior = settings[index], curve[index]
    return replace(sides, best=setting, rate=_pooled(rollouts, setting, posterior), chance=posterior.inside(band))


def _is_narrow(posterior: Posterior) -> bool:
    low, high = posterior.interval()
    return high - low <= _WIDEST


def _pooled(rollouts: TaskRollouts, setting: Setting, posterior: Posterior) -> Rate:
    low, high = posterior.interval()
    estimate = {"rate": round(posterior.mean, 4), "interval": (round(low, 4), round(high, 4)), "method": "posterior"}
    return rollouts.rate(setting).model_copy(update=estimate)
