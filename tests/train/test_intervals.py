import math
from random import Random

import pytest

from envrig.core.rates import wilson
from envrig.train.intervals import mean, mean_interval, rate_interval


def table(rng, seeds, tasks, seed_spread, task_spread):
    """Wins and losses whose true rate is one half, with luck in both the seeds and the tasks."""
    hardness = [rng.gauss(0, task_spread) for _ in range(tasks)]
    luck = [rng.gauss(0, seed_spread) for _ in range(seeds)]
    return [[float(rng.random() < 1 / (1 + math.exp(hard - own))) for hard in hardness] for own in luck]


@pytest.mark.parametrize(("seeds", "seed_spread", "task_spread"), [(5, 1.5, 0), (5, 0, 2), (8, 1, 1), (1, 0, 1)])
def test_intervals_cover_the_true_rate_whichever_luck_dominates(seeds, seed_spread, task_spread):
    rng = Random(0)
    tables = [table(rng, seeds, 20, seed_spread, task_spread) for _ in range(150)]
    for intervals in (map(rate_interval, tables), (mean_interval(one, 1) for one in tables)):
        assert sum(low <= 0.5 <= high for low, high in intervals) >= 0.9 * len(tables)


@pytest.mark.parametrize(("seeds", "t"), [(2, 12.706), (4, 3.182), (6, 2.571), (20, 2.093)])
def test_where_only_seeds_differ_the_interval_is_students(seeds, t):
    cells = [[0.01 * (-1) ** seed] * 5 for seed in range(seeds)]
    assert mean_interval(cells, 1)[1] == pytest.approx(t * 0.01 / math.sqrt(seeds - 1), rel=0.002)


def test_results_without_any_spread_still_have_an_interval():
    assert rate_interval([[1.0] * 10] * 3) == wilson(10, 10)
    assert mean_interval([[0.0] * 10] * 3, 1)[1] > 0.2


def test_cells_with_errors_are_left_out():
    assert mean([[1.0, None], [0.0, 1.0]]) == pytest.approx(2 / 3)
    assert rate_interval([[None, None]]) is None
