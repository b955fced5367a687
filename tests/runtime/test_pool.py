import pytest
from corridor import Corridor

import envrig
from envrig.envs.registry import BUILT_IN
from envrig.envs.toy24 import Toy24


class Remote(Corridor):
    local_options = ("program",)

    def __init__(self, program="true", server=None):
        pass


def open_remote(program="true", server=None):
    return Remote(program, server)


@pytest.fixture(params=[Remote, open_remote])
def remote(request, monkeypatch):
    """The environment under a name, as a benchmark has one."""
    monkeypatch.setattr("corridor.remote", request.param, raising=False)
    monkeypatch.setitem(BUILT_IN, "remote", "corridor:remote")
    return "remote"


@pytest.mark.parametrize("options", [{"program": "other"}, {"server": "scheme://place"}])
def test_only_the_user_sets_an_option_of_the_machine_or_an_address(remote, options):
    run = {"env": remote, "harness": envrig.Harness(env=remote, task="2-a", options=options), "agent": "reference"}
    with pytest.raises(envrig.InputError, match=f"sets remote's option '{min(options)}'.* only you may do"):
        envrig.evaluate(**run)
    assert envrig.evaluate(**run, options=options).success_rate == 1


def test_a_harness_may_set_an_option_of_the_machine_that_is_declared_safe(remote, monkeypatch):
    monkeypatch.setattr(Remote, "safe_options", ("program",))
    harness = envrig.Harness(env=remote, task="2-a", options={"program": "other"})
    assert envrig.evaluate(env=remote, harness=harness, agent="reference").success_rate == 1


@pytest.mark.slow
def test_only_a_self_contained_environment_plays_without_being_given():
    toy = envrig.Harness(env="toy24", task=Toy24().tasks("train")[0])
    assert envrig.evaluate(harness=toy, agent="reference").success_rate == 1
    with pytest.raises(envrig.InputError, match="gives the environment 'alfworld'"):
        envrig.evaluate(harness=envrig.Harness(env="alfworld", task="any"), agent="reference")


def test_an_oversized_observation_is_an_error_and_no_loss():
    class Flood(Corridor):
        def step(self, action):
            return envrig.Observation("x" * 2_000_001)

    result = envrig.evaluate(env=Flood, agent="reference", limit=1)
    assert (result.episodes, result.errors) == (0, 1)
    assert "step() returned an observation of 2,000,001 characters" in result.error_messages[0]


def test_instances_of_options_long_unused_are_closed():
    living, most = set(), []

    class Painted(Corridor):
        def __init__(self, colour=None):
            living.add(self)
            most.append(len(living))

        def close(self):
            living.remove(self)

    harnesses = [envrig.Harness(env="py", task="1-a", options={"colour": number}) for number in range(100)]
    assert envrig.evaluate(env=Painted, harness=harnesses, agent="reference").success_rate == 1
    assert max(most) < 70
    assert not living


def test_tools_may_be_unknown_until_a_task_is_loaded():
    class Unfolding(Corridor):
        @property
        def tools(self):
            return Corridor.tools * bool(self.rooms)

    assert envrig.evaluate(env=Unfolding, agent="reference", limit=1).success_rate == 1


def test_a_harness_may_name_alfworlds_engine(alfworld_dir):
    env = f"alfworld:{alfworld_dir}"
    (task,) = envrig.evaluate(env=env, agent="idle", limit=1).tasks
    harness = envrig.Harness(env="alfworld", task=task.task, options={"engine": "fast"})
    assert envrig.evaluate(env=env, harness=harness, agent="reference").success_rate == 1
