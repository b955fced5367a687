"""Rigs BFCL for scripted agents with one planted lapse each, and judges every harness by fresh episodes.

    python benchmarks/rig_bfcl.py --split train      for development
    python benchmarks/rig_bfcl.py --split test       the published figures

A task is outside the band if fresh episodes of the flawed agent say so, whatever `rig` made of it.
"""

import argparse
from statistics import fmean

import bfcl_agents

import envrig

AGENTS = [f"{lapse}_{rate}" for lapse in bfcl_agents.LAPSES for rate in ("rare", "frequent")]
LOW, HIGH = 0.3, 0.7
FRESH = 10_000


def rates(agent, rollouts, **chosen):
    result = envrig.evaluate(env="bfcl", agent=agent, rollouts=rollouts, seed=FRESH, **chosen)
    return {task.task: task.success_rate for task in result.tasks}


def measure(name, given):
    agent, lapse = getattr(bfcl_agents, name), name.rpartition("_")[0]
    tasks = {"split": given.split, "limit": given.tasks}
    result = envrig.rig(env="bfcl", agent=agent, max_rollouts=given.max_rollouts, seed=given.seed, **tasks)
    outside = {task for task, rate in rates(agent, given.judge, **tasks).items() if not LOW <= rate <= HIGH}
    harnesses = [harness for harness in result.harnesses if harness.task in outside]
    flawed = rates(agent, given.judge, harness=harnesses) if harnesses else {}
    mended = rates(bfcl_agents.mended, given.judge // 10, harness=harnesses) if harnesses else {}
    for task in result.tasks if given.verbose else ():
        said = f"{task.before:.2f} -> {task.after} (fresh {flawed.get(task.task)}) p={task.p_value}"
        print("  ", task.task, task.task in outside, task.outcome, said, task.weakness, task.description, task.reason)
    named = sum(harness.weakness.name == lapse for harness in harnesses)
    counts = [len(outside), len(harnesses), named, sum(LOW <= rate <= HIGH for rate in flawed.values())]
    return counts, list(flawed.values()), list(mended.values())


def row(name, counts, flawed, mended):
    means = [f"{fmean(side):.2f}" if side else "-" for side in (flawed, mended)]
    print(f"| {' | '.join([name, *map(str, counts), *means])} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--split", required=True)
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=AGENTS)
    parser.add_argument("--tasks", type=int, default=24)
    parser.add_argument("--max-rollouts", type=int, default=30)
    parser.add_argument("--judge", type=int, default=40, help="fresh episodes of a task, and of its harness")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true")
    given = parser.parse_args()
    print("| Agent | Outside the band | Given a harness | That names the lapse | In the band | Flawed | Mended |")
    print("|---" * 7 + "|")
    results = []
    for name in given.agents:
        results.append(measure(name, given))
        row(f"`{name}`", *results[-1])
    counts, flawed, mended = zip(*results, strict=True)
    row("All", map(sum, zip(*counts, strict=True)), *([r for rs in side for r in rs] for side in (flawed, mended)))


if __name__ == "__main__":
    main()
