"""CPU time of one three-step episode: in envrig, as three bare SDK calls, and in other frameworks with no harness.

python benchmarks/scale_episode.py [--inspect VENV/bin/python] [--verifiers VENV/bin/python]

Each side has its own process, which is warmed up first. Its descendants count, such as the sandbox's workers. The
sides take turns, so that a change in the machine's speed reaches them all.

CPU includes the store and the report, and leaves out the server and Python's start.
"""

import asyncio
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from scale_common import AT_ONCE, HARNESS, HERE, PLAYED, arguments, cpu_seconds, model_server, seen_by, serve_meter


def with_envrig(url, episodes, folder):
    import envrig

    harness = envrig.Harness.model_validate(HARNESS)
    result = envrig.evaluate(harness=harness, agent=f"m@{url}", rollouts=episodes, concurrency=AT_ONCE, out=folder)
    assert result.mean_steps == len(PLAYED)
    assert Path(folder, "report.html").is_file()
    return round(result.success_rate * result.episodes)


def bare(url, episodes, _):
    """The very requests that envrig sent, through the SDK's faster backend."""
    import openai

    bodies, left, won = seen_by(url)["bodies"], iter(range(episodes)), []

    async def play(client):
        for _ in left:
            replies = [await client.chat.completions.create(**body) for body in bodies]
            won.append(PLAYED[-1] in replies[-1].choices[0].message.tool_calls[0].function.arguments)

    async def play_all():
        async with openai.AsyncOpenAI(base_url=url, api_key="-", http_client=openai.DefaultAioHttpClient()) as client:
            await asyncio.gather(*(play(client) for _ in range(AT_ONCE)))

    asyncio.run(play_all())
    return sum(won)


def cpu_of(side, url, episodes):
    before = cpu_seconds(side.pid)
    print(url, episodes, file=side.stdin, flush=True)
    won = side.stdout.readline().strip()
    assert won == str(episodes), f"{side.args} won {won or 'none'} of {episodes}"
    return cpu_seconds(side.pid) - before


def main():
    args = arguments(__doc__, episodes=500, peer_episodes=100, turns=2, inspect="", verifiers="").parse_args()
    commands = {name: ([sys.executable, __file__, name], args.episodes) for name in SIDES}
    for name in ("inspect", "verifiers"):
        if python := getattr(args, name):
            commands[name] = [python, HERE / f"scale_episode_{name}.py"], args.peer_episodes
    env = {**os.environ, "PYTHONPATH": str(HERE.parent / "src")}  # `house` needs no package
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with model_server() as url, ExitStack() as stack:
        sides = {name: stack.enter_context(subprocess.Popen(c, env=env, **pipes)) for name, (c, _) in commands.items()}
        for side in sides.values():
            cpu_of(side, url, AT_ONCE)
        spent = dict.fromkeys(sides, 0.0)
        for _ in range(args.turns):
            for name, (_, episodes) in commands.items():
                spent[name] += cpu_of(sides[name], url, episodes) / episodes / args.turns
    for name, seconds in spent.items():
        print(f"{name:10}{seconds * 1000:7.1f} ms an episode; envrig takes {spent['envrig'] / seconds:.2f} times that")


SIDES = {"envrig": with_envrig, "bare": bare}

if __name__ == "__main__":
    serve_meter(SIDES[sys.argv[1]]) if sys.argv[1:] and sys.argv[1] in SIDES else main()
