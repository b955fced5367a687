"""ATIF from other agents, and EnvHarness's traces. tests/harbor holds the same reader to Harbor's own models."""

import json

import pytest

from envrig import Action, InputError, Verdict, diagnose
from envrig.core.episode import InvalidTurn
from envrig.interop.logs import read_logs


def atif(*steps, **more):
    steps = [{"source": "system", "message": "Be brief."}, {"source": "user", "message": "Fix the build."}, *steps]
    return {"schema_version": "ATIF-v1.6", "agent": {"name": "a", "version": "1"}, "steps": steps, **more}


def running(*commands, answers):
    calls = [{"tool_call_id": c, "function_name": "bash", "arguments": {"command": c}} for c in commands]
    results = [{"source_call_id": call, "content": text} for call, text in answers]
    return {"source": "agent", "message": "On it.", "tool_calls": calls, "observation": {"results": results}}


def traced(*steps, **more):
    candidate = {"rules_code": "", "in_env_actions": []}
    return {"episode_id": "e", "task_id": "alf", "rollout_seed": 7, "candidate": candidate, "steps": steps, **more}


def did(command, answer, **more):
    text = f"Task: Your task is to: cool a pan.\n\n{answer}\n\nAdmissible commands: look, {command}"
    seen = {"text": text, "data": {"goal_text": "Your task is to: cool a pan."}}
    return {"raw_action": {"name": "do", "kwargs": {"text": command}}, "filtered_observation": seen, **more}


@pytest.fixture
def read(tmp_path):
    def write_and_read(*records, between="\n"):
        (tmp_path / "log.jsonl").write_bytes(between.join(map(json.dumps, records)).encode())
        return list(read_logs(tmp_path / "log.jsonl").episodes.values())

    return write_and_read


def test_each_result_goes_to_its_call(read):
    step = running("ls", "make", answers=[("make", [{"type": "text", "text": "Error: no rule"}]), ("ls", "a.c")])
    (episode,) = read(atif(step, extra={"reward": 0, "task": "build"}))
    assert (episode.task, episode.goal, episode.verdict) == ("build", "Fix the build.", Verdict(False, 0))
    assert [(s.action.args["command"], s.shown.text, s.refused) for s in episode.steps] == [
        ("ls", "a.c", False),
        ("make", "Error: no rule", True),
    ]


def test_an_agent_without_tool_calls_is_read_from_its_text(read):
    (episode,) = read(atif({"source": "agent", "message": "```bash\nls\n```"}, {"source": "user", "message": "a.c"}))
    assert (episode.actions, episode.steps[0].shown.text, episode.verdict) == (
        [Action("do", {"text": "ls"})],
        "a.c",
        None,
    )


def test_a_trace_gives_its_blocks_refusals_and_slips(read):
    steps = [
        did("look", "[blocked] No.", blocked_reason="No."),
        did("go to pan", "Nothing happens.", info={"effective": False}),
        did("fly", "[unknown tool]", info={"error": "unknown_tool"}),
    ]
    (episode,) = read(traced(*steps, success=False))
    blocked, refused, slip = episode.steps
    assert (episode.task, episode.goal, episode.verdict) == ("alf/7", "cool a pan.", Verdict(False, 0))
    assert (blocked.blocked, refused.refused, refused.shown.text, slip.slip) == (
        True,
        True,
        "Nothing happens.",
        InvalidTurn.INVALID,
    )


def test_a_loop_in_traces_is_found_and_an_outage_is_no_loss(read, tmp_path):
    looping = traced(*[did("go to pan", "Nothing happens.", info={"effective": False})] * 6, success=False)
    read(looping, looping, traced(success=False, error="HTTP 500"))
    result = diagnose(tmp_path / "log.jsonl")
    assert (result.lost, result.findings[0].weakness) == (2, "loops")


@pytest.mark.parametrize("between", ["\r", "\r\n", ""])
def test_no_episode_is_lost_to_the_way_lines_end(read, between):
    assert [episode.task for episode in read(*(traced(rollout_seed=n) for n in (1, 2.0)), between=between)] == [
        "alf/1",
        "alf/2",
    ]


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ({**atif(), "steps": "none"}, "must be a list of objects"),
        (atif(extra={"reward": 7}), "Scale it"),
        (traced({"raw_action": "look"}), "raw_action"),
    ],
)
def test_a_bad_trajectory_is_refused_with_its_line(read, record, words):
    with pytest.raises(InputError, match=rf"log\.jsonl:2: .*{words}"):
        read(atif(), record)
