import asyncio

import pytest
from harness.vault import WIN, Vault, executed, play

from envrig.core.episode import InvalidTurn, Stop
from envrig.core.playthrough import Playthrough
from envrig.core.session import play_episode
from envrig.core.types import NEXT_LEG, Action, Verdict
from envrig.envs.toy24 import Toy24
from envrig.harness.chain import Chain
from envrig.harness.contract import Contract
from envrig.harness.stage import Stage


def shared(*tasks, **options):
    vault = Vault(**options)
    return Chain(vault, [(vault, task, 1) for task in tasks])


def test_a_new_leg_brings_its_goal_and_seed_and_keeps_the_last_text():
    episode = play(shared("opal"), *WIN, *WIN)
    turn = episode.steps[2].shown
    assert (turn.text, turn.goal, turn.done) == ("You leave.\n\nA vault, seed 1.", "Get the opal.", False)
    assert (episode.verdict, episode.stop) == (Verdict(True, 1.0), Stop.DONE)


def test_a_lost_leg_goes_on_but_loses_the_chain():
    assert play(shared("opal"), "leave", *WIN).verdict == Verdict(False, 0.5)


def test_unplayed_legs_score_nothing():
    assert play(shared("a", "b", "c"), *WIN, "open", "take").verdict == Verdict(False, 1.5 / 4)


def test_legs_share_one_budget():
    assert len(play(shared("opal"), *["look"] * 30).steps) == 20
    assert len(play(Chain(Vault(), [(Vault(), "opal", 0)], max_steps=4), *WIN, *WIN).steps) == 4


def test_tools_switch_with_the_leg():
    chain = Chain(Vault(), [(Toy24(), "3-3-7-7", 0)])
    episode = play(chain, Action("stop"), *WIN, "look", Action("stop"))
    assert [step.slip for step in episode.steps] == [InvalidTurn.INVALID, None, None, None, InvalidTurn.INVALID, None]
    chain.reset("ruby", 0)
    assert play(chain, *chain.solution()).won


def test_declarations_hold_for_every_leg():
    other = Vault()
    other.runs_in, other.deterministic, other.secret_solution = "process", False, True
    chain = Chain(Vault(), [(other, "opal", 0)])
    assert (chain.runs_in, chain.deterministic, chain.secret_solution) == ("thread", False, True)
    assert shared("opal").runs_in == "inline"


@pytest.mark.parametrize("snapshots", [True, False])
def test_the_solution_covers_every_leg_and_leaves_the_world_as_it_was(snapshots):
    chain = shared("quiet-opal", "jade", snapshots=snapshots)
    game = Playthrough(chain, "ruby", 0)
    game.step("open")
    assert chain.solution() == ["take", "leave", *WIN, NEXT_LEG, *WIN]
    assert chain.state() == {"open": True, "task": "ruby"}
    for action in chain.solution():
        game.step(action)
    assert game.finish().won


def test_the_solution_is_not_misled_by_a_contract_that_blocks_the_last_move():
    chain = Chain(Contract(Vault(), kit="fail_first_try"), [(Vault(), "opal", 0)])
    chain.reset("ruby", 0)
    assert chain.solution() == WIN + WIN


def test_a_leg_that_cannot_be_rewound_is_not_disturbed_by_the_solution():
    vault = Vault(snapshots=False)
    vault.deterministic = False
    chain = Chain(vault, [(vault, "opal", 0)])
    chain.reset("ruby", 0)
    assert (chain.solution(), vault.received) == (WIN, [])


def test_there_is_no_solution_after_a_lost_leg():
    play(chain := shared("opal"), "leave")
    assert chain.solution() is None


def test_restoring_returns_to_an_earlier_leg_and_its_task():
    play(chain := shared("opal"), "open", "take")
    snapshot = chain.snapshot()
    for _ in range(2):
        assert chain.step(Action("do", {"text": "leave"})).goal == "Get the opal."
        chain.restore(snapshot)
        assert (chain.state()["task"], chain.evaluate()) == ("ruby", Verdict(False, 0.25))


def test_nested_chains_count_their_legs_and_can_be_solved():
    vault = Vault()
    inner = Stage(Chain(vault, [(vault, "quiet-b", 0)]), ["open"])
    chain = Chain(Chain(vault, [(inner, "quiet-a", 0)]), [(vault, "c", 0)])
    chain.reset("ruby", 0)
    assert chain._legs_left() == 3
    solution = chain.solution()
    assert solution == [*WIN, "take", "leave", NEXT_LEG, *WIN, NEXT_LEG, *WIN]
    episode = play(chain, *solution)
    assert episode.won
    assert executed(episode.steps[2].effects) == ["leave", "open"]


def test_an_agent_that_stops_is_moved_on_past_every_hook():
    async def agent(session):
        for command in WIN:
            await session.step(command)

    env = Contract(shared("quiet-opal"), kit="block", params={"pattern": "next_leg"})
    assert asyncio.run(play_episode(env, "quiet-ruby", 0, agent)).won


def test_closing_closes_a_shared_environment_once():
    vault = Vault()
    Stage(Chain(vault, [(Stage(vault, []), "opal", 0)]), []).close()
    assert vault.closed == 1
