"""The side of scale_episode.py that runs in verifiers: the same task and calls, no envrig harness, its own traces.

verifiers' own `null` agent starts a program for every turn. This one calls from the same process, its cheapest way.
"""

import asyncio

import aiohttp
import verifiers.v1 as vf
from scale_common import AT_ONCE, STAGED, TASK, serve_meter
from verifiers.v1.cli.eval.runner import run_eval
from verifiers.v1.configs.cli.eval import EvalConfig
from verifiers.v1.runtimes import ProgramResult

from envrig.core.types import as_action
from envrig.envs.house import House

__all__ = ["HouseEnv", "HouseTasks", "InProcess"]
NAME = "scale_episode_verifiers"


class HouseTask(vf.Task[vf.TaskData]):
    pass


class HouseTasks(vf.Taskset[HouseTask, vf.TasksetConfig]):
    def load(self):
        yield HouseTask(vf.TaskData(name=TASK, prompt=None), self.config.task)


class HouseConfig(vf.EnvConfig):
    player: vf.AgentConfig = vf.AgentConfig()


class HouseEnv(vf.Env[HouseConfig]):
    async def run(self, task, agents):
        house = House()
        seen = opening = house.reset(TASK, 0)
        for command in STAGED:
            seen = house.step(as_action(command))
        lines = [opening.goal, opening.text]
        async with agents.player.interaction(task) as interaction:
            while not seen.done:
                segment = await interaction.turn("\n".join([*lines, seen.text, *seen.choices]))
                seen, lines = house.step(as_action(segment.last_reply)), []
        interaction.trace.record_reward("won", house.evaluate().score)


class InProcess(vf.Harness[vf.HarnessConfig]):
    SUPPORTS_RESUME, EXECUTES_CODE, NEEDS_CONTAINER = True, False, False
    http = None

    async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data):
        body = {"model": ctx.model, "messages": [{"role": m.role, "content": m.content} for m in data.prompt]}
        headers = {"Authorization": f"Bearer {secret}"}
        async with self.http.post(f"{endpoint}/chat/completions", json=body, headers=headers) as answer:
            await answer.json()
        return ProgramResult(exit_code=0, stdout="", stderr="")


def play(url, episodes, folder):
    player = {"harness": {"id": NAME}, "runtime": {"type": "subprocess"}}
    config = EvalConfig.model_validate(
        {
            "env": {"taskset": {"id": NAME}, "player": player},
            "model": "m",
            "client": {"type": "eval", "base_url": url, "api_key_var": "NO_KEY"},
            "num_rollouts": episodes,
            "max_concurrent": AT_ONCE,
            "output_dir": folder,
            "rich": None,
            "push": False,
        }
    )

    async def run():
        async with aiohttp.ClientSession(raise_for_status=True) as InProcess.http:
            return await run_eval(config)

    return sum(trace.reward == 1 for episode in asyncio.run(run()) for trace in episode.traces)


if __name__ == "__main__":
    from scale_episode_verifiers import play  # verifiers finds the classes under the module's name

    serve_meter(play)
