import pytest
from harness.vault import WIN, Vault, executed, play

from envrig.core.episode import Stop
from envrig.core.errors import StageError
from envrig.core.types import NEXT_LEG, Action
from envrig.harness.chain import Chain
from envrig.harness.contract import Contract
from envrig.harness.stage import Stage


def test_the_agent_sees_the_goal_the_opening_and_the_last_text():
    episode = play(Stage(Vault(), ["look", "open"]), "take", "leave")
    assert (episode.goal, episode.first.text) == ("Get the ruby.", "A vault, seed 0.\n\nYou open.")
    assert executed(episode.staged) == ["look", "open"]
    assert episode.won


def test_a_stage_leaves_the_whole_budget():
    episode = play(Stage(Vault(), ["look"] * 9), *["look"] * 20)
    assert (len(episode.steps), episode.stop) == (10, Stop.MAX_STEPS)


def test_stacked_stages_report_all_that_they_played():
    env = Stage(Stage(Vault(), ["open"]), ["take"])
    assert executed(play(env).staged) == ["open", "take"]
    assert env.solution() == ["leave"]


def test_a_refused_action_is_named_with_the_choices_there():
    with pytest.raises(StageError) as caught:
        play(Stage(Vault(), ["look", "take"]))
    assert str(caught.value) == (
        'stage action 2, "take", had no effect ("Nothing happens."). Choices there: look, open, close, take, leave'
    )


@pytest.mark.parametrize(
    ("actions", "words", "solved"),
    [(WIN, "wins the task", True), (["leave"], "unsolved", False), ([Action("fly")], "no tool 'fly'", False)],
)
def test_a_stage_that_ends_the_episode_or_misses_the_tools_is_refused(actions, words, solved):
    with pytest.raises(StageError, match=words) as caught:
        play(Stage(Vault(), actions))
    assert caught.value.solved is solved


def test_a_stage_that_an_inner_contract_blocks_is_refused():
    with pytest.raises(StageError, match="blocked by a contract"):
        play(Stage(Contract(Vault(), kit="block", params={"pattern": "open"}), ["open"]))


@pytest.mark.parametrize("first_leg", [WIN, [NEXT_LEG]])
def test_a_stage_that_runs_into_the_next_leg_shows_that_legs_goal(first_leg):
    episode = play(Stage(Chain(Vault(), [(Vault(), "opal", 4)]), [*first_leg, "open"]))
    assert episode.goal == "Get the opal."
    assert episode.first.text.endswith("A vault, seed 4.\n\nYou open.")


def test_an_action_that_only_looks_like_a_choice_is_shown_beside_it():
    with pytest.raises(StageError, match=r"written 'Open\\xa0', and the choice is 'open'"):
        play(Stage(Vault(), ["Open\xa0"]))
