"""ATIF against Harbor's own models, which need Python 3.12. `.ci/harbor` runs these."""

import json
from pathlib import Path

import pytest
from corridor import Corridor
from scripted import Scripted, call

import envrig
from envrig import export_episodes
from envrig.interop.logs import read_logs

pytest.importorskip("harbor.models")

from harbor.models.trajectories import Agent, Observation, ObservationResult, Step, ToolCall, Trajectory
from harbor.models.trial.error_policy import ERROR_POLICIES
from harbor.models.trial.paths import TrialPaths
from harbor.models.trial.result import ExceptionInfo, TrialResult
from harbor.utils.trajectory_validator import TrajectoryValidator

MIXED = envrig.Harness(
    env="Corridor",
    task="2-a",
    components=[
        {"stage": {"actions": ["open blue 0"]}},
        {"contract": {"kit": "fail_first_try"}},
        {"chain": {"then": [{"env": "toy24", "task": "4-6-1-1"}]}},
    ],
)


def validated(run):
    result = export_episodes(run, format="atif")
    files, validator = sorted(Path(result.out).iterdir()), TrajectoryValidator()
    assert len(files) == result.episodes > 0
    for file in files:
        assert validator.validate(file), validator.get_errors()
    return [Trajectory.model_validate_json(file.read_bytes()) for file in files]


def test_a_models_episode_with_slips_blocks_and_a_chain_is_valid(tmp_path):
    door = call("do", {"text": "open green 1"})
    script = ["Hm.", call("fly"), door, door, call("combine", {"i": 0, "j": 1, "op": "mul"}), call("stop")]
    with Scripted(script) as server:
        envrig.evaluate(env=Corridor, harness=MIXED, agent=server.spec, out=tmp_path)
    (trajectory,) = validated(tmp_path)
    marks = [step.extra for step in trajectory.steps[1:4]]
    assert marks == [{"slip": "format"}, {"slip": "invalid"}, {"blocked": True}]
    assert (trajectory.extra["reward"], trajectory.agent.model_name) == (1, "scripted@server")
    assert trajectory.final_metrics.total_completion_tokens > 0


def test_a_rig_run_and_an_episode_without_steps_are_valid(tmp_path):
    envrig.rig(agent="random", task="move-bowl-desk-small", max_rollouts=30, band=(0.3, 0.8), out=tmp_path / "rig")
    assert {one.extra["purpose"] for one in validated(tmp_path / "rig")} == {"baseline", "measure"}
    envrig.evaluate(agent="idle", limit=1, out=tmp_path / "idle")
    assert [len(one.steps) for one in validated(tmp_path / "idle")] == [1]


def segment(command, copied=(), **more):
    steps = [Step(step_id=1, source="user", message="Fix the build.", is_copied_context=bool(copied))]
    for text in (*copied, command):
        made = ToolCall(tool_call_id="c", function_name="bash", arguments={"command": text})
        seen = Observation(results=[ObservationResult(source_call_id="c", content="done")])
        acted = {"tool_calls": [made], "observation": seen, "is_copied_context": text in copied}
        steps.append(Step(step_id=len(steps) + 1, source="agent", message="", **acted))
    return json.dumps(Trajectory(agent=Agent(name="a", version="1"), steps=steps, **more).to_json_dict())


def trial(folder, reward, exception=None):
    paths = TrialPaths(folder)
    paths.mkdir()
    result = TrialResult(
        task_name="build",
        trial_name=folder.name,
        trial_uri=folder.as_uri(),
        task_id={"path": "build"},
        task_checksum="0",
        config={"task": {"path": "build"}},
        agent_info={"name": "a", "version": "1"},
        verifier_result=None if reward is None else {"rewards": {"reward": reward}},
        exception_info=exception and ExceptionInfo.from_exception(type(exception, (Exception,), {})()),
    )
    paths.result_path.write_text(result.model_dump_json())
    paths.config_path.write_text(result.config.model_dump_json())
    (paths.agent_dir / "trajectory.json").write_text(segment("ls", continued_trajectory_ref="trajectory.cont-1.json"))
    (paths.agent_dir / "trajectory.cont-1.json").write_text(segment("make", copied=["ls"]))
    (paths.agent_dir / "own.json").write_text(json.dumps({"messages": [{"role": "user", "content": "Fix the build."}]}))
    (paths.verifier_dir / "ctrf.json").write_text(json.dumps({"results": {"tests": [{"trace": "> assert built"}]}}))
    return result


def test_a_job_is_read_as_one_episode_a_trial_with_the_verifiers_reward(tmp_path):
    trial(tmp_path / "won", 1)
    trial(tmp_path / "lost", 0)
    result = envrig.diagnose(tmp_path)
    assert (result.episodes, result.won, result.lost) == (2, 1, 1)
    (episode,) = read_logs(tmp_path / "won").episodes.values()
    assert (episode.task, [action.args["command"] for action in episode.actions]) == ("build", ["ls", "make"])


def test_a_trial_counts_exactly_where_harbor_holds_its_reward_valid(tmp_path):
    valid = {name: trial(tmp_path / name, 0, name).reward_valid for name in [*ERROR_POLICIES, "UnheardOfError"]}
    counted = {
        place.partition("/")[0]: episode.error is None for place, episode in read_logs(tmp_path).episodes.items()
    }
    assert counted == valid
    assert set(valid.values()) == {True, False}
