"""Trains a small tool-calling model with GRPO on one GPU, and rigs its tasks again as it learns.

python examples/trl_grpo.py
python examples/trl_grpo.py --env alfworld:DIR --harness runs/first --held-out valid_unseen
"""

import argparse

import torch
from trl import GRPOConfig, GRPOTrainer

from envrig.trl import Curriculum, Rerig

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--model", default="Qwen/Qwen3-0.6B")
parser.add_argument("--env", default="house")
parser.add_argument("--harness", help="a folder of harnesses to start from; by default, bare tasks")
parser.add_argument("--held-out", default="held_out", help="the split to evaluate on, before and after")
parser.add_argument("--limit", type=int, default=32, help="how many tasks to train on, and to evaluate on")
parser.add_argument("--steps", type=int, default=100, help="optimiser steps")
parser.add_argument("--tokens", type=int, default=4096, help="the length of an episode, observations included")
parser.add_argument("--out", default="runs/grpo")
options = parser.parse_args()

gpu = torch.cuda.is_available()
config = GRPOConfig(
    output_dir=options.out,
    max_steps=options.steps,
    learning_rate=2e-6,
    num_generations=8,
    per_device_train_batch_size=2,
    gradient_accumulation_steps=8,
    num_generations_eval=1,
    per_device_eval_batch_size=8,
    max_completion_length=options.tokens,
    generation_kwargs={"max_new_tokens": min(128, options.tokens)},  # for one turn
    chat_template_kwargs={"enable_thinking": False},
    model_init_kwargs={"dtype": "float32"},  # updates this small would be rounded away in bfloat16 weights
    bf16=gpu and torch.cuda.is_bf16_supported(),
    use_cpu=not gpu,
    logging_steps=1,
    save_steps=25,
    save_total_limit=2,
)

with Curriculum(env=options.env, harness=options.harness, limit=options.limit) as curriculum:
    trainer = GRPOTrainer(
        options.model,
        args=config,
        train_dataset=curriculum.dataset,
        eval_dataset=curriculum.held_out(options.held_out, options.limit),
        rollout_func=curriculum.rollout,
        reward_funcs=curriculum.reward,
    )
    start = 25 if options.harness else 0
    trainer.add_callback(Rerig(curriculum, trainer, every=25, start=start, limit=16, max_rollouts=16))
    before = trainer.evaluate()["eval_reward"]
    trainer.train()
    after = trainer.evaluate()["eval_reward"]
    trainer.save_model()

print(f"Held-out success, one episode a task: {before:.0%} before and {after:.0%} after.")
