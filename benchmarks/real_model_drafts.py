"""How often a model's drafts pass `check`, at the first try and after repair.

    python benchmarks/real_model_drafts.py NAME@URL --out RUN

Briefs come from `learner` on `house` train tasks, half to make easier and half harder. A draft passes if `check`
certifies it at one of up to four settings of its dial, tried from the strongest down. The same --out resumes.
"""

import argparse
import asyncio
import json
from collections import Counter
from itertools import chain
from pathlib import Path

from envrig.certify import Fault, certify, find_witness
from envrig.core.band import Band
from envrig.core.rates import wilson
from envrig.design.brief import Aim, Brief, Neighbour, Refusal
from envrig.design.components import is_idle
from envrig.design.model import ModelDesigner
from envrig.diagnosis import diagnose
from envrig.harness.describe import describe
from envrig.harness.dial import resolve, settings
from envrig.harness.spec import Harness
from envrig.models.lookup import open_model
from envrig.runtime.default_learner import practised
from envrig.runtime.ledger import Ledger
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool
from envrig.runtime.recorded_model import RecordedModel
from envrig.runtime.runner import NamedAgent, Runner
from envrig.runtime.store import Store

BAND = Band(0.3, 0.7)
ROLLOUTS = 12
SETTINGS = 4
TUNING_TASKS = 30
"""The prompts were written with briefs from the train tasks before this one, and are measured on those after."""


async def briefs_of(runner, tasks):
    """A brief for each task outside the band. The three tasks before it are its neighbours."""
    learner, neighbours, briefs = NamedAgent("learner", practised(runner.envs)), [], []
    for task in tasks:
        bare = Harness(env="house", task=task)
        episodes = await runner.play(bare, learner, "baseline", range(ROLLOUTS))
        rate = sum(episode.won for episode in episodes.values()) / ROLLOUTS
        reference = tuple(find_witness(bare, runner.envs))
        findings = tuple(diagnose(episodes, {task: reference}))
        if not BAND.holds(rate):
            aim = Aim.HARDER if rate > BAND.high else Aim.EASIER
            elsewhere = tuple(finding for neighbour in neighbours for finding in neighbour.findings)
            briefs.append(Brief(bare, aim, BAND, rate, episodes, findings, elsewhere, reference, tuple(neighbours)))
        neighbours = [*neighbours[-2:], Neighbour(bare, next(iter(episodes.values())).goal, rate, findings)]
    return briefs


def judge(brief, draft, envs):
    """(the faults, whether the draft passed at full strength). Faults are those of the strongest setting."""
    if draft.unreadable:
        return (Fault("invalid", draft.unreadable),), False
    harness = brief.harness(draft)
    rungs = [harness.model_copy(update={"dial": dial}) for dial in settings(harness, SETTINGS + 1)]
    rungs = [rung for rung in rungs if not any(map(is_idle, resolve(rung)))] or [harness]
    faults = None
    for rung in rungs[::-1] if brief.aim is Aim.HARDER else rungs:
        check = certify(rung, envs, recorded=list(brief.episodes.values()), hints=[draft.witness, brief.reference])
        if check.ok:
            return (), faults is None
        faults = faults or check.faults
    return faults, False


async def repair(brief, designer, envs, rounds):
    rows = []
    for number in range(1, rounds + 1):
        draft = await designer.write(brief)
        faults, at_full = judge(brief, draft, envs)
        strongest = brief.harness(draft).model_copy(update={"dial": float(brief.aim is Aim.HARDER)})
        rows.append(
            {
                "task": brief.bare.task,
                "aim": brief.aim,
                "round": number,
                "calls": draft.calls,
                "draft": "unreadable" if draft.unreadable else describe(strongest),
                "passed": not faults,
                "at_full_strength": at_full,
                "faults": ["unreadable"] if draft.unreadable else [fault.kind for fault in faults],
            }
        )
        print(json.dumps(rows[-1]), flush=True)
        if not faults:
            break
        brief = brief.after(Refusal(draft, faults))
    return rows


def share(count, total):
    low, high = wilson(count, total)
    return f"{count} of {total} ({low:.0%} to {high:.0%})"


def summarise(results):
    for aim in ("easier", "harder", "all"):
        own = [rows for rows in results if aim in ("all", rows[0]["aim"])]
        counts = {
            "first try at full strength": sum(rows[0]["at_full_strength"] for rows in own),
            "first try": sum(rows[0]["passed"] for rows in own),
            "after repair": sum(rows[-1]["passed"] for rows in own),
        }
        print(f"{aim}: " + "; ".join(f"{name} {share(count, len(own))}" for name, count in counts.items()))
    print("faults:", dict(Counter(kind for rows in results for row in rows for kind in set(row["faults"]))))


async def main(args):
    options = {"temperature": args.temperature, "max_tokens": args.max_tokens}
    model = open_model(args.model, options=options)
    store = Store.begin(args.out, {"model": model.name, **options})
    with EnvPool([Source.of("house")]) as envs:
        runner = Runner(envs, store, Ledger(store), seed=0, concurrency=1)
        designer = ModelDesigner(RecordedModel(model, runner, "designer"), envs)
        with envs.lease() as acquire:
            tasks = acquire("house").tasks("train")
        briefs = await briefs_of(runner, tasks[:TUNING_TASKS] if args.tuning else tasks[TUNING_TASKS:])
        # One aim after the other, since each has its own prompt prefix in the server's cache.
        chosen = chain(*([brief for brief in briefs if brief.aim == aim][: args.each] for aim in args.aims))
        summarise([await repair(brief, designer, envs, args.rounds) for brief in chosen])
        print(*runner.ledger.rows, sep="\n")
    await model.close()
    store.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--each", type=int, default=10, help="briefs of each aim")
    parser.add_argument("--aims", nargs="+", default=["easier", "harder"], choices=["easier", "harder"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--temperature", type=float, default=0.6)
    parser.add_argument("--max-tokens", type=int, default=200)
    parser.add_argument("--tuning", action="store_true", help="use the tasks on which the prompts were written")
    asyncio.run(main(parser.parse_args()))
