"""The EnvHarness paper's rule, for comparison: five rollouts a round, and the first five in the band decide."""

from envrig.curriculum.grid import Calibration, DialGrid
from envrig.curriculum.rollouts import rate_of
from envrig.curriculum.rules import Baseline, Guidance, aim_for
from envrig.curriculum.task import Task
from envrig.curriculum.trim import with_trim

ROLLOUTS = 5


class PaperRule:
    settles = True
    tests_effect = False  # five rollouts could never show one
    points = 51
    least_rollouts = ROLLOUTS

    async def observe(self, task: Task) -> Baseline:
        await task.rollouts.roll(task.bare, ROLLOUTS - len(task.rollouts.episodes(task.bare)))
        rate = task.rollouts.rate(task.bare)
        return Baseline(rate, None if task.config.band.holds(rate.rate) else aim_for(task, rate.rate))

    async def calibrate(self, grid: DialGrid, guidance: Guidance) -> Calibration:
        return await with_trim(grid, guidance.brief, _bisect)


async def _bisect(grid: DialGrid) -> Calibration:
    """Bisection stands in for a designer that makes the right adjustment in every round."""
    config, rollouts = grid.task.config, grid.task.rollouts
    low, high = -1, len(grid.settings)
    above = below = None
    while rollouts.left >= ROLLOUTS and (
        untried := [i for i in grid.open if low < i < high and not rollouts.episodes(grid.settings[i])]
    ):
        index = untried[len(untried) // 2]
        if not await grid.admits(index):
            continue
        setting = grid.settings[index]
        rate = rate_of(await rollouts.roll(setting, ROLLOUTS), config.metric)
        if config.band.holds(rate.rate) and rate.rate > 0:
            return Calibration(grid, setting, rate, clear=True)
        if rate.rate > config.band.high:
            low, above = index, setting
        else:
            high, below = index, setting
    return Calibration(grid, above=above, below=below)
