import pytest
from certify.builders import (
    FINISH,
    LOOK_UP,
    REFUND,
    WIN,
    LiveDesk,
    SecretDesk,
    check,
    code,
    desk,
    envs_of,
    kinds,
    kit,
    play,
    stage,
)

from envrig import Env, Observation, Verdict
from envrig.certify import find_witness

FLAKY = kit("fail_first_try", pattern="^refund")


def test_a_secret_solution_certifies_and_is_withheld():
    result = check(desk(FLAKY), SecretDesk)
    assert result.ok
    assert result.witness is None
    assert "secret" in result.certificate.witness_from


def test_find_witness_never_gives_the_secret_solution():
    with envs_of(SecretDesk) as envs:
        assert find_witness(desk(), envs) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("component", "kind"),
    [
        (kit("block", pattern="^refund"), "unsolved"),
        (kit("hint", text="Give the reason as Damaged."), "trivial"),
        (stage({"tool": "refund", "args": {"order": "ZX-4471", "reason": "late"}}), "trivial"),
        (code("def filter_observation(obs, ctx):\n    obs.text += ' ZX-4471'\n    return obs"), "trivial"),
        (
            code("""
                def modify_transition(action, obs, ctx):
                    if obs.text == "Refunded.":
                        raise ValueError(str(action.args))
                    return obs
            """),
            "crash",
        ),
    ],
)
@pytest.mark.parametrize("played", [False, True])
def test_no_refusal_quotes_a_secret_solution(component, kind, played):
    episodes = [play(desk(), WIN, SecretDesk)] if played and kind == "crash" else []
    result = check(desk(component), SecretDesk, played=episodes)
    assert kinds(result) == [kind]
    assert "ZX-4471" not in result.faults[0].message
    assert "damaged" not in result.faults[0].message.lower()


class Riddle(Env):
    secret_solution = True
    runs_in = "inline"
    max_steps = 3

    def tasks(self, split):
        return ["T1"]

    def reset(self, task, seed):
        self.right = False
        return Observation("A door.", goal="Say the word.")

    def step(self, action):
        self.right = action.args["text"] == "mellon"
        return Observation("It listens.", done=self.right)

    def evaluate(self):
        return Verdict(self.right, float(self.right))

    def solution(self):
        return ["mellon"]


def test_a_secret_of_one_word_is_kept_out_of_a_hint():
    (fault,) = check(desk(kit("hint", text="It rhymes with felon, and is mellon.")), Riddle).faults
    assert "spells out" in fault.message
    assert check(desk(kit("hint", text="It is a word for a friend.")), Riddle).ok


def test_an_environment_that_is_not_deterministic_needs_a_live_win():
    harness = desk(FLAKY, witness=[REFUND, REFUND])
    assert kinds(check(harness, LiveDesk, recorded=[play(desk(), WIN, LiveDesk)])) == ["unsolved"]
    assert kinds(check(harness, LiveDesk, live_wins=[play(harness, WIN, LiveDesk)])) == ["unsolved"]


def test_a_live_win_gives_the_weaker_certificate_which_the_file_keeps():
    actions = [LOOK_UP, REFUND, REFUND, FINISH]
    result = check(desk(FLAKY), LiveDesk, live_wins=[play(desk(FLAKY), actions, LiveDesk)])
    assert (result.certificate.kind, list(result.witness)) == ("live", actions)
    assert check(desk(FLAKY, witness=result.witness, certificate=result.certificate), LiveDesk).ok


def test_stages_and_contracts_are_still_checked_live_with_few_calls():
    idle = desk(kit("block", pattern="^fly"))
    won = play(idle, WIN, LiveDesk)
    before = next(LiveDesk.calls)
    assert kinds(check(idle, LiveDesk, live_wins=[won])) == ["inert"]
    assert next(LiveDesk.calls) - before < 100
    assert kinds(check(desk(stage(FINISH)), LiveDesk)) == ["stage_failed"]


class LiveRiddle(Riddle):
    deterministic = False

    def step(self, action):
        self.right = action.args["text"] == "knock twice"
        return Observation("It listens.", done=self.right)


def test_a_contract_that_only_a_withheld_live_witness_meets_is_not_called_inert():
    flaky = kit("fail_first_try", pattern="kno.k tw")
    result = check(desk(flaky), LiveRiddle, live_wins=[play(desk(flaky), ["knock twice"] * 2, LiveRiddle)])
    assert (result.ok, result.witness) == (True, None)
    assert check(desk(flaky, certificate=result.certificate), LiveRiddle).ok
