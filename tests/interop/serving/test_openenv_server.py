import asyncio
import json
import sys
import threading
from contextlib import AsyncExitStack

import pytest
from corridor import Corridor
from served import CORRIDOR, PATIENCE, STICKY, STICKY_WAY, WAY, command, connect, get, play, serving

import envrig
from envrig.cli import main


@pytest.fixture(scope="module")
def url():
    with serving(env=Corridor) as url:
        yield url


def rewards(answers):
    return [answer["reward"] for answer in answers]


def test_the_reward_comes_once_and_is_the_verdict(url):
    answers = play(url, WAY, task="3-a")
    assert rewards(answers) == [0, 0, 0, 1]
    assert [answer["done"] for answer in answers] == [False, False, False, True]
    assert answers[0]["observation"]["goal"] == "Reach the end."
    assert WAY[0] in answers[0]["observation"]["choices"]
    assert answers[-1]["metadata"]["is_success"] is True
    assert answers[-1]["observation"].keys() == {"text", "choices"}


def test_the_metric_decides_what_a_partial_score_earns(url):
    fall = [WAY[0], "open red 1"]
    assert rewards(play(url, fall, task="3-a")) == [0, 0, pytest.approx(1 / 3)]
    with serving(env=Corridor, metric="success") as strict:
        assert rewards(play(strict, fall, task="3-a")) == [0, 0, 0]


def test_an_agent_can_stop_early(url):
    last = play(url, [WAY[0], {"tool": "envrig_finish"}], task="2-a")[-1]
    assert (last["done"], last["reward"], last["metadata"]["stop"]) == (True, 0.5, "agent_stopped")


def test_a_reply_that_was_read_as_a_number_is_still_a_command(url):
    assert play(url, [{"text": 7}], task="3-a")[-1]["observation"]["text"] == "No such door."


def test_what_is_no_action_costs_a_step_and_the_episode_goes_on(url):
    answers = play(url, [{"door": "blue"}, {"tool": "fly"}, *WAY], task="3-a")
    assert "could not be read" in answers[1]["observation"]["text"]
    assert sum(rewards(answers)) == 1


def test_a_wrong_message_gets_an_error_and_the_session_goes_on(url):
    async def talk():
        async with connect(url) as client:
            await client.socket.send_str("{")
            errors = [await client.hear(), await client.ask("dance"), await client.ask("step", {"text": "look"})]
            errors += [await client.ask("reset", wrong) for wrong in ({"task": "x"}, {"seed": -1}, {"level": 2}, [1])]
            return errors, await client.play(WAY, task="3-a", episode_id="e1"), await client.ask("state")

    errors, answers, state = asyncio.run(talk())
    codes = ["INVALID_JSON", "UNKNOWN_TYPE", "EXECUTION_ERROR", *["VALIDATION_ERROR"] * 4]
    assert [error["code"] for error in errors] == codes
    assert "no task x" in errors[3]["message"]
    assert (answers[-1]["reward"], state) == (1, {"episode_id": "e1", "step_count": 3})


def test_a_folder_offers_its_harnesses_and_nothing_else(tmp_path):
    (tmp_path / "sticky.yaml").write_text(STICKY)
    (tmp_path / "two.yaml").write_text("env: Corridor\ntask: 1-b\ncomponents: [{chain: {then: [{task: 2-c}]}}]")
    with serving(env=Corridor, harness=tmp_path) as url:
        assert json.loads(get(f"{url}/tasks")[1]) == ["sticky", "two"]
        sticky = play(url, STICKY_WAY, harness="sticky")
        assert (sticky[1]["observation"]["text"], rewards(sticky)) == ("It sticks.", [0, 0, 0, 1])
        assert rewards(play(url, [WAY[0], *WAY[:2]], task="1-b")) == [0, 0, 0, 1]
        assert [play(url, [], seed=seed)[0]["metadata"]["name"] for seed in (0, 1, 2)] == ["sticky", "two", "sticky"]
        assert {play(url, [])[0]["metadata"]["name"] for _ in range(2)} == {"sticky", "two"}
        assert "Nothing is offered" in play(url, [], task="8-a")[0]["message"]


def test_the_schema_tells_commands_from_tool_calls(url):
    assert json.loads(get(f"{url}/schema")[1])["action"]["required"] == ["text"]
    with serving(env="toy24", task="1-2-3-4") as tools:
        assert json.loads(get(f"{tools}/schema")[1])["action"]["required"] == ["tool"]
        answers = play(tools, [{"tool": "stop", "args": {}, "metadata": {}}], task="1-2-3-4")
    assert "combine" in [tool["name"] for tool in answers[0]["observation"]["tools"]]
    assert answers[1]["done"]


def test_many_sessions_at_once_keep_their_episodes_apart(url):
    async def crowd():
        async with AsyncExitStack() as stack:
            clients = [await stack.enter_async_context(connect(url)) for _ in range(100)]
            return await asyncio.gather(
                *(c.play(WAY[: 1 + n % 3], task=f"{1 + n % 3}-{n}") for n, c in enumerate(clients))
            )

    ends = [answers[-1] for answers in asyncio.run(crowd())]
    assert [(end["metadata"]["task"], end["reward"]) for end in ends] == [(f"{1 + n % 3}-{n}", 1) for n in range(100)]


def test_an_environment_that_waits_holds_up_no_other_session():
    both = threading.Barrier(2, timeout=PATIENCE)

    class Meeting(Corridor):
        runs_in = "thread"

        def step(self, action):
            both.wait()
            return super().step(action)

    async def pair(url):
        async with connect(url) as one, connect(url) as other:
            return await asyncio.gather(one.play(WAY, task="3-a"), other.play(WAY, task="3-b"))

    with serving(env=Meeting) as url:
        assert [answers[-1]["reward"] for answers in asyncio.run(pair(url))] == [1, 1]


def test_a_crash_is_an_error_without_a_reward_and_its_cause_stays_on_the_server(tmp_path, capsys):
    class Brittle(Corridor):
        def step(self, action):
            raise RuntimeError("the answer is blue")

    with serving(env=Brittle, out=tmp_path) as url:
        last = play(url, WAY[:1], task="3-a")[-1]
    assert last.keys() == {"code", "message"}
    assert "blue" not in last["message"]
    assert "the answer is blue" in capsys.readouterr().err
    with pytest.raises(envrig.InputError, match="no finished episode"):
        envrig.diagnose(tmp_path)


def test_the_run_keeps_episodes_that_ended_or_were_given_up_but_not_those_cut_off(tmp_path):
    async def talk(url):
        async with connect(url) as client:
            await client.play(WAY, task="3-a")
            await client.play([], task="3-untried")
            await client.play(WAY[:1], task="3-given-up")
            await client.play(WAY[:1], task="3-closed")
            await client.socket.send_json({"type": "close"})
            await client.socket.receive(PATIENCE)

    with serving(env=Corridor, out=tmp_path) as url:
        asyncio.run(talk(url))
        play(url, WAY[:1], task="3-cut-off")
    with serving(env=Corridor, out=tmp_path) as url:
        play(url, WAY, task="3-a")
    found = envrig.diagnose(tmp_path)
    assert (found.episodes, found.won, found.lost) == (4, 2, 2)


def test_a_harness_that_cannot_start_is_reported_before_the_server_listens(tmp_path):
    (tmp_path / "h.yaml").write_text(STICKY.replace("open blue 0", "fly"))
    with pytest.raises(envrig.InputError, match="h cannot be started"), serving(env=Corridor, harness=tmp_path):
        pass


@pytest.mark.slow
def test_the_command_serves_with_a_token_file_as_windows_saves_it(tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    with command("serve", "--env", CORRIDOR, "--limit", 2, "--token-file", tmp_path / "token") as url:
        assert get(f"{url}/tasks")[0] == 401
        assert get(f"{url}/tasks", {"Authorization": "Bearer sesame"}) == (200, '["8-a", "8-b"]')


@pytest.mark.parametrize(
    ("package", "args", "extra"),
    [("mcp", ["--mcp"], "mcp"), ("gymnasium", ["--env", "gym:Taxi-v4", "--port", "0"], "gym")],
)
def test_a_missing_extra_is_named(package, args, extra, monkeypatch, capfd):
    monkeypatch.setitem(sys.modules, package, None)
    assert main(["serve", *args]) == 2
    assert f"envrig[{extra}]" in capfd.readouterr().err
