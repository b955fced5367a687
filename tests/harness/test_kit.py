import pytest
from harness.vault import COMMANDS, WIN, Vault, play, texts

from envrig.core.errors import ContractError
from envrig.core.types import Action
from envrig.envs.toy24 import Toy24
from envrig.harness.contract import Contract
from envrig.harness.kit import KIT
from envrig.harness.kit.patterns import matches, replace
from envrig.harness.spec import Tied


def kit(name, env=None, seed=0, dial=1.0, **params):
    return Contract(env or Vault(), kit=name, params=params, seed=seed, dial=dial)


def blocks(episode):
    return [step.blocked for step in episode.steps]


def test_a_block_costs_a_step_and_leaves_the_world_alone():
    vault = Vault()
    (step,) = play(kit("block", vault, pattern="^OP", message="Locked."), "open").steps
    assert (step.shown.text, step.shown.choices, step.effects) == ("Locked.", tuple(COMMANDS), ())
    assert vault.received == []


def test_require_before_waits_for_an_action_that_worked():
    episode = play(kit("require_before", action="leave", first="take"), "take", "leave", *WIN)
    assert blocks(episode) == [False, True, False, False, False]
    assert episode.won


def test_require_before_never_blocks_the_action_it_waits_for():
    assert blocks(play(kit("require_before", action=".", first="look"), "open", "look", "open")) == [True, False, False]


def test_only_actions_that_worked_count_as_repeats():
    env = kit("refuse_repeats", kit("fail_first_try", pattern="open"), hide=True)
    episode = play(env, "take", "open", "open", "take", "take")
    assert blocks(episode) == [False, True, False, False, True]
    assert episode.steps[-1].shown.choices == ("look", "close", "leave")


def test_a_flaky_action_yields_to_retries_and_is_flaky_again_after_a_reset():
    env = kit("fail_first_try", pattern="open", tries=2)
    for _ in range(2):
        assert blocks(play(env, "look", *["open"] * 4)) == [False, True, True, False, False]


def test_text_is_shortened_and_redacted_while_the_record_keeps_the_truth():
    (step,) = play(kit("shorten", kit("redact", pattern="YOU", replacement=r"\1"), chars=5), "open").steps
    assert (step.shown.text, step.effects[0].observation.text) == (r"\1 op…", "You open.")


def test_thinning_spares_what_is_kept_or_unmatched_and_hidden_choices_still_work():
    episode = play(kit("thin_choices", share=1, pattern="o", keep=["Close"]), *WIN)
    assert episode.first.choices == ("close", "take", "leave")
    assert episode.won


def test_thinning_never_hides_everything():
    assert len(play(kit("thin_choices", share=1)).first.choices) == 1


def test_an_outer_contract_hides_choices_in_an_inner_ones_block():
    episode = play(kit("withhold_choices", kit("block", pattern="open")), "open")
    assert (episode.first.choices, episode.steps[0].shown.choices, blocks(episode)) == (None, None, [True])


def test_a_hint_comes_first_or_after_a_matching_action():
    opening, later = (play(kit("hint", text="Psst.", when=when), "look", "open") for when in (None, "open"))
    assert [opening.first.text, *texts(opening)] == ["A vault, seed 0.\nPsst.", "You look.", "You open."]
    assert [later.first.text, *texts(later)] == ["A vault, seed 0.", "You look.", "You open.\nPsst."]


@pytest.mark.parametrize("steps", [Tied(easy=20, hard=3), {"easy": 20, "hard": 3}])
def test_a_tied_budget_is_rounded(steps):
    assert len(play(kit("step_budget", dial=0.1, steps=steps), *["look"] * 30).steps) == 18


@pytest.mark.parametrize(
    ("name", "params", "happened"),
    [
        ("require_before", {"action": "look", "first": "open"}, lambda e: e.steps[0].blocked),
        ("refuse_repeats", {}, lambda e: e.steps[1].blocked),
        ("fail_first_try", {}, lambda e: e.steps[0].blocked),
        ("redact", {"pattern": "vault"}, lambda e: "vault" not in e.first.text),
        ("thin_choices", {}, lambda e: "look" not in e.first.choices),
        ("withhold_choices", {}, lambda e: e.first.choices is None),
        ("hint", {"text": "Psst"}, lambda e: "Psst" in e.first.text),
    ],
)
def test_share_is_a_probability_and_raising_it_only_adds(name, params, happened):
    low, high = (
        {seed for seed in range(400) if happened(play(kit(name, seed=seed, share=share, **params), "look", "look"))}
        for share in (0.25, 0.5)
    )
    assert 70 < len(low) < 130
    assert low < high


def test_patterns_and_keep_work_on_tool_calls():
    thinned = kit("thin_choices", Toy24(), share=1, keep=[Action("stop"), {"tool": "reset"}])
    env = kit("block", thinned, pattern='op="div"')
    episode = play(env, *(Action("combine", {"i": 0, "j": 1, "op": op}) for op in ("div", "add")), task="3-3-7-7")
    assert blocks(episode) == [True, False]
    assert episode.first.choices == (Action("reset"), Action("stop"))


def test_a_snapshot_holds_what_a_contract_remembers():
    play(env := kit("fail_first_try"))
    snapshot, look = env.snapshot(), Action("do", {"text": "look"})
    for _ in range(2):
        assert [env.step(look).blocked, env.step(look).blocked] == [True, False]
        env.restore(snapshot)


def test_patterns_that_hang_a_backtracking_engine_are_answered():
    assert not matches("(a+)+$", "a" * 100_000 + "b")
    assert set(replace("a(.*z)?", "-", "a" * 20_000)) == {"-"}


def test_redacting_copes_with_empty_matches_and_any_character():
    assert replace("É*", "_", "café \ud800") == "caf_ ?"


@pytest.mark.parametrize(
    ("name", "params", "words"),
    [
        ("blok", {}, "Did you mean `block`"),
        ("block", {"patern": "a"}, "`pattern` is missing.*Did you mean `pattern`"),
        ("block", {"pattern": "run("}, "not a usable regular expression"),
        ("block", {"pattern": "^(?!go)"}, "look-ahead"),
        ("block", {"pattern": "(a{1000}){1000}"}, "not a usable regular expression"),
        ("hint", {"text": "a", "share": {"easy": 0, "hard": 2}}, "`share` is 2.0"),
        ("shorten", {"chars": {"easy": 5}}, "`chars`"),
    ],
)
def test_bad_parameters_make_a_contract_invalid(name, params, words):
    with pytest.raises(ContractError, match=words) as caught:
        kit(name, **params)
    assert caught.value.kind == "invalid"


def test_each_kit_contract_describes_itself():
    for model in KIT.values():
        schema = model.model_json_schema()
        assert schema["properties"]
        assert "\n" not in schema["description"].partition("\n\n")[0], "the designer is shown the first line"
