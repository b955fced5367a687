"""The learner's experiment on ALFWorld: tuning, the main result with its cloning control, long curves and ablations.

    python benchmarks/evolve_alfworld.py DIR --out FOLDER --tuning --seeds 4 original@0.25 original@0.5 solutions@0.5
    python benchmarks/evolve_alfworld.py DIR --out FOLDER --seeds 20 none original solutions own cloned

A variant is BASE[-CHANGE][@RATE]. `solutions` and `own` (--no-solutions) are rigged arms, whose CHANGE leaves out
`stage`, `contract`, `chain` or `rerig`. That of `original` is the one split to train on, and that of `cloned` a number
of epochs. All but `cloned` are arms of `envrig evolve`, run one by one so that they can share an original arm. With
--tuning, every fourth training game is held out, and the games of valid_seen and valid_unseen are never opened.
Several processes may share one FOLDER.
"""

import argparse
import asyncio
import gc
from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from envrig.agents.learner import Learner
from envrig.agents.learner.memory import Memory
from envrig.agents.learner.policy import Gradient, Policy
from envrig.api.environments import bare_tasks, open_envs
from envrig.api.settings import TaskSettings
from envrig.core.band import Band
from envrig.core.types import as_action
from envrig.curriculum.config import RigConfig
from envrig.curriculum.rules.staircase import Staircase
from envrig.design.brief import KINDS
from envrig.design.search import SearchDesigner
from envrig.runtime.ledger import Ledger
from envrig.runtime.runner import Runner
from envrig.runtime.store import Store
from envrig.train.config import ExperimentConfig
from envrig.train.direct import DirectPlayer
from envrig.train.experiment import Checkpoint, checkpoints
from envrig.train.loop import Method, Training
from envrig.train.policy import RATES, PolicyTrainer
from envrig.train.summary import differences, mean_spent, point

PATH = TypeAdapter(list[Checkpoint])
CLONING_RATE, CLONING_EPOCHS = 0.1, 30


def experiment_of(envs, args):
    def tasks(*splits):
        return bare_tasks(envs, envs.main, TaskSettings(split=splits))

    train = tasks("train", "valid_train")
    experiment = ExperimentConfig(train, {}, range(args.seeds), args.steps, args.checkpoints)
    if args.tuning:
        rest = [bare for place, bare in enumerate(train) if place % 4]
        return replace(experiment, train=rest, held_out={"tuning": train[::4]}, rollouts=2)
    return replace(experiment, held_out={split: tasks(split) for split in args.held_out})


@cache
def demonstration(envs, task):
    """What the learner would see at each step of the solution, and the place of the solution's choice in it."""
    with envs.lease() as acquire:
        env = acquire("alfworld")
        first = env.reset(task, 0)
        memory, steps = Memory(first.goal, first), []
        for command in env.solution():
            steps.append((memory.view(), list(memory.choices).index(command)))
            memory.did(command)
            memory.see(env.step(as_action(command)))
    return steps


def cloned(envs, experiment, seed, rate, epochs):
    """Gradient ascent on the log-likelihood of the solutions, one game at a time."""
    weights, rng = {}, Random(seed)
    for _ in range(epochs):
        for bare in rng.sample(experiment.train, len(experiment.train)):
            gradient = Gradient(Policy(weights))
            for view, chosen in demonstration(envs, bare.task):
                gradient.add(view, chosen, rate)
            for name, slope in gradient.by_feature().items():
                weights[name] = weights.get(name, 0.0) + slope
    return Learner(weights)


async def train(variant, seed, experiment, runner):
    name, _, rate = variant.partition("@")
    base, _, change = name.partition("-")
    start, arm = Learner(), base if base in ("none", "original") else "rigged"
    if base == "cloned":
        start, arm = (
            cloned(runner.envs, experiment, seed, float(rate or CLONING_RATE), int(change or CLONING_EPOCHS)),
            "none",
        )
    if base == "original" and change:
        experiment = replace(
            experiment, train=[bare for bare in experiment.train if bare.task.startswith(f"{change}/")]
        )
    kinds = [kind for kind in KINDS if kind != change]
    experiment = replace(experiment, solutions=base != "own")

    def trainer(arm, seed):
        policy = PolicyTrainer(start, float(rate) if rate else RATES.get(arm, 0), "success")
        return policy, DirectPlayer(runner, policy, seed)

    def rigging(envs):
        rigger = {"designer": SearchDesigner(envs), "rule": Staircase(follows=change != "rerig"), "components": kinds}
        return RigConfig(runner=runner, envs=envs, agent="learner", band=Band(0.3, 0.7), warn=print, **rigger)

    training = Training(experiment, Method("weights", "learners", trainer, rigging), runner, arm, seed)
    return [checkpoint async for checkpoint in checkpoints(experiment, training, arm, seed, runner.store)]


async def run(args):
    with open_envs(TaskSettings(env=f"alfworld:{args.games}")) as envs:
        experiment = experiment_of(envs, args)
        for seed in experiment.seeds:
            for variant in args.variants:
                path = args.out / f"{variant}.{seed}.json"
                try:
                    with FileLock(path.with_suffix(".lock"), blocking=False):
                        if not path.exists():
                            store = Store(":memory:")
                            runner = Runner(envs, store, Ledger(store), 0, 1)
                            path.write_bytes(PATH.dump_json(await train(variant, seed, experiment, runner)))
                except Timeout:
                    continue


def report(args):
    def finished(variant):
        paths = {seed: args.out / f"{variant}.{seed}.json" for seed in range(args.seeds)}
        return {seed: PATH.validate_json(path.read_bytes()) for seed, path in paths.items() if path.exists()}

    def shown(rate, interval, sign=""):
        return f"{100 * rate:{sign}.1f} [{100 * interval[0]:{sign}.1f}, {100 * interval[1]:{sign}.1f}]"

    results = {variant: seeds for variant in args.variants if (seeds := finished(variant))}
    for variant, seeds in results.items():
        print(f"{variant}, {len(seeds)} seeds: {mean_spent([path[-1] for path in seeds.values()])}")
        for place, at in enumerate(map(point, zip(*seeds.values(), strict=True))):
            for split, s in at.splits.items():
                line = f"  {at.steps:>8,.0f} steps {at.environments:>5.0f} environments  {split} "
                line += f"{shown(s.success_rate, s.interval)}, {s.mean_steps:.1f} steps"
                line += f", seeds {100 * min(s.by_seed):.0f} to {100 * max(s.by_seed):.0f}"
                for other in (other for other in args.against if other != variant and other in results):
                    both = [seed for seed in seeds if seed in results[other]]
                    theirs = [results[other][seed][: place + 1][-1] for seed in both]
                    gap = differences([seeds[seed][place] for seed in both], theirs)[split]
                    line += f"; against {other} {shown(gap.success_rate, gap.interval, '+')}"
                print(line)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("games", help="the folder that holds json_2.1.1")
    parser.add_argument("variants", nargs="+")
    parser.add_argument("--out", type=Path, required=True, help="one folder for each choice of the options below")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--held-out", nargs="+", default=["valid_seen", "valid_unseen"])
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--checkpoints", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--against", nargs="+", default=["original"], help="variants to print paired differences with")
    parser.add_argument("--report", action="store_true", help="print what is finished, and train nothing")
    args = parser.parse_intermixed_args()
    args.out.mkdir(parents=True, exist_ok=True)
    gc.set_threshold(50_000)  # collecting after every few episodes only sweeps the caches of games
    if not args.report:
        asyncio.run(run(args))
    report(args)


if __name__ == "__main__":
    main()
