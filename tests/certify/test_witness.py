import pytest
from certify.builders import (
    POLICY,
    REFUND,
    SOLUTION,
    WIN,
    Desk,
    chain,
    check,
    code,
    desk,
    envs_of,
    house,
    kinds,
    kit,
    play,
    stage,
    texts,
)

from envrig.certify import find_witness, shortened
from envrig.core.errors import EpisodeError, InputError
from envrig.core.types import Action, Observation
from envrig.envs.house import House


class Unsolved(House):
    def solution(self):
        return None


def test_a_certified_harness_has_a_witness_that_wins_on_replay():
    harness = house(stage("go to drawer"), kit("fail_first_try", pattern="^take", tries=2))
    result = check(harness)
    assert result.ok
    assert (result.certificate.kind, result.certificate.witness_from) == ("replay", "solution")
    assert texts(result.witness).count("take bowl from drawer") == 3
    assert play(harness, result.witness).won
    assert check(harness) == result


def test_the_files_own_witness_is_kept():
    witness = ["look", *SOLUTION[1:]]
    result = check(house(stage("go to drawer"), witness=witness))
    assert (texts(result.witness), result.certificate.witness_from) == (witness, "file")


def test_a_stale_witness_is_replaced_and_the_certificate_says_so():
    result = check(house(stage("go to drawer"), witness=["look"]))
    assert texts(result.witness) == SOLUTION[1:]
    assert "no longer wins" in result.certificate.witness_from


def test_the_harness_is_certified_at_its_dial():
    tied = stage(*SOLUTION[:2], length={"easy": 2, "hard": 0})
    assert texts(check(house(tied, dial=0.5)).witness) == SOLUTION[1:]
    assert kinds(check(house(tied, dial=1))) == ["inert"]


def test_the_solution_is_planned_anew_after_a_then():
    shuts = code("""
        def modify_transition(action, obs, ctx):
            if action.args["text"] == "open drawer" and not ctx.memory.get("shut"):
                ctx.memory["shut"] = True
                return Then([Action("do", {"text": "close drawer"})])
            return obs
    """)
    assert texts(check(house(shuts)).witness).count("open drawer") == 2


@pytest.mark.slow
def test_a_then_that_always_undoes_the_plan_is_named():
    shuts = code("""
        def modify_transition(action, obs, ctx):
            return Then([Action("do", {"text": "close drawer"})]) if action.args["text"] == "open drawer" else obs
    """)
    (fault,) = check(house(shuts)).faults
    assert fault.kind == "unsolved"
    assert "close drawer" in fault.message


@pytest.mark.parametrize("first", ["^look", "^wash", "^take mug"])
def test_the_search_finds_a_detour_that_lifts_a_block(first):
    harness = house(kit("require_before", action="^put bowl", first=first))
    result = check(harness)
    assert result.certificate.witness_from == "search"
    assert play(harness, result.witness).won


def test_the_search_types_a_command_that_a_refusal_gives():
    password = code("""
        def filter_action(action, ctx):
            if action.args["text"] == "say 4821":
                ctx.memory["said"] = True
            if action.args["text"].startswith("open") and not ctx.memory.get("said"):
                return Block('Locked. Type "say 4821".')
            return action
    """)
    assert "say 4821" in texts(check(house(password)).witness)


@pytest.mark.slow
def test_a_way_that_is_blocked_for_good_is_unsolved_and_the_message_names_the_step():
    (fault,) = check(house(kit("block", pattern="^take bowl", message="Too heavy."))).faults
    assert fault.kind == "unsolved"
    assert "take bowl from drawer" in fault.message
    assert "Too heavy." in fault.message


def test_the_witness_has_to_fit_the_step_budget():
    assert check(house(kit("step_budget", steps=5))).ok
    (fault,) = check(house(kit("step_budget", steps=4), witness=SOLUTION)).faults
    assert fault.kind == "unsolved"
    assert "4 steps" in fault.message


def test_a_chain_gets_a_witness_through_every_leg():
    harness = house(chain(stage("go to desk"), kit("require_before", action="^wash", first="^look")))
    assert play(harness, check(harness).witness).won


def test_legs_that_never_say_done_are_left_by_stopping():
    harness = desk({"chain": {"then": [{"task": "T1"}]}})
    result = check(harness, Desk, hints=[[REFUND, Action("envrig.next_leg"), REFUND]])
    assert play(harness, result.witness, Desk).won


def test_a_demonstration_from_the_start_is_cut_to_the_stage():
    with envs_of(Unsolved) as envs:
        found = find_witness(house(stage(*SOLUTION[:2]), env="py"), envs, hints=[SOLUTION])
    assert texts(found) == SOLUTION[2:]


def test_a_long_recorded_win_is_shortened_to_fit_a_budget():
    wandering = play(house(), ["go to sink", "look", "go to stove", *SOLUTION[:3], "go to sink", "fly", *SOLUTION[3:]])
    result = check(house(kit("step_budget", steps=5), env="py"), Unsolved, recorded=[wandering])
    assert (texts(result.witness), result.certificate.witness_from) == (SOLUTION, "recorded win")


def test_choices_alone_can_be_searched():
    with envs_of(Unsolved) as envs:
        found = find_witness(house(stage(*SOLUTION[:2]), env="py"), envs)
    assert texts(found) == SOLUTION[2:]


def test_free_form_tools_are_certified_from_recorded_episodes_alone():
    harness = desk(kit("require_before", action="^refund", first="^policy"))
    result = check(harness, Desk, recorded=[play(desk(), WIN, Desk)])
    assert list(result.witness) == [POLICY, REFUND]


@pytest.mark.slow
def test_without_any_material_the_message_says_what_would_help():
    (fault,) = check(desk(kit("fail_first_try")), Desk).faults
    assert fault.kind == "unsolved"
    assert "demos=" in fault.message


def test_shortened_drops_only_what_can_be_spared():
    with envs_of() as envs:
        padded = ["go to cooler", "look", *SOLUTION[:2], "close drawer", "open drawer", *SOLUTION[2:]]
        assert texts(shortened(house(), envs, padded)) == SOLUTION
        assert texts(shortened(house(), envs, ["look", "look"])) == ["look", "look"]


def test_an_unknown_task_or_environment_is_bad_input():
    for harness in house(task="nothing"), house(env="elsewhere"), house(chain(task="nothing")):
        with pytest.raises(InputError):
            check(harness)


def test_a_crash_of_the_environment_is_no_fault_of_the_harness():
    class Brittle(Desk):
        def step(self, action):
            raise KeyError("no such table")

    with pytest.raises(EpisodeError, match="no such table"):
        check(desk(kit("fail_first_try")), Brittle)


def test_an_environment_that_wrongly_claims_to_be_deterministic_is_an_error():
    class OneRefund(Desk):
        spent = False

        def solution(self):
            return [REFUND]

        def step(self, action):
            if action == REFUND and self.spent:
                return Observation("Already refunded.", refused=True)
            self.spent |= action == REFUND
            return super().step(action)

    with pytest.raises(EpisodeError, match="deterministic"):
        check(desk(kit("block", pattern="^policy")), OneRefund)
