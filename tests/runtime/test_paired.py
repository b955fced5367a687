from math import comb, sqrt
from random import Random

import pytest

from envrig.core.rates import student_t
from envrig.runtime.paired import Difference, Pair, Tally, changed_pairs
from envrig.runtime.pass_k import pass_k


def pairs(wins, rollouts):
    return [Pair(str(task), Tally(a, rollouts), Tally(b, rollouts)) for task, (a, b) in enumerate(wins)]


@pytest.mark.parametrize(("freedom", "alpha", "t"), [(1, 0.05, 12.706), (19, 0.002, 3.579), (10**6, 0.05, 1.96)])
def test_students_t_equals_the_published_tables(freedom, alpha, t):
    assert student_t(freedom, alpha) == pytest.approx(t, abs=0.001)


@pytest.mark.parametrize(("tasks", "rollouts"), [(3, 1), (8, 8), (30, 1)])
def test_equal_agents_are_rarely_told_apart(tasks, rollouts):
    rng = Random(0)

    def verdict():
        wins = [[rng.getrandbits(rollouts).bit_count() for _ in "ab"] for _ in range(tasks)]
        return Difference.of(pairs(wins, rollouts)).verdict()

    assert sum(verdict() != "unclear" for _ in range(400)) <= 0.06 * 400


def test_more_harnesses_on_the_same_tasks_are_not_more_tasks():
    few = pairs([(0, 4), (2, 2), (1, 4), (3, 2)], 4)
    assert Difference.of(few * 10).verdict() == "unclear"
    assert Difference.of(pairs([(0, 4), (2, 2), (1, 4), (3, 2)] * 10, 4)).verdict() == "better"


def test_runs_without_any_spread_still_have_an_interval():
    low, high = Difference.of(pairs([(8, 8)] * 10, 8)).interval()
    assert -low == high > 0.25


def test_a_small_steady_change_is_found_with_enough_rollouts():
    assert Difference.of(pairs([(180, 160), (178, 162)] * 5, 200)).verdict() == "worse"


def test_rollouts_are_advised_for_luck_and_tasks_for_real_differences_between_tasks():
    luck = Difference.of(pairs([(2, 3), (1, 3), (3, 2), (2, 2)] * 2, 4))
    tasks = Difference.of(pairs([(0, 8), (8, 0), (0, 8), (8, 8)] * 2, 8))
    assert (luck.verdict(), tasks.verdict()) == ("unclear", "unclear")
    assert luck.rollouts_needed(4) > 4
    assert tasks.rollouts_needed(8) is None
    assert tasks.tasks_needed(8) == pytest.approx((2.8 * sqrt(11 / 14) / 0.25) ** 2, rel=0.2)


def test_a_changed_task_must_stand_out_among_all_that_were_looked_at():
    assert changed_pairs(pairs([(5, 0)], 5)) == ["worse"]
    assert set(changed_pairs(pairs([(5, 0)] + [(3, 3)] * 20, 5))) == {"unclear"}


def test_pass_k_is_unbiased():
    p, n, k = 0.7, 6, 3
    mean = sum(comb(n, w) * p**w * (1 - p) ** (n - w) * pass_k([("t", w, n)], k)[0] for w in range(n + 1))
    assert mean == pytest.approx(p**k)
