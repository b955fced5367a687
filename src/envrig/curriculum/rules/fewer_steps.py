"""The rule of the `steps` objective: find a setting at which an agent that wastes steps wins in fewer."""

from collections.abc import Collection, Iterable
from statistics import NormalDist, fmean, variance

from envrig.core.episode import Episode
from envrig.curriculum.grid import Calibration, DialGrid
from envrig.curriculum.rollouts import rate_of
from envrig.curriculum.rules import Baseline, Guidance
from envrig.curriculum.task import Task
from envrig.design.brief import Aim

_WASTEFUL = 1.25  # mean steps of a win, over the shortest win known
_SAVING, _PILOT_SAVING = 0.9, 0.75
_STRENGTHS = (0.5, 0.75, 0.9, 1.0)  # how far towards the dial's easy end
_ONE_SIDED_95 = NormalDist().inv_cdf(0.95)


class FewerStepsRule:
    settles = True
    tests_effect = False  # `_saves` tests the effect on steps
    points = 51
    least_rollouts = 3

    async def observe(self, task: Task) -> Baseline:
        await task.rollouts.roll(task.bare, _sample(task) - len(task.rollouts.episodes(task.bare)))
        return Baseline(task.rollouts.rate(task.bare), Aim.SHORTER)

    async def calibrate(self, grid: DialGrid, guidance: Guidance) -> Calibration:
        """Find the mildest setting that looks shorter in a pilot, and judge it on a separate sample."""
        task, sample = grid.task, _sample(grid.task)
        baseline = task.rollouts.episodes(task.bare).values()
        own = grid.own[::-1]
        for index in dict.fromkeys(own[round(share * (len(own) - 1))] for share in _STRENGTHS if own):
            if index not in grid.open or not await grid.admits(index):
                continue
            setting = grid.settings[index]
            pilot = _win_lengths(await task.rollouts.roll(setting, max(sample // 5, 2)))
            if pilot and fmean(pilot) <= _PILOT_SAVING * fmean(_win_lengths(baseline)):
                fresh = await task.rollouts.roll(setting, sample)
                if _saves(task, baseline, fresh):
                    return Calibration(grid, setting, rate_of(fresh, task.config.metric), clear=True)
        return Calibration(grid)


def is_wasteful(task: Task, shortest: int) -> bool:
    lengths = _win_lengths(task.rollouts.episodes(task.bare).values())
    wins_enough = len(lengths) >= 2 and task.rollouts.rate(task.bare).rate >= task.config.band.low
    return wins_enough and fmean(lengths) >= _WASTEFUL * shortest


def _win_lengths(episodes: Iterable[Episode]) -> list[int]:
    """A Stage's actions count too, or a head start would look like a saving."""
    return [len(episode.staged) + len(episode.steps) for episode in episodes if episode.won]


def _saves(task: Task, baseline: Collection[Episode], fresh: Collection[Episode]) -> bool:
    before, after, metric = _win_lengths(baseline), _win_lengths(fresh), task.config.metric
    if len(after) < 2:
        return False
    error = (variance(before) / len(before) + variance(after) / len(after)) ** 0.5
    shorter = fmean(after) <= min(_SAVING * fmean(before), fmean(before) - _ONE_SIDED_95 * error)
    # Wins also get shorter when the long ones turn into losses, and that is no saving.
    return shorter and rate_of(fresh, metric).rate >= max(task.config.band.low, rate_of(baseline, metric).interval[0])


def _sample(task: Task) -> int:
    return max(min(task.rollouts.allowance // 3, 60), 1)
