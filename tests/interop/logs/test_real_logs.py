"""Logs as other tools wrote them. The counts are those of the raw files."""

import json
import lzma
from collections import Counter

import pytest
from logged import only, steps

from envrig.interop.logs import read_logs


@pytest.fixture
def folder(shared):
    return shared / "data/agent-logs"


@pytest.mark.parametrize(
    ("name", "tasks", "won", "lost", "unknown", "turns", "stops"),
    [
        ("tau2-results.json", 1, 3, 1, 0, None, {"done": 4}),
        ("inspect.eval", 16, 11, 5, 0, 16, {"agent_stopped": 16}),
        ("swe-agent.traj", 1, 0, 0, 1, 12, {"agent_stopped": 1}),
        ("mini-swe-agent.traj.json", 1, 0, 0, 1, 10, {"agent_stopped": 1}),
        ("openhands-output.jsonl", 3, 0, 0, 3, 107, {"agent_stopped": 2, "max_steps": 1}),
        ("opentelemetry.json", 1, 0, 0, 1, 3, {"agent_stopped": 1}),
        ("langfuse.json", 1, 0, 0, 1, 2, {"agent_stopped": 1}),
        ("made-responses-items.jsonl", 2, 2, 2, 0, 20, {"agent_stopped": 4}),
        ("made-verifiers.jsonl", 2, 2, 2, 0, 16, {"agent_stopped": 4}),
        ("made-mini-swe-exit.traj.json", 1, 0, 0, 1, 5, {"max_steps": 1}),
    ],
)
def test_each_file_is_read_whole(folder, name, tasks, won, lost, unknown, turns, stops):
    log = read_logs(folder / name)
    episodes = log.episodes.values()
    assert Counter(e.verdict and e.won for e in episodes) == +Counter({True: won, False: lost, None: unknown})
    assert (len({e.task for e in episodes}), Counter(e.stop for e in episodes), log.skipped) == (tasks, stops, {})
    assert all(e.goal and e.steps for e in episodes)
    assert turns in (None, sum(len(e.steps) for e in episodes))
    assert ["has no outcome" in warning for warning in log.warnings] == [True] * bool(unknown)


def test_every_step_of_tau_bench_is_that_of_the_raw_file(folder):
    path = folder / "tau-bench-gpt-4o-airline.json.xz"
    log = read_logs(path)
    assert (sum(episode.won for episode in log.episodes.values()), log.warnings) == (84, ())
    for row, episode in zip(json.loads(lzma.decompress(path.read_bytes())), log.episodes.values(), strict=True):
        _, asked, *rest = row["traj"]
        assert (episode.task, episode.goal) == (str(row["task_id"]), asked["content"].strip())
        gold = [(action.tool, action.args) for action in log.references[episode.task]]
        assert gold == [(action["name"], action["kwargs"]) for action in row["info"]["task"]["actions"]]
        assert log.answers.get(episode.task, []) == row["info"]["task"]["outputs"]
        for step, said, answer in zip(episode.steps, rest[::2], rest[1::2], strict=True):
            calls = [
                (c["function"]["name"], json.loads(c["function"]["arguments"])) for c in said.get("tool_calls") or ()
            ]
            assert [(step.action.tool, step.action.args)] == (calls or [("reply", {"text": said["content"].strip()})])
            assert (step.shown.text, step.refused) == (answer["content"].strip(), answer["content"].startswith("Error"))


def test_every_answer_in_tau2_is_that_of_the_raw_file(folder):
    raw = json.loads((folder / "tau2-results.json").read_text(encoding="utf-8"))["simulations"]
    for simulation, episode in zip(raw, read_logs(folder / "tau2-results.json").episodes.values(), strict=True):
        heard = [message["content"].strip() for message in simulation["messages"] if message["role"] != "assistant"]
        assert [episode.goal, *(step.shown.text for step in episode.steps)] == heard


def test_a_trace_gives_each_call_once(folder):
    called, replied = steps(only(read_logs(folder / "langfuse.json")))
    assert called == 'get_weather(city="Tokyo") -> The weather in Tokyo is sunny.'
    assert replied.startswith('reply(text="The weather in Tokyo is currently sunny.')
    actions = only(read_logs(folder / "opentelemetry.json")).actions
    assert [action.tool for action in actions] == ["get_current_time", "write_file", "reply"]


def test_rejected_edits_and_failed_commands_are_refused(folder):
    def refused(name):
        return [number for number, step in enumerate(only(read_logs(folder / name)).steps, 1) if step.refused]

    assert (refused("swe-agent.traj"), refused("mini-swe-agent.traj.json")) == ([3, 6, 7, 8], [1, 8])


def test_the_folder_is_read_at_once(folder):
    assert len(read_logs(folder).episodes) == 236
