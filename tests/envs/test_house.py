import re
from random import Random

import pytest

from envrig.core.errors import InputError
from envrig.core.playthrough import replay
from envrig.core.types import as_action
from envrig.envs.house import House
from envrig.runtime.conformance import check_env

ALL = House().tasks("train") + House().tasks("held_out")


def do(env, *commands):
    for command in commands:
        seen = env.step(as_action(command))
        assert not seen.refused, command
    return seen


def holding(task, thing):
    env = House()
    env.reset(task, 0)
    place = env.state()["things"][thing]
    do(env, f"go to {place}", *[f"open {place}"] * (place in env.state()["closed"]), f"take {thing} from {place}")
    return env


def test_house_keeps_the_promises_of_an_environment():
    assert check_env("house") is None


def test_task_ids_are_distinct_and_fit_for_file_names():
    assert len(set(ALL)) == len(ALL) == 200
    assert all(re.fullmatch(r"[a-z-]+", task) for task in ALL)


def test_held_out_goals_name_new_things_and_new_combinations():
    env = House()
    train, held_out = ([env.reset(task, 0).goal for task in env.tasks(split)] for split in env.splits)
    assert not {goal.split()[2] for goal in train} & {goal.split()[2] for goal in held_out}
    combined = re.compile("(Wash|Chill).*close")
    assert any(map(combined.match, held_out))
    assert not any(map(combined.match, train))


def test_the_solution_wins_every_task_after_random_play():
    env, rng = House(), Random(0)
    for seed, task in enumerate(ALL):
        seen = env.reset(task, seed)
        for _ in range(rng.randrange(60)):
            local = [choice for choice in seen.choices if not choice.startswith(("go", "look"))]
            seen = do(env, rng.choice(local if local and rng.random() < 0.7 else seen.choices))
        for command in env.solution():
            assert not env.evaluate().success
            do(env, command)
        assert env.evaluate().success


def test_no_step_of_a_solution_can_be_left_out():
    env = House()
    for task in ALL[::5]:
        env.reset(task, 0)
        solution = env.solution()
        assert replay(env, task, 0, solution).stop == "done"
        assert not any(replay(env, task, 0, solution[:n] + solution[n + 1 :]).won for n in range(len(solution)))


def test_a_mug_shut_in_a_drawer_is_out_of_sight_and_reach():
    env = holding("wash-mug-table-large", "mug")
    do(env, "go to drawer", "open drawer", "put mug in drawer", "close drawer")
    seen = do(env, "look")
    assert "mug" not in seen.text + " ".join(seen.choices)
    assert env.step(as_action("take mug from drawer")).refused
    assert "mug" in do(env, "open drawer").text


def test_warming_undoes_chilling():
    env = holding("chill-mug-sideboard-small", "mug")
    seen = do(env, "go to cooler", "chill mug", "go to stove", "warm mug", "go to sideboard", "put mug on sideboard")
    assert not seen.done
    assert env.state()["conditions"] == {"mug": ["warm"]}


@pytest.mark.parametrize("command", ["", "dance", "wash mug", "go to moon", "open table", "take mug from table"])
def test_a_refused_command_changes_nothing(command):
    env = House()
    env.reset("wash-mug-table-large", 0)
    before = env.state()
    assert env.step(as_action(command)).refused
    assert env.state() == before


def test_letter_case_and_spacing_do_not_matter():
    env = House()
    env.reset(ALL[0], 0)
    do(env, "  Go  to SINK\r\n")
    assert env.state()["at"] == "sink"


def test_the_seed_changes_the_house_but_not_the_goal():
    one, other = (House().reset("wash-mug-table-large", seed) for seed in (0, 1))
    assert one.goal == other.goal
    assert one.text != other.text


def test_an_unknown_task_or_split_is_answered_with_known_ones():
    with pytest.raises(InputError, match="nearest are: wash-mug-table-large"):
        House().reset("wash-mug-tabel-large", 0)
    with pytest.raises(InputError, match="train, held_out"):
        House().tasks("test")
