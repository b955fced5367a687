"""The learner's experiments: `rigged` against its rivals, with and without search and replay steps charged.

    python benchmarks/evolve_arms.py alfworld:DIR --out FOLDER original@0.5,0.3 learnability rigged rigged+solutions
    python benchmarks/evolve_arms.py alfworld:DIR --out FOLDER --harness RUN --steps 30000 original harnessed

A variant is ARM[+solutions][@RATE[,ENTROPY]]. It is that arm of `envrig evolve --no-solutions`, or with `+solutions`
of plain `envrig evolve`, run alone so that each can have its own rate and entropy bonus, which here is 0 unless
given. `cloned` is a control that imitates the solutions. An arm is examined after the group in which all of its steps
reach the budget, and again when the agent's do. With --tuning, every fourth training task is examined, and no held-out
task is opened. Several processes may share one FOLDER.
"""

import argparse
import asyncio
import gc
import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from envrig.agents.learner import Learner
from envrig.agents.learner.memory import Memory
from envrig.agents.learner.policy import Gradient, Policy
from envrig.api.environments import open_envs
from envrig.api.evolve_harnessed import read_given
from envrig.api.evolve_settings import EvolveSettings
from envrig.api.evolve_tasks import divide
from envrig.core.band import Band
from envrig.core.types import as_action
from envrig.curriculum.config import RigConfig
from envrig.curriculum.rules.staircase import Staircase
from envrig.design.search import SearchDesigner
from envrig.runtime.default_learner import practised
from envrig.runtime.ledger import Ledger
from envrig.runtime.runner import Runner
from envrig.runtime.store import Store
from envrig.train.config import ExperimentConfig
from envrig.train.direct import DirectPlayer
from envrig.train.experiment import Checkpoint, _evaluate
from envrig.train.loop import Method, Training
from envrig.train.policy import RATES, PolicyTrainer
from envrig.train.summary import differences, mean_spent, point

PATH = TypeAdapter(list[Checkpoint])
CLONING_RATE, CLONING_EPOCHS = 0.1, 30


def experiment_of(envs, settings, given, args):
    train, held_out = divide(envs, settings)
    if args.tuning:
        every = divide(envs, settings.replace(task=(), split=()))[0]
        chosen = train if len(train) < len(every) else [bare for place, bare in enumerate(train) if place % 4]
        unused = [bare for bare in every if bare not in chosen and not (given and bare.task.startswith("train/"))]
        train, held_out = chosen, {"tuning": unused[:: max(len(unused) // 64, 1)]}
    return ExperimentConfig(train, held_out, range(args.seeds), args.steps, rollouts=args.rollouts, harnesses=given)


@cache
def demonstration(envs, task):
    """What the learner would see at each step of the solution, and the place of the solution's choice in it."""
    with envs.lease() as acquire:
        env = acquire(envs.main.name)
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
    name, _, numbers = variant.partition("@")
    arm, _, solutions = name.partition("+")
    rate, entropy = [*map(float, numbers.split(",")), 0][:2] if numbers else (RATES["original"], 0)
    start = practised(runner.envs) if experiment.harnesses else Learner()
    if arm == "cloned":
        start, arm = cloned(runner.envs, experiment, seed, CLONING_RATE, CLONING_EPOCHS), "none"
    experiment = replace(experiment, solutions=bool(solutions))

    def trainer(arm, seed):
        policy = PolicyTrainer(start, rate, "success", entropy)
        return policy, DirectPlayer(runner, policy, seed)

    def rigging(envs):
        rigger = {"designer": SearchDesigner(envs), "rule": Staircase()}
        return RigConfig(runner=runner, envs=envs, agent="learner", band=Band(0.3, 0.7), warn=print, **rigger)

    training = Training(experiment, Method("weights", "learners", trainer, rigging), runner, arm, seed)
    path = []
    for counted in (("agent_steps", "replay_steps", "search_steps"), ("agent_steps",)):
        while arm != "none" and sum(getattr(training._progress.spent, key) for key in counted) < experiment.steps:
            await training._batch([experiment.steps - int(training._progress.spent.agent_steps)])
        spent = training._progress.spent
        same = path and path[0].spent == spent
        path.append(path[0] if same else Checkpoint(0, spent, await _evaluate(experiment, training, 1, print)))
    return path


async def run(args):
    chosen = {"env": args.env, "split": args.split, "held_out": args.held_out, "harness": args.harness}
    settings, given = read_given(EvolveSettings.of(chosen | {"options": args.options, "sample": args.sample}))
    with open_envs(settings, given) as envs:
        experiment = experiment_of(envs, settings, given, args)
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
                line = f"  {('all', 'agent')[place]} steps charged, {split} "
                line += f"{shown(s.success_rate, s.interval)}, {s.mean_steps:.1f} steps"
                line += f", seeds {100 * min(s.by_seed):.0f} to {100 * max(s.by_seed):.0f}"
                for other in (other for other in args.against if other != variant and other in results):
                    both = [seed for seed in seeds if seed in results[other]]
                    theirs = [results[other][seed][place] for seed in both]
                    gap = differences([seeds[seed][place] for seed in both], theirs)[split]
                    line += f"; against {other} {shown(gap.success_rate, gap.interval, '+')}"
                print(line)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("env")
    parser.add_argument("variants", nargs="+")
    parser.add_argument("--out", type=Path, required=True, help="one folder for each choice of the options below")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--options", type=json.loads, default={}, help="the environment's, as JSON")
    parser.add_argument("--split", nargs="+", default=[])
    parser.add_argument("--sample", type=int)
    parser.add_argument("--held-out", nargs="+", default=[])
    parser.add_argument("--harness", help="a rig run. Every arm then starts from the practised learner, on its tasks")
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--rollouts", type=int, default=1)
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
