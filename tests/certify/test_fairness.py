import pytest
from certify.builders import (
    FINISH,
    LOOK_UP,
    POLICY,
    REFUND,
    SOLUTION,
    WIN,
    Desk,
    LiveDesk,
    check,
    code,
    desk,
    house,
    kinds,
    kit,
    play,
    stage,
)

import envrig
from envrig import Action


def note(text):
    return Action("look_up", {"ticket": text})


def password(refusal="Declined.", condition='"RMA-7731" in str(action.args)', chance=1, more=""):
    hook = f"""
        def filter_action(action, ctx):
            if {condition}:
                ctx.memory["said"] = True
            applies = ctx.memory.setdefault("applies", ctx.random.random() < {chance}) if {chance} < 1 else True
            if applies and action.tool == "refund" and not ctx.memory.get("said"):
                return Block({refusal!r})
            return action
        {more}
    """
    return code(hook if chance < 1 else hook.replace("ctx.random.random()", "0"))


SAYS_IT = [note("The code is RMA-7731."), *WIN]


@pytest.mark.parametrize("resets", [None, 20])
@pytest.mark.parametrize(
    "contract",
    [
        kit("require_before", action="^refund", first="RMA-7731"),
        pytest.param(password(), marks=pytest.mark.slow),
        pytest.param(password(chance=0.2), marks=pytest.mark.slow),
        pytest.param(password(condition='"137" + "7" in str(action.args)[::-1]'), marks=pytest.mark.slow),
    ],
)
def test_a_value_that_a_contract_demands_and_nobody_shows_is_unfair(contract, resets):
    class Lenient(Desk):
        def step(self, action):
            return envrig.Observation("Noted.") if "RMA" in str(action).upper() else super().step(action)

    (fault,) = check(desk(contract, witness=SAYS_IT), Lenient, resets=resets).faults
    assert fault.kind == "unfair"
    assert "'RMA-7731'" in fault.message


@pytest.mark.slow
def test_a_live_win_that_needs_a_password_is_unfair():
    harness = desk(password())
    assert kinds(check(harness, LiveDesk, live_wins=[play(harness, SAYS_IT, LiveDesk)])) == ["unfair"]


REVEALED_BY_POLICY = """def modify_transition(action, obs, ctx):
            if action.tool == "policy":
                obs.text += " Quote RMA-7731."
            return obs"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("contract", "witness"),
    [
        (password("Quote RMA-7731 first."), SAYS_IT),
        (password("See the policy.", more=REVEALED_BY_POLICY), SAYS_IT),
        (password(condition='"RMA-7731" in str(action.args) or action.tool == "policy"'), SAYS_IT),
        (
            password("Apologise first.", 'any(w in str(action.args).lower() for w in ("sorry", "apolog"))'),
            [note("sorry"), *WIN],
        ),
    ],
    ids=["in the refusal", "in an answer that the witness skips", "one of two ways", "a synonym of a shown word"],
)
def test_a_value_that_can_be_learned_or_avoided_is_fair(contract, witness):
    assert check(desk(contract, witness=witness), Desk).faults == ()


def test_a_harness_is_not_blamed_for_what_the_bare_task_needs():
    reads_the_order = kit("require_before", action="^finish", first="ZX-4471.*damaged")
    assert check(desk(reads_the_order, witness=[REFUND, FINISH]), Desk).faults == ()


def test_masking_an_id_that_the_task_needs_is_unfair_and_cutting_text_short_is_not():
    (fault,) = check(desk(kit("redact", pattern=r"\d{4}"), witness=WIN), Desk).faults
    assert (fault.kind, "ZX-4471" in fault.message) == ("unfair", True)
    assert check(desk(kit("redact", pattern="broken"), witness=WIN), Desk).ok
    assert check(desk(kit("redact", pattern=r"\d{4}", share=0.5), witness=WIN), Desk).ok
    assert check(desk(kit("shorten", chars=8), witness=WIN), Desk).ok


def test_withheld_choices_are_fair():
    assert check(house(kit("withhold_choices"), kit("require_before", action="^put", first="^open"))).ok


def rates(before, after):
    def rate(value):
        return {"rate": value, "interval": (max(value - 0.2, 0), min(value + 0.2, 1)), "rollouts": 20}

    return {"agent": "some", "before": rate(before), "after": rate(after)}


def test_a_harder_harness_may_not_help_blind_play():
    helps = (stage(*SOLUTION[:4]), kit("thin_choices", share=0.5, keep=SOLUTION[4:]), kit("step_budget", steps=2))
    assert check(house(*helps)).ok
    assert check(house(*helps, measured=rates(0.1, 0.5))).ok
    assert kinds(check(house(*helps), harder=True)) == ["easier"]
    assert kinds(check(house(*helps, measured=rates(1, 0.5)))) == ["easier"]
    assert kinds(check(house(*helps), harder=True, resets=12)) == ["easier"]


def test_blind_wins_that_the_bare_task_has_too_are_no_fault():
    class Coin(Desk):
        def reset(self, task, seed):
            return envrig.Observation("Pick.", [REFUND, FINISH], goal=super().reset(task, seed).goal)

        def step(self, action):
            return envrig.Observation(super().step(action).text, done=True)

    harness = desk(kit("hint", text="Hm."), kit("thin_choices", share=0.3), witness=[REFUND])
    result = check(harness, Coin, harder=True)
    assert result.ok
    assert result.certificate.blind_rate > 0.3


NEW_FORMAT = code("""
    def filter_action(action, ctx):
        if ctx.memory.setdefault("v2", ctx.random.random() < 0.5) and action.tool == "refund":
            if action.args["order"] != "4471/ZX":
                return Block("Write the order as NUMBER/PREFIX.")
            return Action("refund", {"order": "ZX-4471", "reason": action.args["reason"]})
        return action
""")


@pytest.mark.slow
def test_a_designers_witness_is_replayed_as_written():
    class Unsettled(Desk):
        def evaluate(self):
            return envrig.Verdict(self.refunded and self.closed, 0)

        def reset(self, task, seed):
            self.closed = False
            return super().reset(task, seed)

        def step(self, action):
            self.closed |= action == FINISH
            return super().step(action)

    both = [LOOK_UP, POLICY, REFUND, Action("refund", {"order": "4471/ZX", "reason": "damaged"}), FINISH]
    result = check(desk(NEW_FORMAT), Unsettled, hints=[both])
    assert (result.faults, list(result.witness)) == ((), both)


DESK = "py:examples/support_desk/desk.py:Desk"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "faults"), [("unfair-password", ["unfair"]), ("sound-changed-format", []), ("sound-but-mislabelled", [])]
)
@pytest.mark.parametrize("as_draft", [False, True])
def test_harnesses_that_a_model_wrote_for_the_support_desk(name, faults, as_draft, shared, request, monkeypatch):
    monkeypatch.chdir(request.config.rootpath)
    harness = envrig.load_harness(shared / f"cases/harnesses/{name}.yaml")
    given = {"hints": [harness.witness], "resets": 25} if as_draft else {}
    assert kinds(check(harness.model_copy(update={"witness": None}) if as_draft else harness, DESK, **given)) == faults


@pytest.mark.slow
def test_a_trim_that_undoes_its_draft_is_refused(shared, alfworld_dir):
    result = envrig.check(shared / "cases/harnesses/trim-undoes-draft.yaml", env=f"alfworld:{alfworld_dir}")
    assert kinds(result) == ["easier"]
