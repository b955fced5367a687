"""Tunes the `hf:` trainer on `house` without opening its held-out tasks.

    python benchmarks/language_model.py --out FOLDER 0.6,0 1.1,0

Each setting is RATE,ENTROPY, and every arm gets every setting. The training tasks that name a pear or a flask are the
development set, since held-out goals too name things that no training goal does.
"""

import argparse
from pathlib import Path

import envrig
from envrig.envs.house import House


class Tuning(House):
    splits = ("train", "development")

    def tasks(self, split):
        held = split == "development"
        return [task for task in super().tasks("train") if ("pear" in task or "flask" in task) == held]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("settings", nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--arms", nargs="+", default=["original", "rigged", "prefix", "untargeted"])
    parser.add_argument("--seeds", type=int, default=2)
    args = parser.parse_args()
    for setting in args.settings:
        rate, entropy = map(float, setting.split(","))
        result = envrig.evolve(
            **{"env": Tuning, "agent": f"hf:{args.model}", "arms": args.arms, "out": args.out / setting},
            **{"seed": 100, "seeds": args.seeds, "checkpoints": 1, "rollouts": 3, "progress": False},
            **{"learning_rate": rate, "entropy": entropy},
        )
        by_seed = {arm: splits["development"].by_seed for arm, splits in result.arms.items()}
        print(setting, {arm: [round(100 * rate) for rate in rates] for arm, rates in by_seed.items()}, flush=True)


if __name__ == "__main__":
    main()
