"""CPU time of `diagnose` for each episode, beside that of playing it in `house`, at several sizes.

python benchmarks/diagnosis_speed.py
"""

import asyncio
import time

from diagnosis_planted import Bench

from envrig.diagnosis import WEAKNESSES, diagnose


async def main():
    bench, episodes = Bench("house", "train"), []
    weaknesses = [weakness for weakness in WEAKNESSES if bench.tasks_for(weakness)]
    start = time.process_time()
    for seed in range(2000):
        episodes += (await bench.run(weaknesses[seed % len(weaknesses)], seed, 1, 5, 0.5)).values()
    playing = (time.process_time() - start) / len(episodes)
    print(
        f"{sum(len(e.steps) for e in episodes) / len(episodes):.1f} steps an episode; playing: {playing * 1e3:.3f} ms"
    )
    for size in (5, 100, 10_000):
        start = time.process_time()
        for at in range(0, len(episodes), size):
            diagnose({str(number): episode for number, episode in enumerate(episodes[at : at + size])})
        each = (time.process_time() - start) / len(episodes)
        print(f"{size:6} a call: {each * 1e3:.3f} ms an episode, {each / playing:.2f} of playing it")


if __name__ == "__main__":
    asyncio.run(main())
