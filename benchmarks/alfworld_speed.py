"""Times both ALFWorld engines on the same games and commands, in CPU time, and prints the ratios."""

import argparse
import random
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from envrig.core.types import as_action
from envrig.envs.alfworld import open_alfworld

TARGETS = {"cold load": 100, "step": 1000}


def play(env, task, commands, spent):
    def timed(name, call, count=1):
        start = time.process_time()
        call()
        spent[name].append((time.process_time() - start) / count)

    actions = [as_action(command) for command in commands]
    timed("cold load", lambda: env.reset(task, 0))
    timed("reset", lambda: env.reset(task, 0))
    timed("step", lambda: [env.step(action) for action in actions], len(actions))
    timed("state", env.state)
    timed("solution", env.solution)


def random_commands(env, task, steps, rng):
    seen, commands = env.reset(task, 0), []
    while len(commands) < steps and not seen.done:
        commands.append(rng.choice(seen.choices))
        seen = env.step(as_action(commands[-1]))
    return commands


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--games", type=int, default=10)
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    fast, official = open_alfworld(args.dir), open_alfworld(args.dir, engine="official")
    rng = random.Random(0)
    games = [task for split in fast.splits for task in sorted(fast.tasks(split))]
    warm_up, *tasks = rng.sample(games, args.games + 1)
    for env in (fast, official):
        env.reset(warm_up, 0)  # imports and the planner's library are paid once a process, not once a game
    ours, theirs = defaultdict(list), defaultdict(list)
    for task in tasks:
        # Another spelling of the folder has its own cache entries, which leaves the timed load cold.
        scout = open_alfworld(args.dir / ".." / args.dir.resolve().name)
        commands = random_commands(scout, task, args.steps, rng)
        play(fast, task, commands, ours)
        play(official, task, commands, theirs)
    print(f"{'mean CPU ms':12}{'fast':>10}{'official':>10}{'ratio':>10}{'target':>10}")
    for name in ours:
        our, their = fmean(ours[name]) * 1000, fmean(theirs[name]) * 1000
        print(f"{name:12}{our:10.3f}{their:10.1f}{their / our:10,.0f}{TARGETS.get(name, ''):>10}")


if __name__ == "__main__":
    main()
