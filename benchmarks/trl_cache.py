"""What keeping the KV cache between turns saves: SmolLM2-135M plays `house` under TRL, held to the choices.

python benchmarks/trl_cache.py [--turns 6] [--episodes 2]
"""

import argparse
import tempfile
import time
from contextlib import nullcontext
from unittest.mock import patch

import torch
from trl import GRPOConfig

from envrig.trl import ChoiceTrainer, Curriculum

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--turns", type=int, default=6)
parser.add_argument("--episodes", type=int, default=2)
options = parser.parse_args()

with (
    tempfile.TemporaryDirectory() as folder,
    Curriculum(env="house", limit=1, max_steps=options.turns, action_format="choice") as curriculum,
):
    settings = {"use_cpu": True, "bf16": False, "model_init_kwargs": {"dtype": "float32"}}
    trainer = ChoiceTrainer(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        args=GRPOConfig(folder, max_completion_length=4096, activation_checkpointing=False, **settings),
        train_dataset=curriculum.dataset,
        rollout_func=curriculum.rollout,
        reward_funcs=curriculum.reward,
    )
    tokens = []
    for name, cache in (
        ("kept", nullcontext()),
        ("afresh", patch("envrig.trl.sampler.can_keep_cache", lambda *_: False)),
    ):
        torch.manual_seed(0)
        began = time.process_time()
        with cache:
            batch = curriculum.rollout([curriculum.dataset[0]["prompt"]] * options.episodes, trainer)
        tokens.append(batch["completion_ids"])
        steps = [step for episode in batch["episode"] for step in episode.steps]
        valid = sum(not step.slip for step in steps)
        print(f"{name:7} {time.process_time() - began:.1f} CPU s; {valid} of {len(steps)} turns named a choice")
    print("The tokens are the same." if tokens[0] == tokens[1] else "The tokens differ.")
