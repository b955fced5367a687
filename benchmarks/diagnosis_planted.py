"""How often `diagnose` ranks a planted weakness first.

python benchmarks/diagnosis_planted.py [--alfworld DIR] [--runs N] [--share P] [--develop]

The weakness is at work in half of a run's episodes. Every agent also meets flaky actions, and most take stray steps.
"""

import argparse
import asyncio
from collections import Counter
from dataclasses import replace
from functools import partial
from random import Random

from diagnosis_agents import FLAKY, TREATMENTS, clerk, player
from diagnosis_desk import Desk, reference

from envrig.core.session import play_episode
from envrig.core.types import Verdict, as_action
from envrig.diagnosis import WEAKNESSES, diagnose
from envrig.harness.build import build
from envrig.harness.spec import Harness
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool

SHAPES = {"5 of one task": (1, 5), "1 each of 20 tasks": (20, 1)}
_BOTH = ("loops", "refused_actions", "no_retry", "wandering", "skipped_prerequisite", "stops_early", "out_of_steps")
PLANTED = {
    "game": (*_BOTH, "parting_point"),
    "desk": (*_BOTH, "unchecked_finish", "wrong_arguments", "unwanted_action", "missing_action", "false_claim"),
}


class Bench:
    """Plays runs of planted agents in one environment. Some actions fail once for every agent, as a distraction."""

    def __init__(self, target, split):
        self.desk = target is Desk
        self.envs = EnvPool([Source.of(partial(Desk, lossy=0.6) if self.desk else target)])
        self.name = self.envs.main.name
        self.references = {}
        with self.envs.lease() as acquire:
            env = acquire(self.name)
            tasks = env.tasks(split)
            for task in Random(0).sample(tasks, min(60, len(tasks))):
                env.reset(task, 0)
                self.references[task] = [*map(as_action, reference(env._env) if self.desk else env.solution())]

    def tasks_for(self, weakness):
        """The tasks in which the weakness can show."""
        if weakness and weakness not in PLANTED["desk" if self.desk else "game"]:
            return []
        if self.desk:
            return list(self.references)
        words = {"skipped_prerequisite": TREATMENTS, "parting_point": ("put",)}
        wanted = words.get(weakness, ("",))
        end = -1 if weakness == "skipped_prerequisite" else None  # the last step is no prerequisite
        return [task for task, steps in self.references.items() if any(str(s).startswith(wanted) for s in steps[:end])]

    async def run(self, weakness, seed, tasks, each, share):
        """Episodes in which the weakness is at work with chance `share`, and in one at least."""
        rng = Random(f"{weakness} {seed}")
        chosen = self.tasks_for(weakness)
        slots = [task for task in rng.sample(chosen, min(tasks, len(chosen))) for _ in range(each)]
        weak = [False]
        while not any(weak):
            weak = [rng.random() < share for _ in slots]
        return {
            f"e{number}": await self._play(task, weakness if is_weak else None, weakness, rng.randrange(2**31))
            for number, (task, is_weak) in enumerate(zip(slots, weak, strict=True))
        }

    async def _play(self, task, at_work, planted, seed):
        pattern = "^(refund|cancel|upgrade)" if self.desk else "^(take|put|use|" + "|".join(TREATMENTS) + ")"
        flaky = {"pattern": pattern, "share": 0.8 if planted == "no_retry" else 0.15, "message": FLAKY}
        contracts = [{"kit": "fail_first_try", "params": flaky}]
        if at_work == "out_of_steps":
            contracts.append({"kit": "step_budget", "params": {"steps": len(self.references[task]) * 2 // 3}})
        harness = Harness(env=self.name, task=task, components=[{"contract": c} for c in contracts])
        agent = (clerk if self.desk else player)(at_work)
        with self.envs.lease() as acquire, build(harness, acquire, seed) as env:
            episode = await play_episode(env, task, 0, agent, seed)
        if episode.error:
            raise RuntimeError(episode.error)
        return episode


async def firsts(bench, weakness, seeds, shape, share=0.5):
    """How often each weakness ranks first: without references, and with them."""
    without, with_ = Counter(), Counter()
    for seed in seeds:
        episodes = await bench.run(weakness, seed, *shape, share)
        for counts, references in ((without, {}), (with_, bench.references)):
            findings = diagnose(episodes, references)
            strong = findings and (weakness or findings[0].losses or findings[0].wasted_steps >= 2 * len(episodes))
            counts[findings[0].weakness if strong else None] += 1
    return without, with_


async def blamed_by_chance(bench, seeds, shape):
    """In how many runs of the sound agent, with coin flips for outcomes, a loss gets a cause."""
    blamed = 0
    for seed in seeds:
        rng, played = Random(seed), await bench.run(None, seed, *shape, 0.5)
        wins = {name: rng.random() < 0.5 for name in played}
        episodes = {name: replace(e, verdict=Verdict(wins[name], float(wins[name]))) for name, e in played.items()}
        blamed += any(finding.losses for known in ({}, bench.references) for finding in diagnose(episodes, known))
    return blamed


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alfworld", help="the folder that holds json_2.1.1")
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--share", type=float, default=0.5, help="chance that the weakness is at work in an episode")
    parser.add_argument("--develop", action="store_true", help="use the training tasks and seeds, and list the misses")
    options = parser.parse_args()
    targets = [("house", "held_out"), (Desk, "held_out")]
    if options.alfworld:
        targets.append((f"alfworld:{options.alfworld}", "valid_unseen"))
    seeds = range(options.runs) if options.develop else range(10_000, 10_000 + options.runs)
    print(f"Ranked first, % of {options.runs} runs, without / with references: {'; '.join(SHAPES)}")
    for target, split in targets:
        bench = Bench(target, "train" if options.develop else split)
        for weakness in [*filter(bench.tasks_for, WEAKNESSES), None]:
            results = [await firsts(bench, weakness, seeds, shape, options.share) for shape in SHAPES.values()]
            cells = [" / ".join(f"{100 * counts[weakness] / len(seeds):3.0f}" for counts in pair) for pair in results]
            misses = [{k: n for k, n in counts.items() if k != weakness} for pair in results for counts in pair]
            print(
                f"{bench.name:9}{weakness or 'none (sound agent)':22}",
                *cells,
                misses if options.develop else "",
                sep="   ",
            )
        blamed = [await blamed_by_chance(bench, seeds, shape) for shape in SHAPES.values()]
        print(f"{bench.name:9}coin flips: runs in which a loss gets a cause", *blamed, sep="   ")


if __name__ == "__main__":
    asyncio.run(main())
