"""Opens every MiniWoB task in Chromium, takes a few random choices, and plays them again in a fresh page.

python benchmarks/miniwob_replay.py [ID...]
"""

import argparse
from collections import Counter
from contextlib import closing
from random import Random

from envrig.envs.browser import BrowserGym

STEPS = 2


def play(env: BrowserGym, task: str) -> list[object]:
    draw, seen = Random(0), env.reset(task, 0)
    shown: list[object] = [seen]
    while seen.choices and not seen.done and len(shown) <= STEPS:
        shown.append(seen := env.step(draw.choice(seen.choices)))
    return [*shown, env.evaluate()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*")
    counts: Counter[str] = Counter()
    with closing(BrowserGym("miniwob")) as env:
        for name in parser.parse_args().ids or dict.fromkeys(task.split("/")[0] for task in env.tasks("train")):
            try:
                first, second = play(env, f"{name}/0"), play(env, f"{name}/0")
                outcome = "differs" if first != second else "repeats" if len(first) > 2 else "repeats, with no choices"
            except Exception as error:
                outcome = f"error: {error}"
            counts[outcome] += 1
            print(name, outcome, flush=True)
    print(dict(counts))
