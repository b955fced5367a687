"""Of the clean, heat and cool games that the learner loses, how many get a harness that leaves it that step.

    python benchmarks/rig_weak_step.py alfworld:DIR --split valid_train

A game is lost if fresh episodes win less than 30% of it. A harness leaves the step to the agent if, in every fresh win
under it, the agent itself chose to clean, heat or cool.
"""

import argparse
import re
from collections import Counter

import envrig
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool

STEP = re.compile(r"^(clean|heat|cool) ")
FRESH = 10_000


def left_to_the_agent(env, harness, rollouts):
    episodes = envrig.evaluate(env=env, harness=harness, rollouts=rollouts, seed=FRESH, keep_episodes=True).played
    wins = [episode for episode in episodes if episode.won]
    return bool(wins) and all(any(STEP.match(str(step.action)) for step in win.steps) for win in wins)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("env")
    parser.add_argument("--split", required=True)
    parser.add_argument("--tasks", type=int, default=40, help="spread evenly over the split's games of these kinds")
    parser.add_argument("--max-rollouts", type=int, default=30)
    parser.add_argument("--judge", type=int, default=40, help="fresh episodes of a game, and of its harness")
    given = parser.parse_args()
    with EnvPool([Source.of(given.env)]) as envs, envs.lease() as acquire:
        games = [
            task for task in acquire(envs.main.name).tasks(given.split) if re.search("pick_(clean|heat|cool)_", task)
        ]
    games = games[:: max(len(games) // given.tasks, 1)][: given.tasks]
    bare = envrig.evaluate(env=given.env, task=games, rollouts=given.judge, seed=FRESH)
    lost = [task.task for task in bare.tasks if task.success_rate < 0.3]
    result = envrig.rig(env=given.env, task=lost, max_rollouts=given.max_rollouts)
    left = sum(left_to_the_agent(given.env, harness, given.judge) for harness in result.harnesses)
    print(f"{len(lost)} of {len(games)} games are lost: {dict(Counter(task.outcome for task in result.tasks))}")
    print(f"{left} get a harness that leaves the step to the agent: {left / len(lost):.0%}")
    print(dict(Counter(task.weakness for task in result.tasks if task.outcome == "rigged")))
    for task in result.tasks:
        if task.outcome != "rigged":
            print("  ", task.task, task.reason)


if __name__ == "__main__":
    main()
