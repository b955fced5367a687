"""How often `rig` truly lands a task in the band, by each rule and allowance.

    python benchmarks/calibration.py alfworld:DIR --split valid_train --tasks 100 curve:100 curve:30 paper:30

Every result is judged by fresh rollouts that `rig` never saw. A task given up counts as a miss.
"""

import argparse
import asyncio
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import envrig
from envrig.core.playthrough import replay
from envrig.core.rates import seed_of, wilson
from envrig.core.session import play_episode
from envrig.harness.build import build
from envrig.runtime.default_learner import practised
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool
from envrig.runtime.runner import harness_id


class Judge:
    """The true rate of a harness, as near as so many rollouts tell it."""

    def __init__(self, envs: EnvPool, rollouts: int) -> None:
        self.envs, self.agent, self.rollouts = envs, practised(envs), rollouts
        self.known: dict[str, float] = {}

    def __call__(self, harness: envrig.Harness) -> float:
        if (key := harness_id(harness)) not in self.known:
            self.known[key] = asyncio.run(self.measure(harness, key))
        return self.known[key]

    async def measure(self, harness: envrig.Harness, key: str) -> float:
        wins = 0
        for number in range(self.rollouts):
            seed = seed_of("judge", key, number)
            with self.envs.lease() as acquire, build(harness, acquire, seed_of(seed)) as env:
                wins += (await play_episode(env, harness.task, harness.seed, self.agent, seed)).won
        return wins / self.rollouts


def official_wins(env: str, harnesses: Sequence[envrig.Harness]) -> list[bool]:
    wins = []
    with EnvPool([Source.of(env, {"engine": "official"})]) as envs:
        for harness in harnesses:
            with envs.lease() as acquire, build(harness, acquire) as harnessed:
                wins.append(replay(harnessed, harness.task, harness.seed, harness.witness or ()).won)
    return wins


def share(hits: list[bool]) -> str:
    low, high = wilson(sum(hits), len(hits))
    return f"{sum(hits)}/{len(hits)} = {sum(hits) / max(len(hits), 1):.0%} [{low:.0%}, {high:.0%}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("env")
    parser.add_argument("cases", nargs="+", metavar="RULE:ROLLOUTS")
    parser.add_argument("--split", default="train")
    parser.add_argument("--tasks", type=int, default=100, help="spread evenly over the split")
    parser.add_argument("--offset", type=int, default=0, help="the first of them")
    parser.add_argument("--band", type=float, nargs=2, default=(0.4, 0.6))
    parser.add_argument("--judge", type=int, default=400, help="rollouts that judge each result")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", help="keep the runs, and their harness files, in folders that start so")
    parser.add_argument("--official", action="store_true", help="replay every witness on ALFWorld's official engine")
    parser.add_argument("--verbose", action="store_true")
    args = parser.parse_args()
    low, high = args.band
    with EnvPool([Source.of(args.env)]) as envs:
        with envs.lease() as acquire:
            every = acquire(envs.main.name).tasks(args.split)
        tasks = every[args.offset :: max(len(every) // args.tasks, 1)][: args.tasks]
        judge = Judge(envs, args.judge)
        for case in args.cases:
            rule, rollouts = case.split(":")
            out = args.out and f"{args.out}-{rule}-{rollouts}"
            result = envrig.rig(
                env=args.env, task=tasks, band=args.band, rule=rule, max_rollouts=int(rollouts), seed=args.seed, out=out
            )
            harnesses = {harness.task: harness for harness in result.harnesses}
            inside, covered, moved = [], [], []
            for task in result.tasks:
                bare = envrig.Harness(env=envs.main.name, task=task.task)
                truth = None if task.outcome == "gave_up" else judge(harnesses.get(task.task, bare))
                inside.append(truth is not None and low <= truth <= high)
                moved += inside[-1:] if task.outcome != "in_band" else []
                if truth is not None and task.after_interval:
                    covered.append(task.after_interval[0] <= truth <= task.after_interval[1])
                if args.verbose:
                    said = f"{task.before:.2f} -> {task.after} (true {truth}) in {task.rollouts}"
                    print("  ", "ok  " if inside[-1] else "MISS", said, task.weakness, task.description or task.reason)
            rigged = [task for task in result.tasks if task.outcome == "rigged"]
            parts = Counter(k for h in result.harnesses for c in h.components for k, v in c if v)
            print(f"{rule} rule, at most {rollouts} rollouts: {dict(Counter(task.outcome for task in result.tasks))}")
            print(f"  truly in the band: {share(inside)}; of those that started outside it: {share(moved)}")
            print(f"  intervals that hold the true rate: {share(covered)}")
            print(f"  rollouts a task: {fmean(task.rollouts for task in result.tasks):.1f}")
            calls = sum(task.designer_calls for task in result.tasks)
            print(f"  designer calls a rigged task: {calls / max(len(rigged), 1):.2f}")
            print(f"  {dict(Counter(task.direction for task in rigged))}, components: {dict(parts)}", flush=True)
            if args.official:
                print(
                    f"  witnesses that win on the official engine: {share(official_wins(args.env, result.harnesses))}"
                )


if __name__ == "__main__":
    main()
