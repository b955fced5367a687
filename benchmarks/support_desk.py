"""Rigs the support desk for three agents with planted weaknesses, and judges each harness by fresh episodes.

python benchmarks/support_desk.py [--seeds 3] [--allowances 30 100] [--rollouts 100]
"""

import argparse
from collections import Counter
from pathlib import Path
from statistics import fmean

import envrig
from envrig.system.imports import load_object

EXAMPLE = Path(__file__).parents[1] / "examples" / "support_desk"
DESK = f"py:{EXAMPLE / 'desk.py'}:Desk"
PLANTED = {"no_retry": "no_retry", "skips_check": "skipped_prerequisite", "drops_second": "stops_early"}
LOW, HIGH, GAIN = 0.3, 0.7, 0.3
FRESH_SEED = 10_000


def clerk(name: str) -> str:
    return f"py:{EXAMPLE / 'clerks.py'}:{name}"


def rates(agent: str, harnesses: tuple[envrig.Harness, ...], rollouts: int, seed: int) -> list[float]:
    if not harnesses:
        return []
    desk = type("Desk", (load_object(DESK.removeprefix("py:")),), {"runs_in": "inline"})  # the same play, but quicker
    result = envrig.evaluate(env=desk, agent=clerk(agent), harness=harnesses, rollouts=rollouts, seed=FRESH_SEED + seed)
    return [task.success_rate for task in result.tasks]


def measure(agent: str, allowance: int, seeds: int, rollouts: int) -> str:
    counts: Counter[str] = Counter()
    spent, weak, mended = [], [], []
    for seed in range(seeds):
        result = envrig.rig(env=DESK, agent=clerk(agent), max_rollouts=allowance, seed=seed, task_seed=seed)
        counts.update(task.outcome for task in result.tasks)
        counts.update(resets=result.resets, episodes=result.episodes)
        spent += [task.rollouts for task in result.tasks]
        ours = rates(agent, result.harnesses, rollouts, seed)
        theirs = rates("mended", result.harnesses, rollouts // 2, seed)
        for harness, rate, better in zip(result.harnesses, ours, theirs, strict=True):
            tests = {
                "named": harness.weakness.name == PLANTED[agent],
                "inside": LOW <= rate <= HIGH,
                "gain": better - rate >= GAIN - 1e-9,
            }
            counts.update([*(name for name in tests if tests[name]), *["all"] * all(tests.values())])
        weak += ours
        mended += theirs
    cells = [f"`{agent}`", allowance, len(spent)]
    cells += [counts[key] for key in ("gave_up", "in_band", "rigged", "named", "inside", "gain", "all")]
    cells += [f"{fmean(weak):.2f}", f"{fmean(mended):.2f}"] if weak else ["-", "-"]
    return f"| {' | '.join(map(str, cells))} | {fmean(spent):.0f} | {counts['resets'] / counts['episodes']:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", choices=PLANTED, default=list(PLANTED))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--allowances", type=int, nargs="+", default=[30, 100])
    parser.add_argument("--rollouts", type=int, default=100, help="fresh episodes a harness; half as many for `mended`")
    given = parser.parse_args()
    heads = ["Agent", "Allowance", "Tasks", "Gave up", "Left alone", "Rigged", "Named", "In band", "Mended +30"]
    heads += ["All three", "Mean rate", "Mended", "Rollouts a task", "Resets a rollout"]
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for allowance in given.allowances:
        for agent in given.agents:
            print(measure(agent, allowance, given.seeds, given.rollouts), flush=True)


if __name__ == "__main__":
    main()
