"""Certifies harnesses for the support desk under a cap on resets, and then in full, as `envrig check` does.

It prints the resets and the time that each way takes, and every harness on which the two disagree.

    python benchmarks/certify_resets.py [--cap 20] [--reset-seconds 0] [--tasks 4] [--out DIR]
"""

import argparse
import asyncio
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import fmean

import envrig
from envrig.certify import certify
from envrig.runtime.lookup import Source
from envrig.runtime.play import play_harness
from envrig.runtime.pool import EnvPool

sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "support_desk"))
import clerks
import desk
from tickets import TASKS

ROLLOUTS = 12
CHANGES = "^(refund_order|cancel_order|change_address)"
BUSY = """
def filter_action(action, ctx):
    if action.tool == "list_orders" and not ctx.memory.get("tried"):
        ctx.memory["tried"] = True
        if ctx.random.random() < 0.5:
            return Block("Busy. Try again.")
    return action
"""
LOCKED = """
def filter_action(action, ctx):
    if ctx.memory.setdefault("locked", ctx.random.random() < 0.2) and action.tool == "close_ticket":
        return Block("Locked.")
    return action
"""


def kit(name: str, **params: object) -> dict[str, object]:
    return {"contract": {"kit": name, "params": params}}


FLAKY = kit("fail_first_try", pattern=CHANGES, share=0.3)
GUARD = kit("require_before", action=CHANGES, first="^verify_identity", share=0.5)
DRAFTS = {
    "flaky": (clerks.no_retry, [FLAKY]),
    "guard": (clerks.skips_check, [GUARD]),
    "guard and flaky": (clerks.skips_check, [GUARD, FLAKY]),
    "hint": (clerks.mended, [kit("hint", text="Be thorough.", share=0.5)]),
    "budget": (clerks.mended, [kit("step_budget", steps=9)]),
    "chain": (clerks.mended, [{"chain": {"then": [{"task": TASKS[-1]}]}}]),
    "busy code": (clerks.no_retry, [{"contract": {"code": BUSY}}]),
    "unsound: a draw locks the ticket": (clerks.mended, [{"contract": {"code": LOCKED}}]),
    "unsound: an idle second contract": (clerks.no_retry, [FLAKY, kit("block", pattern="^escalate")]),
}


class Desk(desk.Desk):
    """The support desk, with a reset that takes `seconds`."""

    seconds = 0.0

    def reset(self, task: str, seed: int) -> envrig.Observation:
        time.sleep(self.seconds)
        return super().reset(task, seed)


async def rollouts(harness: envrig.Harness, envs: EnvPool, agent: clerks.Clerk) -> list[envrig.Episode]:
    return [await play_harness(harness, envs, agent, 1000 + n, n) for n in range(ROLLOUTS)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", type=int, default=20)
    parser.add_argument("--reset-seconds", type=float, default=0.0)
    parser.add_argument("--tasks", type=int, default=4)
    parser.add_argument("--out", type=Path, help="a folder for the harnesses that were certified under the cap")
    args = parser.parse_args()
    costs: dict[str, list[tuple[int, float]]] = {"capped": [], "full": []}
    counts: Counter[str] = Counter()

    def timed(way: str, harness: envrig.Harness, **given: object) -> envrig.Check:
        start = time.perf_counter()
        check = certify(harness, envs, **given)
        costs[way].append((check.resets, time.perf_counter() - start))
        return check

    with EnvPool([Source.of(Desk)]) as envs:
        for name, (agent, components) in DRAFTS.items():
            for task in TASKS[:: len(TASKS) // args.tasks]:
                harness = envrig.Harness.model_validate({"env": "Desk", "task": task, "components": components})
                Desk.seconds = 0.0
                played = asyncio.run(rollouts(harness, envs, agent))
                Desk.seconds = args.reset_seconds
                capped = timed("capped", harness, played=played, resets=args.cap)
                if capped.certificate is None:
                    counts[f"refused under the cap as {capped.faults[0].kind}: {name}"] += 1
                    continue
                counts["certified under the cap"] += 1
                counts.update(f"skipped {check}: {name}" for check in capped.certificate.skipped)
                file = harness.model_copy(update={"witness": capped.witness, "certificate": capped.certificate})
                if not (full := timed("full", file)).ok:
                    counts[f"then refused in full as {full.faults[0].kind}: {name}"] += 1
                if args.out:
                    envrig.save_harness(file, args.out / f"{name.replace(':', '')} {task}.yaml")
    for way, rows in costs.items():
        resets, seconds = zip(*rows, strict=True)
        print(f"{way}: {fmean(resets):.1f} resets on average, at most {max(resets)}; {fmean(seconds):.2f} s")
    print(*(f"{count:4} {what}" for what, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    main()
