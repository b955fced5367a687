"""How the learner does after its practice, how fast it plays, and what longer training brings.

    python benchmarks/learner.py --env house --split train
    python benchmarks/learner.py --env alfworld:DIR --split valid_train

Training is on the environment's first split, and `--split` is judged.
"""

import argparse
import asyncio
import time
from random import Random
from statistics import fmean

from envrig.agents.learner import Learner
from envrig.agents.learner.practice import train
from envrig.agents.simple import random_agent
from envrig.core.rates import seed_of
from envrig.core.session import play_episode
from envrig.runtime.default_learner import practised
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool

MARKS = (50_000, 100_000, 200_000)


async def measure(env, tasks, agent, rollouts):
    """Each task's success rate, and the CPU seconds that a step took, the environment's share included."""
    rates, steps, began = [], 0, time.process_time()
    for task in tasks:
        episodes = [await play_episode(env, task, 0, agent, seed_of(task, n)) for n in range(rollouts)]
        rates.append(fmean(episode.won for episode in episodes))
        steps += sum(len(episode.steps) for episode in episodes)
    return rates, (time.process_time() - began) / steps


def curve(env, tasks, seed):
    learner, steps, rates = Learner(), 0, []
    groups = train(learner, env, env.tasks(env.splits[0]), Random(seed))
    for mark in MARKS:
        while steps < mark:
            steps += sum(len(episode.steps) for episode in next(groups))
        rates.append(fmean(asyncio.run(measure(env, tasks, learner, 2))[0]))
    return rates


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="house")
    parser.add_argument("--split", default="train")
    parser.add_argument("--seeds", type=int, default=3, help="of training from no weights")
    args = parser.parse_args()
    with EnvPool([Source.of(args.env)]) as envs, envs.lease() as acquire:
        began = time.process_time()
        learner = practised(envs)
        print(f"practice: {time.process_time() - began:.1f} s of CPU, weights {learner.fingerprint()}")
        env = acquire(envs.main.name)
        tasks = env.tasks(args.split)
        blind, blind_step = asyncio.run(measure(env, tasks, random_agent, 10))
        rates, step = asyncio.run(measure(env, tasks, learner, 20))
        above, below = sum(rate > 0.7 for rate in rates), sum(rate < 0.3 for rate in rates)
        print(f"success: {fmean(rates):.1%} (random {fmean(blind):.1%})")
        print(f"of {len(tasks)} tasks, {above} are above 0.7 and {below} below 0.3")
        print(f"a step: {step * 1e6:.0f} µs, {step / blind_step:.1f} times the random agent's")
        for seed in range(args.seeds):
            points = zip(MARKS, curve(env, tasks, seed), strict=True)
            print(f"seed {seed}:", ", ".join(f"{rate:.0%} at {mark:,} steps" for mark, rate in points))


if __name__ == "__main__":
    main()
