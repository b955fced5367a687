"""Against OpenEnv's own client, and against servers built with its package. See .ci/openenv."""

import asyncio
import json
import socket
import threading
from contextlib import contextmanager
from random import Random

import pydantic
import pytest
from corridor import Corridor
from docs_examples import blocks, commands
from pydantic_core import PydanticCustomError
from served import PATIENCE, STICKY, STICKY_WAY, WAY, command, serving

import envrig
from envrig.cli import main

pytestmark = pytest.mark.slow
openenv = pytest.importorskip("openenv")
fastmcp, uvicorn = map(pytest.importorskip, ("fastmcp", "uvicorn"))
their = pytest.importorskip("openenv.core.env_server")
DOCUMENTED = "http://127.0.0.1:8000"


class Move(their.Action):
    command: str


class Room(their.Observation):
    text: str
    goal: str = "Get out of the cellar."
    legal_actions: list[str] = pydantic.Field(default_factory=list)


class Cellar(their.Environment):
    """Four forks, whose ways the seed decides. Like most OpenEnv environments, it allows one session."""

    state = their.State()

    def reset(self, seed=None, episode_id=None, forks=4):
        self.ways, self.at = Random(seed).choices(["left", "right"], k=forks), 0
        return self._fork()

    def step(self, action, timeout_s=None):
        if action.command == "dig":
            raise RuntimeError("The roof fell in.")
        if action.command != f"go {self.ways[self.at]} at {self.at}":
            return Room(text="A dead end.", done=True, reward=0)
        self.at += 1
        return Room(text="Daylight.", done=True, reward=1) if self.at == len(self.ways) else self._fork()

    def _fork(self):
        return Room(text=f"Fork {self.at}.", legal_actions=[f"go {way} at {self.at}" for way in ("left", "right")])


class Guess(their.Action):
    number: int = pydantic.Field(ge=0, le=3)

    @pydantic.field_validator("number")
    @classmethod
    def _not_three(cls, number):
        if number == 3:
            raise PydanticCustomError("unlucky", "Three is unlucky")
        return number


class Sound(their.Observation):
    text: str


class Dial(their.Environment):
    state = their.State()

    def reset(self, seed=None, episode_id=None):
        return Sound(text="Turn the dial.")

    def step(self, action, timeout_s=None):
        return Sound(text="Click.", done=True, reward=action.number / 2)


class Counter(their.MCPEnvironment):
    state = their.State()

    def __init__(self):
        tools = fastmcp.FastMCP("counter")

        @tools.tool
        def add(amount: int) -> int:
            """Add to the count."""
            self.count += amount
            return self.count

        super().__init__(tools)

    def reset(self, seed=None, episode_id=None):
        self.count = 0
        return their.Observation(metadata={"task": "Count to 5."})

    async def step_async(self, action, timeout_s=None):
        seen = await super().step_async(action, timeout_s)
        seen.done = seen.reward = getattr(self, "count", 0) == 5
        return seen

    def _step_impl(self, action, timeout_s=None):
        raise NotImplementedError


@contextmanager
def their_server(*parts):
    server = uvicorn.Server(uvicorn.Config(their.create_app(*parts), log_level="critical"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield f"openenv:http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(PATIENCE)


@pytest.fixture(scope="module")
def cellar():
    with their_server(Cellar, Move, Room) as env:
        yield env


def test_their_clients_play_a_folder_at_once_and_get_the_right_rewards(tmp_path):
    (tmp_path / "sticky.yaml").write_text(STICKY)

    async def episode(url, actions):
        async with openenv.GenericEnvClient(base_url=url) as env:
            await env.reset(harness="sticky")
            results = [await env.step({"text": action}) for action in actions]
            return [result.reward for result in results], results[-1].done, (await env.state())["step_count"]

    async def crowd(url):
        return await asyncio.gather(*(episode(url, actions) for actions in [STICKY_WAY, ["open red 1"]] * 16))

    with serving(env=Corridor, harness=tmp_path, token="sesame") as url:
        played = asyncio.run(crowd(url.replace("://", "://envrig:sesame@")))
    assert played == [([0, 0, 1], True, 3), ([1 / 3], True, 1)] * 16


def test_their_client_raises_at_a_fault():
    class Brittle(Corridor):
        def evaluate(self):
            raise RuntimeError

    with serving(env=Brittle) as url, openenv.GenericEnvClient(base_url=url).sync() as env:
        env.reset(task="1-a")
        with pytest.raises(RuntimeError, match="has no reward"):
            env.step({"text": WAY[0]})


def test_the_manuals_server_and_client_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rig, serve, _ = commands("docs/guides/connect.md#OpenEnv")
    (example,) = blocks("docs/guides/connect.md#OpenEnv", "python")
    assert main(rig) == 0
    assert DOCUMENTED in example
    with command(*serve) as url:  # on a free port, since the last --port counts
        exec(example.replace(DOCUMENTED, url), names := {})
    found = envrig.diagnose("runs/served")
    assert (found.episodes, found.won) == (1, names["result"].reward)


def test_the_manual_rigs_their_server_for_the_learner(cellar, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rig = commands("docs/guides/connect.md#OpenEnv")[-1]
    rig[rig.index(f"openenv:{DOCUMENTED}")] = cellar
    assert main([*rig, "--json"]) == 0
    files = [task["harness"] for task in json.loads(capsys.readouterr().out)["tasks"] if task["outcome"] == "rigged"]
    assert files
    for file in files:
        assert envrig.play(envrig.load_harness(file).witness, harness=file, env=cellar).won
    assert main(["check", *files, "--env", cellar]) == 0


def test_resets_are_tasks_and_the_last_reward_decides(cellar):
    options = {"resets": [{"forks": 1}]}
    episodes = [envrig.play([f"go {way} at 0"], env=cellar, task="0", options=options) for way in ("left", "right")]
    assert sorted(episode.won for episode in episodes) == [False, True]
    first = episodes[0].first
    assert (first.goal, first.choices) == ("Get out of the cellar.", ("go left at 0", "go right at 0"))
    assert "go left" not in first.text


def test_their_exception_is_an_error_and_no_failure(cellar):
    async def digger(session):
        await session.step("dig")

    result = envrig.evaluate(env=cellar, agent=digger, limit=1, rollouts=1)
    assert (result.errors, result.success_rate) == (1, None)


def test_an_action_with_fields_is_a_tool_and_their_validators_refuse():
    with their_server(Dial, Guess, Sound) as env:
        half = envrig.play([envrig.Action("act", {"number": number}) for number in (3, 1)], env=env, task="0")
        enough = envrig.play([half.steps[1].action], env=env, task="0", options={"min_reward": 0.5})
    assert [choice.args["number"] for choice in half.first.choices] == [0, 1, 2, 3]
    assert (half.steps[0].refused, half.steps[0].shown.text) == (True, "Invalid action: Three is unlucky")
    assert (half.verdict, enough.won) == (envrig.Verdict(False, 0.5), True)


def test_their_mcp_tools_are_the_agents_tools():
    with their_server(Counter, their.CallToolAction, their.CallToolObservation) as env:
        episode = envrig.play([envrig.Action("add", {"amount": amount}) for amount in (2, "x", 3)], env=env, task="0")
    assert episode.first.text == "Count to 5."
    assert ([step.shown.text for step in episode.steps[::2]], episode.won) == (["2", "5"], True)
