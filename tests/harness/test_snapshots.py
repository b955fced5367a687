"""A Stage is played once for each instance, and restored after that. No result may show it."""

from collections import Counter

import pytest
from corridor import Corridor, careless

import envrig

STAGE = {"stage": {"actions": ["open blue 0", "open green 1", "open red 2"]}}
CALLS = Counter()


class Replayed(Corridor):
    def reset(self, task, seed):
        CALLS["reset"] += 1
        return super().reset(task, seed)

    def step(self, action):
        CALLS[action.args["text"]] += 1
        return super().step(action)

    def state(self):
        return {"at": self.at}


class Restored(Replayed):
    def snapshot(self):
        return self.at  # and not `rooms`, which `reset` loads

    def restore(self, snapshot):
        self.at = snapshot


class OnAThread(Restored):
    runs_in = "thread"


class Unrepeatable(Restored):
    deterministic = False


class Forgetful(Restored):
    def restore(self, snapshot):
        pass


class Raising(Restored):
    def restore(self, snapshot):
        raise OSError("the image is gone")


class Undoing(Corridor):
    """Its snapshot holds until the next reset, and it shows no state."""

    def reset(self, task, seed):
        self.log = [0]
        return super().reset(task, seed)

    def step(self, action):
        CALLS[action.args["text"]] += 1
        answer = super().step(action)
        self.log.append(self.at)
        return answer

    def snapshot(self):
        return len(self.log)

    def restore(self, snapshot):
        del self.log[snapshot:]
        self.at = self.log[-1]


def outcome(env, tasks=("5-a",), components=(STAGE,)):
    CALLS.clear()
    harnesses = [envrig.Harness(env="py", task=task, components=components) for task in tasks]
    result = envrig.evaluate(env=env, harness=harnesses, agent=careless, rollouts=12, concurrency=1)
    assert 0 < result.success_rate < 1
    return result.tasks, result.errors


@pytest.mark.slow
@pytest.mark.parametrize("env", [Restored, OnAThread])
def test_a_stage_is_played_once_where_there_are_snapshots(env):
    replayed = outcome(Replayed, ["5-a", "7-b"])
    assert (CALLS["reset"], CALLS["open blue 0"]) == (24, 24)
    assert outcome(env, ["5-a", "7-b"]) == replayed
    assert (CALLS["reset"], CALLS["open blue 0"]) == (2, 2)


@pytest.mark.parametrize("env", [Unrepeatable, Forgetful, Raising])
def test_a_snapshot_that_cannot_be_trusted_gives_way_to_replay(env):
    assert outcome(Replayed) == outcome(env)
    assert CALLS["open blue 0"] > 6  # forgetting does no harm, and shows nowhere, until an episode has moved on


def test_a_stage_above_a_contract_is_played_every_time():
    counting = "def filter_observation(obs, ctx):\n    ctx.memory['seen'] = ctx.step\n    return obs"
    outcome(Restored, components=[{"contract": {"code": counting}}, STAGE])
    assert CALLS["open blue 0"] == 12


def test_the_legs_of_a_chain_restore_each_its_own_task():
    components = [STAGE, {"chain": {"then": [{"task": "4-b", "components": [STAGE]}]}}]
    assert outcome(Replayed, ["5-a"], components) == outcome(Restored, ["5-a"], components)
    assert CALLS["open blue 0"] == 2


def test_without_a_state_to_check_a_snapshot_serves_until_the_next_reset():
    components = [STAGE, {"chain": {"then": [{"task": "4-b", "components": [STAGE]}]}}]
    assert outcome(Replayed, ["5-a"], components) == outcome(Undoing, ["5-a"], components)
    assert outcome(Replayed) == outcome(Undoing)
    assert CALLS["open blue 0"] == 1
