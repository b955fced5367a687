"""`envrig serve --mcp` as a process, under the official client."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from docs_examples import blocks, commands
from served import CORRIDOR, PATIENCE, STICKY, STICKY_WAY, WAY

import envrig
from envrig.cli import main

pytestmark = pytest.mark.slow
NOISY = """
import os
from envrig import Env, Observation, Verdict

class Noisy(Env):
    def tasks(self, split): return ["a"]
    def reset(self, task, seed):
        print("starting")
        return Observation("Quiet.", goal="Shout.")
    def step(self, action):
        os.system("echo shout; cat")
        return Observation(f"{1 / int(action.args['text'])} \\ud800")
    def evaluate(self): return Verdict(False, 0)
"""


@pytest.fixture(autouse=True)
def mcp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pytest.importorskip("mcp")


@pytest.fixture
def launch(mcp):
    @asynccontextmanager
    async def launch(*args, env=CORRIDOR, **options):
        argv = ["-m", "envrig", "serve", "--mcp", "--env", env, "--out", "run", *args]
        with Path("log").open("a") as log:  # noqa: ASYNC230
            line = mcp.stdio_client(mcp.StdioServerParameters(command=sys.executable, args=argv), log)
            async with mcp.Client(line, read_timeout_seconds=PATIENCE, **options) as client:
                yield client

    return launch


async def say(client, tool, **args):
    result = await client.call_tool(tool, args)
    return result.content[0].text, result.is_error


async def names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


def test_agents_play_side_by_side_and_diagnose_reads_their_run(launch):
    Path("sticky.yaml").write_text(STICKY)

    async def winner():
        async with launch("--harness", "sticky.yaml") as client:
            assert await names(client) == ["do", "envrig_briefing", "envrig_finish"]
            assert "Reach the end." in client.instructions
            assert (await say(client, "do", door=1))[1]
            said = [(await say(client, "do", text=text))[0] for text in STICKY_WAY]
            assert said[0].startswith("It sticks.")
            assert said[-1] == "Room 3. Sign 5.\n\nThe episode is over. Call no more tools."
            assert (await say(client, "do", text="again"))[1]

    async def circler():
        async with launch("--task", "3-a") as client:
            for _ in range(8):
                await say(client, "do", text="open the door")
            assert "Steps left: 12." in (await say(client, "envrig_briefing"))[0]
            await say(client, "envrig_finish")

    async def both():
        await asyncio.gather(winner(), circler())

    asyncio.run(both())
    found = envrig.diagnose("run")
    assert (found.episodes, found.won, found.lost) == (2, 1, 1)
    assert "open the door" in str(found.findings)


def test_a_client_of_the_older_protocol_hears_of_a_chains_new_tools(launch):
    Path("h.yaml").write_text("{env: Corridor, task: 1-a, components: [chain: {then: [{env: toy24, task: 1-2-3-4}]}]}")
    heard = asyncio.Event()

    async def listen(message):
        if getattr(message, "method", "") == "notifications/tools/list_changed":
            heard.set()

    async def play():
        async with launch("--harness", "h.yaml", mode="legacy", message_handler=listen) as client:
            assert "The tools are now: combine" in (await say(client, "do", text=WAY[0]))[0]
            await asyncio.wait_for(heard.wait(), PATIENCE)
            assert "combine" in await names(client)
            for _ in range(3):
                await say(client, "combine", i=0, j=1, op="mul")
            await say(client, "stop")

    asyncio.run(play())
    assert envrig.diagnose("run").won == 1


def test_what_an_environment_prints_or_raises_stays_out_of_the_protocol(launch):
    Path("noisy.py").write_text(NOISY)

    async def play():
        async with launch(env="py:noisy.py:Noisy") as client:
            return [await say(client, "do", text=text) for text in "10"]

    fine, broken = asyncio.run(play())
    assert fine == ("1.0 ?", False)
    assert (broken[1], "Zero" in broken[0]) == (True, False)
    assert "shout" in Path("log").read_text()
    with pytest.raises(envrig.InputError, match="no finished episode"):
        envrig.diagnose("run")


def leave(how, *calls):
    """The log of a server that is left after these calls. The official client would kill one that is slow to exit."""
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "0"}}
    argv = [sys.executable, "-m", "envrig", "serve", "--mcp", "--env", CORRIDOR, "--out", "run"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*argv, "--task", "3-a", "--task", "3-b"], text=True, **pipes) as server:
        for number, (method, params) in enumerate([("initialize", hello), *(("tools/call", call) for call in calls)]):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(request), file=server.stdin, flush=True)
            assert "result" in json.loads(server.stdout.readline())
        how(server)
        assert server.wait(PATIENCE) == 0
        return server.stderr.read()


def test_an_agent_that_leaves_is_judged_unless_it_never_began_and_launches_take_turns():
    step = {"name": "do", "arguments": {"text": WAY[0]}}
    assert "3-a: lost with score 0.333333 after 1 steps" in leave(lambda server: server.stdin.close(), step)
    assert "nothing was recorded" in leave(lambda server: server.stdin.close())
    assert "3-b: lost" in leave(subprocess.Popen.terminate, step)
    assert envrig.diagnose("run").episodes == 2


def test_a_harness_that_breaks_does_not_take_every_launch():
    Path("broken.yaml").write_text(STICKY.replace("open blue 0", "fly"))
    Path("sticky.yaml").write_text(STICKY)
    argv = [sys.executable, "-m", "envrig", "serve", "--mcp", "--env", CORRIDOR, "--out", "run", "--harness"]

    def launch(*files):
        return subprocess.run([*argv, *files], stdin=subprocess.DEVNULL, capture_output=True).returncode

    assert [launch("broken.yaml"), launch("sticky.yaml", "broken.yaml")] == [1, 0]
    assert "had no effect" in Path("run/report.html").read_text(encoding="utf-8")


def test_an_option_of_the_other_server_is_refused(capsys):
    assert main(["serve", "--mcp", "--port", "0"]) == 2
    assert "--port is for the OpenEnv server" in capsys.readouterr().err


def test_the_manuals_settings_start_a_server_whose_episode_is_diagnosed(mcp, capsys):
    page = "docs/guides/connect.md#Serve over MCP"
    settings = json.loads(*blocks(page, "json"))["mcpServers"]["envrig"]
    command = str(Path(sys.executable).with_name(settings["command"]))

    async def play():
        async with mcp.Client(mcp.StdioServerParameters(command=command, args=settings["args"], env=os.environ)) as one:
            assert (await one.call_tool("envrig_briefing")).content[0].text.startswith("Goal: ")
            await one.call_tool("do", {"text": "look"})
            await one.call_tool("envrig_finish")

    asyncio.run(play())
    assert main([*commands(page)[0], "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["lost"] == 1
