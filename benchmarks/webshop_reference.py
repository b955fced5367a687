"""Plays WebShop's reference purchase for every goal of the test split, under both ways of matching options.

python benchmarks/webshop_reference.py DIR
"""

import argparse
from collections import Counter

from envrig import Action
from envrig.envs.webshop import WebShop


def count(shop: WebShop) -> Counter[str]:
    counts: Counter[str] = Counter()
    for task in shop.tasks("test"):
        offered = shop.reset(task, 0).choices or ()
        commands = shop.solution() or []
        for command in commands:
            shop.step(Action("do", {"text": command}))
        counts["goals"] += 1
        if shop.evaluate().success and len(commands) <= shop.max_steps:
            counts["won"] += 1
            counts["won from an offered search"] += commands[0] in offered
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    folder = parser.parse_args().folder
    for goals, match in ("synthetic", "values"), ("synthetic", "pairs"), ("human", "values"):
        print(f"goals={goals} match={match}", dict(count(WebShop(folder, goals, match))), flush=True)
