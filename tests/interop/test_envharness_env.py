import json
from pathlib import Path

import pytest

import envrig
from envrig import Action, InputError, import_envharness
from envrig.runtime.lookup import Source

FILE = Path(__file__).with_name("safe_env.py")
SAFE, FORGETFUL = f"py:{FILE}:Safe", f"py:{FILE}:ForgetfulSafe"
PULL = Action("pull")


def turn(by):
    return Action("turn", {"by": by})


async def cracker(session):
    """Gives up if an answer does not show the dial."""
    while (words := session.observation.text.split())[0] == "dial":
        left = int(words[-1]) - int(words[-3])
        await session.step(turn(min(left, 3)) if left else PULL)


def test_a_seven_method_class_plays_with_its_own_tools_options_and_verifier():
    episode = envrig.play([turn(9), turn(2), PULL], env=SAFE, task="0", options={"mark": 2})
    assert (episode.goal, episode.first.text, episode.stop) == ("Open the safe.", "dial 0 mark 2", "done")
    assert [step.refused for step in episode.steps] == [True, False, False]
    assert episode.verdict == envrig.Verdict(True, 1.0)
    assert not envrig.play([PULL], env=SAFE, task="0").won


def test_a_tool_without_a_schema_gets_one_from_its_signature():
    pull = Source.of(SAFE).make().tools[1]
    assert pull.parameters == {"type": "object", "properties": {"hard": {"type": "boolean"}}, "required": []}


def test_its_tasks_are_seeds_and_the_splits_share_none():
    env = Source.of(SAFE).make()
    assert not set(env.tasks("train")) & set(env.tasks("held_out"))
    assert len({env.reset(task, 0).text for task in env.tasks("train")}) > 1
    assert envrig.evaluate(env=SAFE, agent=cracker, limit=3).success_rate == 1


@pytest.mark.parametrize(("address", "trusted"), [(SAFE, True), (FORGETFUL, False)])
def test_saved_state_is_a_snapshot_only_if_it_holds_everything(address, trusted):
    env = Source.of(address).make()
    env.reset("1", 0)
    env.step(turn(1))
    snapshot = env.snapshot()
    assert (snapshot is not None) == trusted
    if trusted:
        env.step(turn(1))
        env.restore(snapshot)
        assert env.state()["dial"] == 1


def test_its_checkpoint_is_imported_and_its_rules_read_its_own_state(tmp_path):
    code = """class _Rules(Rules):
    def filter_action(self, action, env_state):
        if action.name == "pull" and env_state.dial != env_state.mark:
            return Blocked(reason=f"Stuck at step {env_state.step_count}.")
        return action
"""
    layers = [{"type": "setup", "state": {"actions": [{"name": "turn", "kwargs": {"by": 1}}]}}]
    layers.append({"type": "rules", "state": {"rules_code": code}})
    checkpoint = {
        "env": {"type": "safe", "state": {"reset_seed": 5, "reset_options": {"mark": 3}}},
        "harnesses": layers,
    }
    (tmp_path / "c.json").write_text(json.dumps(checkpoint))
    (imported,) = import_envharness(tmp_path / "c.json", out=tmp_path / "out").harnesses
    episode = envrig.play([PULL, turn(2), PULL], harness=imported.file, env=SAFE)
    assert (imported.task, episode.steps[0].shown.text, episode.won) == ("5", "Stuck at step 1.", True)


@pytest.mark.slow
def test_it_is_rigged_as_it_is():
    (harness,) = envrig.rig(env=SAFE, agent=cracker, task="0", max_rollouts=80).harnesses
    assert envrig.check(harness, env=SAFE).ok
    assert 0 < envrig.evaluate(env=SAFE, agent=cracker, harness=harness, rollouts=40).success_rate < 1


def test_a_class_that_lacks_a_method_is_told_which_it_needs():
    class Partial:
        def reset(self, seed, options): ...

    with pytest.raises(InputError, match=r"subclass envrig\.Env, or have EnvHarness's methods: reset, step"):
        envrig.play([], env=Partial, task="0")
