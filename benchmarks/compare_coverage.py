"""How often `compare` and pass^k are right, on simulated agents whose true rates are known.

python benchmarks/compare_coverage.py [TRIALS]

Each trial draws new tasks and rollouts. The truth is the mean over all the tasks that could have been drawn.
"""

import sys
from itertools import product

import numpy as np

from envrig.runtime.paired import Difference, Pair, Tally, changed_pairs
from envrig.runtime.pass_k import pass_k

TRIALS = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
SIZES = [(tasks, rollouts, 1) for tasks, rollouts in product((3, 10, 50), (1, 16))] + [(20, 2, 1), (10, 4, 6)]
"""Tasks, rollouts, and harnesses on each task."""
rng = np.random.default_rng(1)


def logistic(centre, gain, interaction=1.0):
    """Tasks differ in difficulty, and B's gain in log-odds differs by task. A task's harnesses share both."""

    def draw(tasks, harnesses):
        ease = rng.normal(centre, 1.5, (tasks, 1)) + rng.normal(0, 0.5, (tasks, harnesses))
        own = rng.normal(0, interaction / 2**0.5, (2, tasks, 1))
        return 1 / (1 + np.exp(-ease - own[0])), 1 / (1 + np.exp(-ease - own[1] - gain))

    return draw


def breaks(rate, share):
    """B is A, except that it always loses a share of the tasks."""

    def draw(tasks, harnesses):
        a = np.full((tasks, harnesses), rate)
        return a, a * (rng.random((tasks, 1)) > share)

    return draw


UNEQUAL = {
    "rates near 0.5": logistic(0, 0.7),
    "rates near 0": logistic(-4, 1),
    "rates near 1": logistic(4, -1),
    "A always wins, B breaks 15% of tasks": breaks(1.0, 0.15),
    "A wins 90%, B breaks 15% of tasks": breaks(0.9, 0.15),
}
EQUAL = {
    "the same agent, near 0.5": logistic(0, 0, 0),
    "the same agent, near 1": logistic(4, 0, 0),
    "the same agent, 0.5 on every task": breaks(0.5, 0),
    "equal on average, not task by task": logistic(0, 0, 2),
}


def play(rates, rollouts):
    a, b = (rng.binomial(rollouts, side).tolist() for side in rates)
    return [
        Pair(str(task), Tally(x, rollouts), Tally(y, rollouts))
        for task in range(len(a))
        for x, y in zip(a[task], b[task], strict=True)
    ]


def table(title, worlds, measure, truth_of=lambda a, b: None):
    print(f"\n{title}\n{'tasks x rollouts x harnesses':40}", *(f"{'x'.join(map(str, size)):>8}" for size in SIZES))
    for name, draw in worlds.items():
        truth = truth_of(*draw(200_000, 1))
        shares = (
            np.mean([measure(play(draw(tasks, harnesses), rollouts), truth) for _ in range(TRIALS)])
            for tasks, rollouts, harnesses in SIZES
        )
        print(f"{name:40}", *(f"{share:8.1%}".replace("nan%", "   -") for share in shares))


def covers_difference(pairs, truth):
    low, high = Difference.of(pairs).interval()
    return low <= truth <= high


def covers_pass_k(pairs, truth):
    _, interval = pass_k([(pair.task, *pair.b) for pair in pairs], 4)
    return interval[0] <= truth <= interval[1] if interval else np.nan


def follow_advice():
    """After `unclear`, play what was advised. The advice assumes that the difference seen is the true one."""
    draw, reached = UNEQUAL["rates near 0.5"], {"rollouts": [], "tasks": []}
    for _ in range(TRIALS // 4):
        rates = draw(20, 1)
        seen = Difference.of(play(rates, 4))
        if seen.verdict() == "unclear":
            if rollouts := seen.rollouts_needed(4):
                reached["rollouts"].append(Difference.of(play(rates, rollouts)).verdict() != "unclear")
            if tasks := seen.tasks_needed(20):
                reached["tasks"].append(Difference.of(play(draw(tasks, 1), 4)).verdict() != "unclear")
    print("\nAn `unclear` on 20 tasks x 4 rollouts that became a verdict in new runs with the advised")
    for name, verdicts in reached.items():
        print(f"  {name}: {sum(verdicts)} of {len(verdicts)}")


def difference(a, b):
    return (b - a).mean()


table("The interval covers the true difference", UNEQUAL, covers_difference, difference)
table(
    "Unequal agents get a verdict",
    dict(list(UNEQUAL.items())[:1]),
    lambda p, _: Difference.of(p).verdict() != "unclear",
)
table("Equal agents are called better or worse", EQUAL, lambda p, _: Difference.of(p).verdict() != "unclear")
table(
    "Any task is said to have changed", dict(list(EQUAL.items())[:1]), lambda p, _: set(changed_pairs(p)) != {"unclear"}
)
table("The interval covers the true pass^4", dict(list(UNEQUAL.items())[:3]), covers_pass_k, lambda _, b: (b**4).mean())
follow_advice()
