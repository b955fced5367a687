import json
import subprocess
import sys

import pytest
from bank import FIND, HELLO, PAY, Bank, played
from docs_examples import blocks
from hypothesis import given
from hypothesis import strategies as st

import envrig
from envrig import Action, Block, Contract, KitContract, Stage, register_kit
from envrig.core.errors import ContractError
from envrig.harness import json_text
from envrig.harness.kit import KIT, from_kit, registry

CLOSE = Action("close_account")
WRONG = Action("pay", {"account": "A-71", "amount": 5})


def under(kit, *actions, env=None, **params):
    return played(Contract(env or Bank(), kit=kit, params=params), *actions)


def blocked(episode):
    return [step.blocked for step in episode.steps]


@pytest.mark.parametrize(
    ("kit", "params"),
    [
        ("fail_first_try", {}),
        ("refuse_repeats", {}),
        ("block", {"pattern": "pay"}),
        ("require_before", {"action": "pay", "first": "^find"}),
        ("allow_only", {"calls": [], "pattern": "", "writes": True}),
        ("shorten", {"chars": 3}),
        ("redact", {"pattern": "A-17"}),
        ("hint", {"text": "Mind.", "when": "pay"}),
        ("hint", {"text": "Mind.", "before": ""}),
    ],
)
def test_the_reply_tool_is_left_alone(kit, params):
    assert [step.shown.text for step in under(kit, HELLO, HELLO, **params).steps] == ["Yes, please pay from A-17."] * 2


def test_a_pattern_that_names_the_reply_tool_reaches_it():
    assert blocked(under("fail_first_try", HELLO, HELLO, FIND, pattern="^reply")) == [True, False, False]
    episode = under("redact", HELLO, FIND, pattern="A-17", when="^reply")
    assert ["A-17" in step.shown.text for step in episode.steps] == [False, True]


@pytest.mark.parametrize(
    ("kit", "params", "expected"),
    [
        ("hint", {"text": "Mind.", "when": "^find"}, {"account": "A-17", "balance": 1234, "note": "Mind."}),
        ("redact", {"pattern": r"\d{4}"}, {"account": "A-17", "balance": "[hidden]"}),
        ("redact", {"pattern": r'"balance": \d+'}, {"account": "A-17", "balance": "[hidden]"}),
        ("redact", {"pattern": r'"owner": \{.*?\}'}, {"balance": 1234, "owner": "[hidden]"}),
        ("shorten", {"chars": 33}, {"account": "A-17", "balance": "…"}),
        ("fail_first_try", {}, {"error": "That did not work this time."}),
    ],
)
def test_a_json_result_stays_json(kit, params, expected):
    shown = json.loads(under(kit, FIND, **params).steps[0].shown.text)
    assert {key: shown[key] for key in expected} == expected


def test_a_hint_keeps_the_shape_of_a_list_of_objects():
    assert json.loads(under("hint", CLOSE, text="Mind.", when="").steps[0].shown.text) == [
        {"closed": True, "note": "Mind."}
    ]


def test_a_refusal_is_plain_text_where_the_environments_own_can_be():
    class Mixed(Bank):
        @envrig.tool
        def other(self) -> dict | envrig.Observation:
            return {}

    assert under("fail_first_try", FIND, env=Mixed()).steps[0].shown.text == "That did not work this time."


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=30),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=5), inner, max_size=4),
)


@pytest.mark.slow
@given(st.lists(values) | st.dictionaries(st.text(max_size=5), values), st.integers(0, 60))
def test_any_json_survives_each_edit(data, chars):
    text = json.dumps(data, ensure_ascii=False)
    assert json_text.parse(short := json_text.shortened(text, chars)) is not None
    assert len(short) <= 6 * chars + 40
    assert "Mind." in json.dumps(json.loads(json_text.with_note(text, "Mind.")))
    assert json_text.parse(json_text.replaced(text, lambda part: part.replace(",", "#"), "#")) is not None


def test_allow_only_refuses_other_arguments_without_giving_the_right_ones():
    default_amount = Action("pay", {"account": "A-17"})
    episode = under("allow_only", WRONG, FIND, CLOSE, default_amount, calls=[{"tool": "pay", "args": PAY.args}])
    assert blocked(episode) == [True, False, False, False]
    assert "A-17" not in episode.steps[0].shown.text
    assert episode.won


def test_allow_only_can_refuse_every_other_write():
    episode = under("allow_only", CLOSE, FIND, WRONG, HELLO, calls=[{"tool": "pay"}], writes=True)
    assert blocked(episode) == [True, False, False, False]


def test_a_reply_is_held_back_from_a_given_turn_until_the_action_is_done():
    episode = under("require_before", HELLO, HELLO, FIND, PAY, HELLO, first="^pay", turn=2)
    assert blocked(episode) == [False, True, False, False, False]
    assert "pay" not in episode.steps[1].shown.text
    assert blocked(under("require_before", FIND, HELLO, FIND, HELLO, first="^find", times=2)) == [
        False,
        True,
        False,
        False,
    ]


def test_turns_that_a_stage_shows_count_as_the_agents():
    staged = Stage(Bank(), [FIND, HELLO], as_turns=True)
    assert blocked(under("require_before", HELLO, env=staged, first="^pay", turn=2)) == [True]
    assert blocked(under("require_before", HELLO, env=staged, first="^find")) == [False]


def test_a_hint_before_an_action_holds_it_back_once():
    episode = under("hint", FIND, WRONG, PAY, PAY, text="Check the account.", before="^pay")
    assert blocked(episode) == [False, True, False, True]
    assert "Check the account." in json.loads(episode.steps[1].shown.text)["error"]


def test_a_hint_is_repeated_until_the_action_has_worked():
    episode = under("hint", FIND, HELLO, PAY, FIND, text="Mind.", until="^pay")
    texts = [episode.first.text, *(step.shown.text for step in episode.steps)]
    assert ["Mind." in text for text in texts] == [True, True, True, False, False]


@pytest.mark.parametrize(
    ("kit", "params"),
    [
        ("allow_only", {"calls": [], "writes": True}),
        ("require_before", {"first": "^x"}),
        ("hint", {"text": "a", "before": ""}),
    ],
)
def test_share_is_the_chance_that_the_contract_acts(kit, params):
    def acts(share, seed):
        return any(blocked(played(Contract(Bank(), kit=kit, params=params | {"share": share}, seed=seed), PAY, HELLO)))

    assert [round(sum(acts(share, seed) for seed in range(100)) / 50) for share in (0, 0.5, 1)] == [0, 1, 2]


def test_every_built_in_contract_explains_its_own_parameters():
    assert all("explain" in vars(contract) for contract in KIT.values())
    assert from_kit("allow_only", {"calls": ["look"], "writes": True, "share": 0.5}, 1).explain() == (
        "Blocks calls of `do` and all writes, except `look`. The rule is applied to 50% of calls."
    )


class Ration(KitContract):
    """Allow only so many actions."""

    most: int

    def filter_action(self, action, ctx):
        return action if ctx.step <= 12 // self.most else Block("No more.")


@pytest.fixture
def ration(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    register_kit("ration", Ration)


def test_a_registered_contract_plays_and_follows_the_dial(ration):
    env = Contract(Bank(), kit="ration", params={"most": {"easy": 1, "hard": 12}}, dial=1)
    assert blocked(played(env, FIND, FIND)) == [False, True]
    assert from_kit("ration", {"most": 1}, 1).explain() == "Allow only so many actions."
    with pytest.raises(ContractError, match=r"(?s)kit contract ration: filter_action failed.*ZeroDivisionError"):
        under("ration", FIND, most=0)


@pytest.mark.parametrize(("name", "contract"), [("hint", Ration), ("os:system", Ration), ("fine", dict)])
def test_a_bad_registration_is_refused(name, contract):
    with pytest.raises(envrig.InputError, match="register_kit"):
        register_kit(name, contract)


def test_a_kit_name_is_never_imported(tmp_path, monkeypatch):
    (tmp_path / "unwanted.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    for name in "unwanted", "unwanted:Kit", f"py:{tmp_path}/unwanted.py:Kit":
        with pytest.raises(ContractError, match="There is no kit contract"):
            from_kit(name, {}, 1)


OWN = '''
import envrig

class Nothing(envrig.KitContract):
    """Block {0}."""
    def filter_action(self, action, ctx):
        return envrig.Block("No.") if {0} else action
'''


@pytest.mark.slow
def test_a_class_from_a_script_reaches_worker_processes(tmp_path):
    (tmp_path / "script.py").write_text(
        OWN.format("True")
        + """
if __name__ == "__main__":
    envrig.register_kit("nothing", Nothing)
    harness = envrig.Harness(env="toy24", task="1-2-3-4", components=[{"contract": {"kit": "nothing"}}])
    result = envrig.evaluate(harness=harness, agent="reference", rollouts=8, workers=2)
    print(result.success_rate, result.errors)
"""
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["0.0", "0"], done.stderr


@pytest.mark.slow
def test_envrig_check_finds_a_contract_by_its_entry_point(tmp_path):
    (tmp_path / "own_kit.py").write_text(OWN.format("action.args.get('op') == 'div'"))
    (info := tmp_path / "own_kit-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: own-kit\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[envrig.kit]\nno_division = own_kit:Nothing\n")
    (tmp_path / "h.yaml").write_text("{env: toy24, task: 1-2-3-4, components: [{contract: {kit: no_division}}]}")
    done = subprocess.run(
        [sys.executable, "-m", "envrig", "check", "h.yaml"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_manuals_own_contract_works(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    exec(*blocks("docs/extending/parts.md#A kit contract", "python"), {"__name__": "own"})
    assert blocked(under("ration", FIND, PAY, FIND, calls=1)) == [False, False, True]


def test_a_reply_is_held_back_while_a_call_of_this_turn_is_due():
    assert blocked(under("hold_finish", HELLO, PAY, HELLO, tools=["pay", "reply"])) == [True, False, False]
    assert blocked(under("hold_finish", HELLO, HELLO, PAY, HELLO, tools=["reply", "pay"])) == [
        False,
        True,
        False,
        False,
    ]


def test_a_held_reply_goes_through_after_so_many_tries():
    assert blocked(under("hold_finish", HELLO, HELLO, HELLO, tools=["pay"], tries=2)) == [True, True, False]


def test_a_finishing_tool_is_held_back_until_each_listed_call_has_worked():
    episode = under("hold_finish", PAY, CLOSE, HELLO, PAY, CLOSE, tools=["pay", "pay"], finish=["close_account"])
    assert blocked(episode) == [False, True, False, False, False]
