"""What a curriculum adds to a training step, with 10,000 tasks and 512 groups of 8 out at once.

python benchmarks/curriculum_overhead.py [--modes background slow_designer waiting served] [--steps 6]

A step draws every group, lets a rollout of 2 s pass, and reports every group. The overhead is the CPU time inside
`draw` and `report`. So that a busy machine gives the same result, a rollout lasts until the curriculum has used 2 s of
CPU or is idle. The run is stored on disk. With `served`, every episode draws and reports over HTTP, and client and
server share one thread, so both are counted.

Episodes are real, of `house`, and are played while the curriculum stands still. A stand-in for the agent wins a task
with a fixed chance, which any harness raises to a half.
"""

import argparse
import asyncio
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from random import Random
from statistics import mean

import envrig
from envrig.api.serve_curriculum import serve_curriculum_async
from envrig.envs.house import House
from envrig.runtime.lookup import Source
from envrig.runtime.play import play_harness
from envrig.runtime.pool import EnvPool

TASKS, SIZE, ROLLOUT_SECONDS = 10_000, 8, 2.0
CHANCES = (0.02, 0.02, 0.1, 0.4, 0.9)


class Houses(House):
    """The tasks of `house`, each in many layouts."""

    def tasks(self, split):
        names = super().tasks(split)
        return [f"{names[number % len(names)]}#{number}" for number in range(TASKS)]

    def reset(self, task, seed):
        name, _, layout = task.partition("#")
        return super().reset(name, int(layout))


class SlowDesigner:
    """Takes 10 s for each draft, as a model might."""

    async def write(self, brief):
        await asyncio.sleep(10)
        if brief.refusals or not brief.reference:
            return None
        return envrig.Draft([envrig.Component(stage={"actions": brief.reference[:-2]})], "unexplained")


async def winner(session):
    for action in await session.privileged.solution() or ():
        await session.step(action)


async def loser(session):
    for _ in range(12):
        await session.step(session.random.choice(session.observation.choices))


async def played(envs, harnesses, rng):
    """Each group is sampled from one real win and one real loss, since playing all 8 would take long."""
    groups = []
    for harness in harnesses:
        win, loss = [await play_harness(harness, envs, agent, 0, 0) for agent in (winner, loser)]
        chance = 0.5 if harness.components else CHANCES[int(harness.task.partition("#")[2]) % len(CHANCES)]
        groups.append([win if rng.random() < chance else loss for _ in range(SIZE)])
    return groups


class Served:
    """Gives a client the calls of a `Curriculum`."""

    def __init__(self, client):
        self._client = client

    async def draw(self, key):
        return (await asyncio.gather(*(self._client.draw(key) for _ in range(SIZE))))[0]

    async def report(self, key, episodes):
        await asyncio.gather(*(self._client.report(key, episode) for episode in episodes))


@asynccontextmanager
async def opened(mode, folder):
    if mode != "served":
        designer = SlowDesigner() if mode == "slow_designer" else "search"
        async with envrig.Curriculum(env=Houses, designer=designer, background=mode != "waiting", out=folder) as one:
            yield one
        return
    urls = asyncio.Queue()
    server = asyncio.create_task(serve_curriculum_async(env=Houses, out=folder, port=0, on_ready=urls.put_nowait))
    try:
        async with envrig.RemoteCurriculum(await urls.get()) as client:
            yield Served(client)
    finally:
        server.cancel()
        with suppress(asyncio.CancelledError):
            await server


async def cpu_of(calls, at_once):
    """The CPU seconds that the calls take, and their results."""
    began = time.process_time()
    results = await asyncio.gather(*calls) if at_once else [await call for call in calls]
    return time.process_time() - began, results


async def rollout():
    """Returns the CPU seconds that the curriculum used meanwhile."""
    began, ends, idle = time.process_time(), time.monotonic() + ROLLOUT_SECONDS, False
    while (used := time.process_time() - began) < ROLLOUT_SECONDS and not (idle and time.monotonic() > ends):
        await asyncio.sleep(0.1)
        idle = time.process_time() - began - used < 0.001
    return used


async def measure(mode, steps, groups, at_once):
    rng, rows, at_once = Random(0), [], at_once or mode == "served"
    with tempfile.TemporaryDirectory() as folder, EnvPool([Source.of(Houses)]) as envs, ThreadPoolExecutor(1) as aside:
        async with opened(mode, folder) as curriculum:
            for step in range(steps + 1):
                keys = [(step, number) for number in range(groups)]
                drawing, harnesses = await cpu_of(map(curriculum.draw, keys), at_once)
                episodes = aside.submit(asyncio.run, played(envs, harnesses, rng)).result()
                meanwhile = await rollout()
                reporting, _ = await cpu_of(map(curriculum.report, keys, episodes), at_once)
                rows.append((drawing + reporting, meanwhile, mean(bool(one.components) for one in harnesses)))
    calls, meanwhile, harnessed = zip(*rows[1:], strict=True)  # the first step has nothing to go by
    print(
        f"{mode:14} {mean(calls):.3f} CPU s a step in the calls ({mean(calls) / ROLLOUT_SECONDS:.1%} of a rollout; "
        f"{min(calls):.3f} to {max(calls):.3f}), {mean(meanwhile):.2f} during the rollout. Groups with a harness: "
        f"{mean(harnessed):.0%} ({' '.join(f'{share:.0%}' for share in harnessed)})",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    modes = ["background", "slow_designer", "waiting", "served"]
    parser.add_argument("--modes", nargs="+", choices=modes, default=modes)
    parser.add_argument("--steps", type=int, default=6)
    parser.add_argument("--groups", type=int, default=512)
    parser.add_argument("--at-once", action="store_true", help="make a step's calls concurrently, as `served` does")
    options = parser.parse_args()
    for mode in options.modes:
        asyncio.run(measure(mode, options.steps, options.groups, options.at_once))
