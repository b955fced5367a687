import math
import runpy
from random import Random

import pytest
from docs_examples import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

from envrig.duels.ratings import Played, rate

SIMULATION = runpy.run_path(str(ROOT / "benchmarks/duel_ratings.py"))


@pytest.mark.slow
def test_simulated_players_come_out_in_order_and_the_intervals_cover():
    for side in SIMULATION["measure"](SIMULATION["World"](9, 10, 4), tournaments=10, resamples=40).values():
        assert side["correlation"] >= 0.9
        assert side["coverage"] >= 0.88
        assert side["width"] < 2  # the players span 4


def test_ratings_are_logits_above_the_average_solver():
    def wins(gap):
        return round(10_000 / (1 + math.exp(-gap))), 10_000

    ratings = rate([Played("writer", {"good": wins(1 - 0.5), "poor": wins(-1 - 0.5)})] * 40, resamples=2)
    found = {rating.name: rating.rating for rating in (*ratings.solvers, *ratings.authors)}
    assert found == pytest.approx({"good": 1, "poor": -1, "writer": 0.5}, abs=0.01)


def test_self_play_and_the_order_of_environments_change_nothing():
    played, *_ = SIMULATION["tournament"](SIMULATION["World"](3, 2, 4), Random(1))
    sandbagged = [Played(p.author, {**p.outcomes, p.author: (0, 4)}) for p in reversed(played)]
    assert rate(sandbagged, resamples=20) == rate(played, resamples=20)


def test_intervals_widen_where_environments_disagree():
    def width(rows):
        low, high = rate([Played("w", {"a": (a, 20), "b": (b, 20)}) for a, b in rows], 50).solvers[0].interval
        return high - low

    assert width([(18, 2), (2, 18)] * 3) > 3 * width([(10, 10)] * 6)


def test_two_players_who_only_meet_each_other_cannot_be_compared():
    pair = [Played("a", {"b": (1, 4)}), Played("b", {"a": (3, 4)})]
    assert not rate(pair, 2).linked
    assert rate([*pair, Played("pool", {"a": (2, 4), "b": (2, 4)})], 2).linked
    assert rate([Played("a", {"a": (4, 4)})]).solvers == ()


NAMES = st.sampled_from("abcd")
SCORES = st.sampled_from([(0, 0), (0, 1), (1, 1), (0, 48), (48, 48), (20, 48)])


@pytest.mark.slow
@settings(max_examples=20)
@given(st.lists(st.builds(Played, NAMES, st.dictionaries(NAMES, SCORES)), max_size=6))
def test_perfect_scores_and_gaps_give_finite_ratings_with_room_on_both_sides(played):
    ratings = rate(played, resamples=4)
    assert all(-50 < r.interval[0] <= r.rating <= r.interval[1] < 50 for r in (*ratings.solvers, *ratings.authors))
    assert all(r.interval[0] < r.interval[1] for r in ratings.authors)
    assert sum(rating.rating for rating in ratings.solvers) == pytest.approx(0, abs=1e-3)
