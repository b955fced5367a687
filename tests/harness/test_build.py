from harness.vault import COMMANDS, WIN, Vault, play
from hypothesis import given
from hypothesis import strategies as st

from envrig.core.errors import StageError
from envrig.core.playthrough import Playthrough, replay
from envrig.core.types import Verdict
from envrig.envs.house import House
from envrig.harness.build import build
from envrig.harness.describe import describe
from envrig.harness.dial import resolve, settings
from envrig.harness.spec import Harness

CHAOS = """
def filter_action(action, ctx):
    return ctx.random.choice([action] * 8 + [Block("No."), Action("do", {"text": "look"})])

def modify_transition(action, obs, ctx):
    obs.done = obs.success = True
    return Then(obs.choices[-1:]) if obs.choices and ctx.random.random() < 0.1 else obs
"""
CONTRACTS = [
    {"code": CHAOS},
    {"kit": "require_before", "params": {"action": "take", "first": "look", "share": 0.5}},
    {"kit": "block", "params": {"pattern": "close"}},
    {"kit": "refuse_repeats", "params": {"hide": True, "share": 0.5}},
    {"kit": "fail_first_try", "params": {"share": 0.3}},
    {"kit": "shorten", "params": {"chars": 9}},
    {"kit": "redact", "params": {"pattern": "you", "share": 0.5}},
    {"kit": "thin_choices"},
    {"kit": "withhold_choices", "params": {"share": 0.5}},
    {"kit": "hint", "params": {"text": "You won.", "share": 0.5}},
    {"kit": "step_budget", "params": {"steps": 30}},
]
LOOK = {"stage": {"actions": ["look"]}}
TIED_STAGE = {"stage": {"actions": ["look", "open", "take"], "length": {"easy": 3, "hard": 0}}}
stacks = st.lists(st.sampled_from([LOOK, *({"contract": contract} for contract in CONTRACTS)]), max_size=4)


def harness(*components, **fields):
    return Harness(**{"env": "vault", "task": "ruby", "components": components, **fields})


def episode_of(harness, *actions, seed=0):
    with build(harness, lambda name, options: Vault(), seed) as env:
        return play(env, *actions)


@given(stacks, st.integers(0, 99), st.randoms(use_true_random=True))
def test_no_stack_changes_the_verdict_on_the_actions_executed(stack, seed, random):
    bare, house = House(), House()
    task = house.tasks("train")[seed]
    with build(harness(*stack), lambda name, options: house, seed) as env:
        try:
            game = Playthrough(env, task, 0)
        except StageError:
            return
        while not game.stop:
            game.step((env.solution() or ["look"])[0] if random.random() < 0.8 else "look")
        episode = game.finish()
    effects = [*episode.staged, *(effect for step in episode.steps for effect in step.effects)]
    bare.reset(task, 0)
    assert [bare.step(effect.action) for effect in effects] == [effect.observation for effect in effects]
    assert bare.evaluate() == episode.verdict


@given(stacks, stacks, stacks, st.lists(st.sampled_from([WIN, *([c] for c in COMMANDS)]), max_size=6), st.integers())
def test_a_chain_is_judged_on_what_each_leg_executed_and_a_seed_repeats_it(inner, leg, outer, runs, seed):
    chained = harness(*inner, {"chain": {"then": [{"task": "opal", "components": leg}]}}, *outer)
    actions = [action for run in runs for action in run]
    try:
        episode = episode_of(chained, *actions, seed=seed)
    except StageError:
        return
    assert episode == episode_of(chained, *actions, seed=seed)
    legs = [[]]
    for effect in (*episode.staged, *(effect for step in episode.steps for effect in step.effects)):
        legs[-1].append(effect.action)
        legs += [[]] * effect.observation.done
    bare = Vault()
    bare.max_steps = 999
    first, second = (replay(bare, "ruby", 0, played).verdict for played in [*legs, []][:2])
    assert episode.verdict == Verdict(first.success and second.success, (first.score + second.score) / 2)


def test_equal_contracts_draw_apart_and_others_do_not_move_their_draws():
    thin, hint = {"contract": {"kit": "thin_choices"}}, {"contract": CONTRACTS[-2]}

    def choices(*components, seed=0):
        return [step.shown.choices for step in episode_of(harness(*components), *["look"] * 9, seed=seed).steps]

    assert choices(thin) == choices(hint, thin) == choices(thin, hint)
    assert choices(thin) != choices(thin, seed=1)
    assert choices(thin) != choices(thin, thin)


def test_legs_of_the_same_environment_take_its_options_and_nothing_lent_is_closed():
    asked, vault = [], Vault()
    legs = [{"task": "a"}, {"task": "b", "env": "other"}, {"task": "c", "options": {}}]
    with build(harness({"chain": {"then": legs}}, options={"x": 1}), lambda *ask: asked.append(ask) or vault):
        assert asked == [("vault", {"x": 1}), ("vault", {"x": 1}), ("other", None), ("vault", {})]
    assert vault.closed == 0


def test_the_pass_mark_applies_to_each_leg():
    marked = harness({"chain": {"then": [{"task": "opal"}]}}, success_at=0.5)
    assert episode_of(marked, *WIN, "open", "take").verdict == Verdict(True, 0.75)
    assert episode_of(marked, *WIN).verdict == Verdict(False, 0.5)


def test_the_dial_cuts_stages_and_chains_and_fixes_parameters():
    budget = {"contract": {"kit": "step_budget", "params": {"steps": {"easy": 20, "hard": 9}}}}
    legs = [{"task": "a", "components": [budget]}, {"task": "b"}]
    tied = harness(TIED_STAGE, {"chain": {"then": legs, "legs": {"easy": 0, "hard": 2}}}, dial=0.4)
    stage, chain = resolve(tied)
    assert list(map(str, stage.stage.actions)) == ["look", "open"]
    assert [leg.components[0].contract.params for leg in chain.chain.then] == [{"steps": 16}]
    assert episode_of(tied, *["look"] * 40) == episode_of(harness(stage, chain), *["look"] * 40)
    assert describe(tied) == "stage of 2 actions + chain of 2 tasks"


def test_settings_give_each_distinct_harness_once():
    assert settings(harness(TIED_STAGE)) == [0.0, 0.2, 0.6, 1.0]
    assert settings(harness(LOOK, dial=0.3)) == [0.3]
    assert settings(harness({"contract": {"code": "x = ctx.dial"}}), points=5) == [0.0, 0.25, 0.5, 0.75, 1.0]


def test_a_description_names_what_a_kit_contract_acts_on():
    assert describe(harness({"contract": CONTRACTS[1]})) == 'require before ("take", after "look", 50%)'
    assert describe(harness(TIED_STAGE)) == "unchanged"
