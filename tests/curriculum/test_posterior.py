import math
from random import Random

import pytest

from envrig.core.band import Band
from envrig.curriculum.posterior import Tally, posteriors


def test_many_rollouts_pin_the_rate():
    (posterior,) = posteriors([Tally(300, 1000)])
    assert posterior.mean == pytest.approx(0.3, abs=0.01)
    assert posterior.interval() == pytest.approx((0.27, 0.33), abs=0.02)
    assert posterior.inside(Band(0.4, 0.6)) < 0.001


def test_a_setting_with_no_rollouts_lies_between_its_neighbours():
    easy, middle, hard = posteriors([Tally(56, 80), Tally(), Tally(24, 80)])
    assert easy.mean > middle.mean > hard.mean
    assert middle.interval()[0] > 0.15
    assert middle.interval()[1] < 0.85


def test_a_jump_is_not_smoothed_into_the_band():
    curve = posteriors([Tally(), Tally(29, 30), Tally(1, 30), Tally()])
    assert max(posterior.inside(Band(0.4, 0.6)) for posterior in curve) < 0.01


def test_rollouts_that_contradict_the_ordering_still_give_numbers():
    assert all(0 <= posterior.mean <= 1 for posterior in posteriors([Tally(0, 5000), Tally(5000, 5000)]))


def test_the_interval_at_the_best_looking_setting_holds_the_true_rate():
    rng, band, held = Random(0), Band(0.4, 0.6), 0
    for _ in range(150):
        middle, slope = rng.uniform(2, 7), rng.uniform(0.3, 2)
        truth = [1 / (1 + math.exp(slope * (setting - middle))) for setting in range(10)]
        curve = posteriors([Tally(sum(rng.random() < rate for _ in range(5)), 5) for rate in truth])
        best = max(range(10), key=lambda i: curve[i].inside(band))
        low, high = curve[best].interval()
        held += low <= truth[best] <= high
    assert held >= 0.9 * 150
