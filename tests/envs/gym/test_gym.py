from pathlib import Path

import pytest

import envrig
from envrig import Action, Harness, InputError

gymnasium = pytest.importorskip("gymnasium")
spaces = gymnasium.spaces


@pytest.fixture
def lamps(monkeypatch):
    """Plays an environment that a module in the current folder registers."""
    monkeypatch.chdir(Path(__file__).parent)
    return lambda moves, **options: envrig.play(moves, env="gym:lamps:Lamps-v0", task="0", options=options)


@pytest.mark.parametrize("name", ["Taxi-v4", "FrozenLake-v1", "CliffWalking-v1", "Blackjack-v1"])
@pytest.mark.slow
def test_toy_text_conforms(name):
    envrig.check_env(f"gym:{name}", tasks=["3"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Taxi-v4", {}),
        ("FrozenLake-v1", {"is_slippery": False}),
        ("CliffWalking-v1", {}),
        ("BabyAI-PutNextLocal-v0", {}),
    ],
)
@pytest.mark.slow
def test_the_solution_wins(name, options):
    if name.startswith("BabyAI"):
        pytest.importorskip("minigrid")
    result = envrig.evaluate(env=f"gym:{name}", options=options, agent="reference", limit=5, rollouts=1)
    assert (result.episodes, result.success_rate) == (5, 1)


def test_taxi_in_words_is_the_taxi_of_gymnasium():
    names = ["south", "north", "east", "west", "pickup", "dropoff"]
    real = gymnasium.make("Taxi-v4")
    number, info = real.reset(seed=7)
    real.action_space.seed(0)
    moves, places, masks = [], [], []
    for _ in range(30):
        moves.append(names[move := real.action_space.sample()])
        number, _, _, _, info = real.step(move)
        places.append("row {}, column {}.".format(*real.unwrapped.decode(number)))
        masks.append(tuple(name for name, allowed in zip(names, info["action_mask"], strict=True) if allowed))
    steps = envrig.play(moves, env="gym:Taxi-v4", task="7").steps
    assert [place in step.shown.text for place, step in zip(places, steps, strict=True)] == [True] * 30
    assert [step.shown.choices for step in steps] == masks
    assert [step.refused for step in steps[1:]] == [
        move not in mask for move, mask in zip(moves[1:], masks, strict=False)
    ]


@pytest.mark.slow
def test_minigrid_says_what_is_in_view_and_prints_nothing(capsys):
    pytest.importorskip("minigrid")
    envrig.check_env("gym:BabyAI-GoToLocal-v0", tasks=["8"])
    assert not capsys.readouterr().out
    episode = envrig.play(["forward"] * 2 + ["right"] + ["forward"] * 2, env="gym:MiniGrid-Empty-5x5-v0", task="0")
    assert episode.first.text == "You face east. green goal: 2 forward, 2 right."
    assert (episode.goal, episode.won) == ("get to the green goal square", True)


def test_a_stage_leaves_the_agent_its_whole_time_limit():
    stage = {"stage": {"actions": ["east", "west"]}}
    options = {"is_slippery": False, "max_episode_steps": 6}
    harness = Harness(env="gym", task="0", options=options, components=[stage])
    way = ["south", "south", "east", "south", "east", "east"]
    assert envrig.play(way, env="gym:FrozenLake-v1", harness=harness).won
    assert envrig.play(["west", *way], env="gym:FrozenLake-v1", harness=harness).stop == "max_steps"


def test_discrete_actions_go_by_number_or_by_name(lamps):
    options = {"space": spaces.Discrete(2, start=3), "right": 4}
    episode = lamps(["7", "3", "4"], **options)
    assert (episode.goal, episode.first.choices) == ("Light the lamps.", ("3", "4"))
    assert ([step.refused for step in episode.steps], episode.won) == ([True, False, False], True)
    assert "lit: [1, 1]" in episode.steps[-1].shown.text
    named = lamps([" ON "], actions="Off, On", **options)
    assert (named.first.choices, named.won) == (("off", "on"), True)


def test_an_option_that_no_file_can_hold_still_reaches_the_environment(lamps):
    assert lamps(["1"], space=spaces.Discrete(2), right=1, info={"reach": float("inf"), "is_success": True}).won
    assert not lamps(["1"], space=spaces.Discrete(2), right=float("inf")).won


def test_text_actions_take_their_choices_from_info(lamps):
    episode = lamps(["x" * 21, "switch on"], space=spaces.Text(20), right="switch on", info={"valid_actions": ["wait"]})
    assert (episode.first.choices, episode.steps[0].refused, episode.won) == (("wait",), True, True)


@pytest.mark.parametrize(
    ("space", "right", "args", "count"),
    [
        (spaces.MultiDiscrete([2, 3]), [1, 2], {"a0": 1, "a1": 2}, 6),
        (spaces.MultiBinary(2), [0, 1], {"a0": 0, "a1": 1}, 4),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2)]), (1, 0), {"a0": 1, "a1": 0}, 4),
        (spaces.Dict({"lamp": spaces.Discrete(3)}), {"lamp": 2}, {"lamp": 2}, 3),
    ],
)
def test_an_action_with_parts_is_a_tool_with_arguments(lamps, space, right, args, count):
    episode = lamps([Action("act", args)], space=space, right=right)
    assert (episode.won, len(set(episode.first.choices))) == (True, count)


@pytest.mark.parametrize(
    ("actions", "options", "won"),
    [
        ("1", {"rewards": (0, 0)}, False),
        ("0", {"rewards": (1, 1)}, False),
        ("1", {"rewards": (0, 0), "info": {"is_success": True}}, True),
        ("1", {"info": {"is_success": False}}, False),
        ("1", {"rewards": (-1, -1), "min_reward": -1}, True),
        ("1", {"min_reward": 2}, False),
        ("01", {"min_return": 0}, True),
        ("001", {"min_return": 0}, False),
        ("", {"min_return": -5}, False),
        ("00", {"rewards": (1, 1), "min_return": 2}, True),
    ],
)
def test_success_is_the_users_word_then_the_environments_then_the_last_reward(lamps, actions, options, won):
    assert lamps(list(actions), space=spaces.Discrete(2), right=1, **options).won is won


@pytest.mark.parametrize(
    ("env", "task", "options", "message"),
    [
        ("gym", "0", {}, "needs an id"),
        ("gym:Taxy-v4", "0", {}, "Did you mean: `Taxi`"),
        ("gym:no_such_module:Taxi-v4", "0", {}, "no_such_module"),
        ("gym:CartPole-v1", "0", {}, r"observations hold a Box of shape \(4,\)"),
        ("gym:FrozenLake-v1", "Taxi-v4/3", {}, "has no task 'Taxi-v4/3'"),
        ("gym:FrozenLake-v1", "0", {"slippery": False}, "slippery"),
        ("gym:FrozenLake-v1", "0", {"actions": "up,down"}, "takes 4 different names"),
    ],
)
def test_bad_input_is_named(env, task, options, message):
    with pytest.raises(InputError, match=message):
        envrig.play([], env=env, task=task, options=options)
