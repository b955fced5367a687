import json
import random
import re

import pytest

from envrig.core.errors import InputError
from envrig.core.types import Verdict, as_action
from envrig.envs.alfworld import open_alfworld

FETCH = ("go to countertop 2", "take mug 1 from countertop 2")
CLEAN = ("go to sinkbasin 1", "clean mug 1 with sinkbasin 1")
DELIVER = ("go to coffeemachine 1", "put mug 1 in/on coffeemachine 1")


def play(env, *commands):
    return [env.step(as_action(command)) for command in commands]


def wins(env, commands):
    seen = play(env, *commands)
    return not any(step.refused for step in seen) and [step.done for step in seen] == [False] * len(seen[1:]) + [True]


def test_reset_shows_the_room_the_goal_and_the_choices(env, mug):
    seen = env.reset(mug, 0)
    assert seen.text.startswith("-= Welcome to TextWorld, ALFRED! =-\n\nYou are in the middle of a room.")
    assert seen.text.endswith(f"a toaster 1.\n\nYour task is to: {seen.goal}")
    assert "mug" in seen.goal
    assert seen.choices[:1] + seen.choices[-2:] == ("go to cabinet 1", "inventory", "look")


def test_only_the_games_own_goal_wins(env, mug):
    env.reset(mug, 0)
    assert not any(seen.done or seen.refused for seen in play(env, *FETCH, *DELIVER))
    assert env.evaluate() == Verdict(False, 0.0)
    assert wins(env, ["take mug 1 from coffeemachine 1", *CLEAN, *DELIVER])
    assert env.evaluate() == Verdict(True, 1.0)
    assert env.solution() == []


def test_the_goal_is_read_from_the_problem_and_not_from_the_task_name(edited, tmp_path, mug):
    edited(pddl_problem=lambda problem: problem.replace("(isClean ?o)", "(isHot ?o)"))
    env = open_alfworld(tmp_path)
    env.reset(mug, 0)
    assert not play(env, *FETCH, *CLEAN, *DELIVER)[-1].done
    solution = env.solution()
    assert "heat mug 1 with microwave 1" in solution
    assert wins(env, solution)


@pytest.mark.parametrize(
    "command", ["", "help", "Look", "go to  fridge 1", "go to coffeemachine 1", "move mug 1 to coffeemachine 1"]
)
def test_a_command_that_is_not_offered_is_refused_and_changes_nothing(env, mug, command):
    env.reset(mug, 0)
    choices, state = play(env, *FETCH, DELIVER[0])[-1].choices, env.state()
    (seen,) = play(env, command)
    assert (seen.text, seen.refused, seen.choices, env.state()) == ("Nothing happens.", True, choices, state)


def test_a_drawer_takes_no_mug(env, mug):
    env.reset(mug, 0)
    seen = play(env, *FETCH, "go to drawer 1", "open drawer 1", "put mug 1 in/on drawer 1", "close drawer 1")
    assert [step.refused for step in seen[-3:]] == [False, True, False]


def test_the_newer_wording_comes_from_the_file(alfworld_dir, edited, tmp_path, mug):
    logic = alfworld_dir / "logic-0.4.2"
    edited(pddl_domain=(logic / "alfred.pddl").read_text(), grammar=(logic / "alfred.twl2").read_text())
    env = open_alfworld(tmp_path)
    env.reset(mug, 0)
    *_, arrival, older, helped = play(env, *FETCH, *CLEAN, *DELIVER, "help")
    assert arrival.text.startswith("You arrive at coffeemachine 1. ")
    assert older.refused
    assert helped.text.startswith("Available commands:")
    assert env.solution() == ["move mug 1 to coffeemachine 1"]


@pytest.mark.parametrize(
    ("field", "old", "new"),
    [
        ("pddl_domain", "(not (isCool ?o))", ""),
        ("grammar", "You pick up", "You grab"),
        ("grammar", "put {o} in/on {r}", "drop {o} on {r}"),
        ("grammar", "Your task is to: ", "Your task is to: #intro# "),
        ("grammar", '"intro": [', '"intro": '),
        ("pddl_problem", "(isClean ?o)", "(or (isClean ?o) (isHot ?o))"),
        ("pddl_problem", "(isClean ?o)", "(opened ?r)"),
        ("pddl_problem", "(receptacleType ?r CoffeeMachineType)", ""),
    ],
)
def test_what_the_engine_does_not_know_is_sent_to_the_official_one(edited, tmp_path, mug, field, old, new):
    edited(**{field: lambda text: text.replace(old, new)})
    with pytest.raises(InputError, match="'engine': 'official'"):
        open_alfworld(tmp_path).reset(mug, 0)


def test_state_is_plain_data_that_follows_the_game_and_cannot_change_it(env, mug):
    env.reset(mug, 0)
    play(env, *FETCH, *CLEAN, "go to fridge 1", "open fridge 1")
    state = env.state()
    assert [state[key] for key in ("location", "inventory", "open", "clean")] == [["fridge 1"], ["mug 1"]] * 2
    assert "microwave 1" in state["closed"]
    assert "mug 1" not in state["contents"]["countertop 2"]
    saved = json.dumps(state)
    state["contents"]["fridge 1"].clear()
    assert env.state() == json.loads(saved)


def test_a_snapshot_restores_any_number_of_times_and_across_tasks(env, mug):
    env.reset(mug, 0)
    play(env, *FETCH)
    snapshot, state = env.snapshot(), env.state()
    ending = play(env, *CLEAN, *DELIVER)
    for other in env.tasks("train")[:2]:
        env.reset(other, 0)
        env.restore(snapshot)
        assert (env.state(), env.evaluate().success) == (state, False)
        assert play(env, *CLEAN, *DELIVER) == ending


def test_instances_that_share_a_parsed_game_do_not_share_its_play(env, alfworld_dir, mug):
    other = open_alfworld(alfworld_dir)
    other.reset(mug, 0)
    before = other.state()
    env.reset(mug, 0)
    assert wins(env, FETCH + CLEAN + DELIVER)
    assert other.state() == before


@pytest.mark.slow
def test_every_game_has_a_short_solution_at_the_start_and_after_random_play(env):
    for task in (task for split in env.splits for task in env.tasks(split)):
        rng = random.Random(task)
        seen = env.reset(task, 0)
        start = env.snapshot()
        solution = env.solution()
        assert len(solution) <= 12, task
        assert wins(env, solution), task
        env.restore(start)
        for _ in range(40):
            moving = [choice for choice in seen.choices if choice.startswith(("take", "put", "heat", "cool", "open"))]
            (seen,) = play(env, rng.choice(moving if moving and rng.random() < 0.6 else seen.choices))
        if (solution := env.solution()) is None:
            assert hands_are_stuck(env), task
        elif not seen.done:
            assert wins(env, solution), task


def hands_are_stuck(env):
    tour = [f"{verb} {name}" for name in env.state()["contents"] for verb in ("go to", "open")]
    return not any(choice.startswith(("put", "take")) for seen in play(env, *tour) for choice in seen.choices)


def test_there_is_no_solution_once_the_hands_hold_what_nothing_takes(edited, tmp_path, mug):
    edited(pddl_problem=lambda problem: re.sub(r"\(canContain \w+ (?!MugType)\w+\)", "", problem))
    env = open_alfworld(tmp_path)
    env.reset(mug, 0)
    (seen,) = play(env, FETCH[0])
    assert env.solution()
    play(env, next(choice for choice in seen.choices if choice.startswith("take") and "mug" not in choice))
    assert env.solution() is None
