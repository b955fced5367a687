import pytest
from corridor import DOORS, Corridor, careless, right_door
from logged import say, write

import envrig

WIN = [f"open {DOORS[right_door(room)]} {room}" for room in range(2)]
LOSS = [WIN[0], "open black 1"]


class Short(Corridor):
    def tasks(self, split):
        return ["2-a", "2-b", "2-c"]


class Unwinnable(Short):
    """The certifier may not replay here, and takes an episode that was won as the witness."""

    deterministic = False

    def evaluate(self):
        return envrig.Verdict(False, 0)


def logged(task, commands, **facts):
    turns = [message for command in commands for message in (say("assistant", command), say("user", "A room."))]
    return {"task": task, "messages": [say("user", "Reach the end."), *turns], **facts}


def half_won(task="2-a", field="success"):
    return [logged(task, WIN, **{field: True}), logged(task, LOSS, **{field: False})] * 30


def rig(tmp_path, rows, **options):
    log = write(tmp_path / "log.jsonl", *rows)
    return envrig.rig(**{"env": Short, "agent": careless, "task": "2-a", "baseline": log, "max_rollouts": 60} | options)


def test_logs_are_the_baseline_and_the_user_is_told_what_was_used(tmp_path):
    unused = [logged("9-z", WIN, success=True), logged("2-b", WIN, success=True), logged("2-a", WIN)]
    result = rig(tmp_path, [*unused, *half_won(), logged("2-a", WIN, success=True)])
    (task,) = result.tasks
    assert (task.outcome, task.rollouts, task.before) == ("in_band", 0, 0.5)
    told = " ".join(result.warnings)
    for words in (
        "does not list ('9-z')",
        "1 of tasks that this run does not rig ('2-b')",
        "1 without an outcome",
        "1 beyond the first 60",
        "uses 60 logged episodes of 1 tasks",
        "cannot verify that they are of this agent",
    ):
        assert words in told


def test_the_outcome_may_be_in_a_named_field(tmp_path):
    with pytest.raises(envrig.InputError, match=r"no episode of these tasks with an outcome.*outcome='FIELD'"):
        rig(tmp_path, half_won(field="judged"))
    assert rig(tmp_path, half_won(field="judged"), outcome="judged").tasks[0].before == 0.5
    with pytest.raises(envrig.InputError, match="names no logs"):
        envrig.rig(env=Short, agent=careless, outcome="judged")


def test_a_log_of_other_tasks_is_refused_with_both_kinds_of_id(tmp_path):
    with pytest.raises(envrig.InputError, match=r"does not list \('maze-7'\).*ids like '2-a'"):
        rig(tmp_path, half_won("maze-7"))


@pytest.mark.parametrize("env", [Short, Unwinnable])
def test_a_logged_win_that_loses_on_replay_is_no_evidence(tmp_path, env):
    result = rig(tmp_path, [logged("2-a", LOSS, success=True)] * 20, env=env, agent="idle", max_rollouts=20, rounds=1)
    (task,) = result.tasks
    assert (task.before, task.rollouts > 0) == (0, True)
    assert all(list(map(str, harness.witness)) != LOSS for harness in result.harnesses)
    assert env is Short or not result.harnesses
    assert any("log.jsonl:1 is logged as a win, and loses" in w and "afresh: '2-a'" in w for w in result.warnings)


def test_losses_in_another_environment_are_not_taken_for_losses_in_this_one(tmp_path):
    messages = [say("assistant", None, tool_calls=[{"name": "refund"}]), say("tool", "Refunded.")]
    result = rig(tmp_path, [{"task": "2-a", "success": False, "messages": messages}] * 5, max_rollouts=4, rounds=1)
    assert any("an action that the environment lacks (refund())" in warning for warning in result.warnings)


def test_a_run_resumes_only_with_the_same_log(tmp_path):
    first = rig(tmp_path, half_won(), out=tmp_path / "run")
    assert rig(tmp_path, half_won(), out=tmp_path / "run").episodes == first.episodes == 60
    with pytest.raises(envrig.InputError, match="baseline_log"):
        rig(tmp_path, half_won()[::-1], out=tmp_path / "run")
