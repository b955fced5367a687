import pytest

from envrig.core.errors import InputError
from envrig.core.playthrough import replay
from envrig.core.types import Action
from envrig.envs.toy24 import Toy24, combine
from envrig.runtime.conformance import check_env

STOP = Action("stop")


@pytest.mark.slow
def test_toy24_keeps_the_promises_of_an_environment():
    assert check_env(Toy24) is None


@pytest.mark.slow
def test_the_splits_share_no_puzzle_and_each_is_solvable():
    env = Toy24()
    train, held_out = map(env.tasks, env.splits)
    assert not set(train) & set(held_out)
    assert "3-3-7-7" in train
    for task in (train + held_out)[::7]:
        env.reset(task, 0)
        assert replay(env, task, 0, env.solution()).won


def test_arithmetic_is_exact():
    # In floating point, 8 / (3 - 8 / 3) is 23.99999999999999.
    episode = replay(Toy24(), "3-3-8-8", 0, [combine(2, 0, "div"), combine(0, 2, "sub"), combine(0, 1, "div"), STOP])
    assert episode.steps[0].shown.text == "8 div 3 = 8/3. Numbers: 3, 8, 8/3."
    assert episode.won


def test_a_win_needs_both_24_and_stop():
    moves = [combine(2, 0, "mul"), combine(2, 0, "add")]
    assert replay(Toy24(), "3-3-7-7", 0, [*moves, STOP]).won
    assert not replay(Toy24(), "3-3-7-7", 0, moves).won
    assert not replay(Toy24(), "3-3-7-7", 0, [moves[0], STOP]).won


@pytest.mark.parametrize("action", [combine(0, 0, "add"), combine(0, 3, "add"), combine(0, 2, "div")])
def test_an_impossible_move_is_refused(action):
    env = Toy24()
    env.reset("3-3-7-7", 0)
    env.step(combine(0, 1, "sub"))
    assert env.step(action).refused
    assert env.state() == {
        "target": 24,
        "initial_numbers": [3, 3, 7, 7],
        "current_numbers": [7, 7, 0],
        "history": ["3 sub 3 = 0"],
        "stopped": False,
    }


def test_the_solution_resets_from_a_dead_end_and_is_none_for_a_hopeless_puzzle():
    env = Toy24()
    env.reset("3-3-7-7", 0)
    env.step(combine(0, 1, "sub"))
    solution = env.solution()
    assert solution[0] == Action("reset")
    assert replay(env, "3-3-7-7", 0, [combine(0, 1, "sub"), *solution]).won
    env.reset("1-1-1-1", 0)
    assert env.solution() is None


@pytest.mark.parametrize("task", ["", "3-3-7", "a-b-c-d", "1-2-3-4-5", "1-2-3-4000"])
def test_a_task_that_is_not_four_numbers_is_refused(task):
    with pytest.raises(InputError, match="such as 3-3-7-7"):
        Toy24().reset(task, 0)
