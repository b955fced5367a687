import asyncio
import json
import os
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

pytest.importorskip("trl.trainer", reason="needs the trl extra; .ci/trl runs these tests")

import torch
from accelerate.utils import gather_object
from scripted import Scripted, text
from transformers import AutoModelForCausalLM, AutoTokenizer

import envrig
from envrig import Env, Observation, RunStopped, Verdict
from envrig.trl import Curriculum, Rerig

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = {
    "Capital of Palau?": "Ngerulmud",
    "Capital of Tuvalu?": "Funafuti",
    "Capital of Burundi?": "Gitega",
    "What is the capital of France?": "Paris",
}


class Quiz(Env):
    """A plain reply is the answer, so a model can play without any format. A wrong one ends the episode."""

    runs_in = "inline"
    max_steps = 4
    reply_tool = "do"

    def tasks(self, split):
        return ["first", "second", "third"]

    def reset(self, task, seed):
        self.left = list(QUESTIONS)
        return Observation(self.left[0], goal="Answer in one word.")

    def step(self, action):
        if QUESTIONS[self.left[0]].lower() not in action.args["text"].lower():
            return Observation("Wrong.", done=True)
        del self.left[0]
        return Observation(self.left[0] if self.left else "Right.", done=not self.left)

    def evaluate(self):
        return Verdict(not self.left, float(not self.left))

    def solution(self):
        return [QUESTIONS[question] for question in self.left]


def guessing(known=()):
    """A script that answers the `known` questions, and each of the others every second time."""
    asked = Counter()

    def script(prompt):
        question = max(QUESTIONS, key=prompt.rfind)
        asked[question] += 1
        return (QUESTIONS[question] if question in known or asked[question] % 2 == 0 else "Pass") + "<|im_end|>"

    return script


def rerigging(trainer_for, curriculum, script, config, **options):
    trainer = trainer_for(curriculum, script, template="smollm2", **config)
    trainer.add_callback(callback := Rerig(curriculum, trainer, **options))
    return trainer, callback


def rigged(callback):
    return {
        step: [task.task for result in results for task in result.tasks] for step, results in callback.results.items()
    }


def losing(_):
    return "Pass<|im_end|>"


def harnessed(trainer):
    return [bool(batch["harness"][0].components) for batch in trainer.batches]


def test_a_harness_comes_when_the_policy_needs_it_and_goes_when_it_does_not(trainer_for):
    strong = guessing(known=QUESTIONS)

    def script(prompt):
        return (losing if trainer.state.global_step < 1 else strong)(prompt)

    with Curriculum(env=Quiz, limit=1, action_format="text") as curriculum:
        trainer, callback = rerigging(trainer_for, curriculum, script, {"max_steps": 4}, every=1, start=1)
        trainer.train()
    assert harnessed(trainer) == [False, True, True, False]
    first, second = (batch["harness"][0] for batch in trainer.batches[1:3])
    assert envrig.load_harness(callback.results[1][0].tasks[0].harness) == first
    assert envrig.check(first, env=Quiz).ok
    assert [len(batch["episode"][0].staged) for batch in trainer.batches] == [0, 2, 1, 0]
    assert first.dial < second.dial


def test_every_reply_of_the_model_is_in_a_batch_that_is_trained_on(trainer_for):
    with Curriculum(env=Quiz, limit=1, action_format="text") as curriculum:
        trainer, _ = rerigging(trainer_for, curriculum, guessing(), {"max_steps": 3}, every=1)
        trainer.train()
    assert any(harnessed(trainer))
    steps = sum(len(episode.steps) for batch in trainer.batches for episode in batch["episode"])
    assert sum(map(len, trainer.asked)) == steps


def test_a_round_drafts_for_no_more_rows_than_its_limit_and_none_that_is_in_the_band(trainer_for):
    with Curriculum(env=Quiz, action_format="text") as curriculum:
        trainer, callback = rerigging(trainer_for, curriculum, losing, {"max_steps": 9}, every=3, start=3, limit=2)
        trainer.train()
        assert rigged(callback) == {3: ["first", "second"], 6: ["third"]}
    with Curriculum(env=Quiz, action_format="text") as curriculum:
        trainer, callback = rerigging(trainer_for, curriculum, losing, {"max_steps": 4}, every=1, band=(0, 0.5))
        trainer.train()
        assert (rigged(callback), any(harnessed(trainer))) == ({}, False)


def test_each_round_is_a_run_of_its_own_and_one_without_drafts_has_an_empty_result(trainer_for):
    with Curriculum(env=Quiz, limit=2, action_format="text") as curriculum:
        trainer, callback = rerigging(trainer_for, curriculum, losing, {"max_steps": 7}, every=2, start=2, limit=1)
        trainer.train()
    for step, task in (2, "first"), (4, "second"):
        (result,) = callback.results[step]
        assert (result.run, result.episodes) == (str(Path(trainer.args.output_dir, f"envrig/step-{step}")), 4)
        assert [envrig.load_harness(file).task for file in Path(result.run).glob("harnesses/*")] == [task]
        assert Path(result.run, "report.html").is_file()
    assert callback.results[6][0].tasks == ()


def test_training_goes_on_while_a_designer_writes(trainer_for):
    asked, may_answer = threading.Event(), threading.Event()

    class Slow:
        async def write(self, brief):
            asked.set()
            assert await asyncio.to_thread(may_answer.wait, 60)
            stage = envrig.Component(stage={"actions": ["Ngerulmud"]})
            return None if brief.refusals else envrig.Draft([stage], "unexplained")

    def script(prompt):
        if trainer.state.global_step == 1:
            assert asked.wait(60)
        if trainer.state.global_step == 3:
            may_answer.set()
        trainer.control.should_training_stop = any(harnessed(trainer))
        return losing(prompt)

    with Curriculum(env=Quiz, limit=1, action_format="text") as curriculum:
        trainer, callback = rerigging(trainer_for, curriculum, script, {"max_steps": 200}, every=200, designer=Slow())
        trainer.train()
    assert (harnessed(trainer)[:4], harnessed(trainer)[-1]) == ([False] * 4, True)
    assert rigged(callback) == {0: ["first"]}


def test_a_spending_limit_ends_drafting_and_stops_training_only_if_one_round_spends_it_all(trainer_for, tmp_path):
    class Named(Quiz):
        """The designer is asked once for tasks that look the same."""

        def reset(self, task, seed):
            return Observation(super().reset(task, seed).text, goal=f"Win quiz {task[0]}.")

    def train(name, **options):
        with Curriculum(env=Named, action_format="text") as curriculum:
            config = {"max_steps": 7, "output_dir": str(tmp_path / name)}
            options |= {"start": 3, "rounds": 1, "designer": designer.spec, "background": False}
            trainer, callback = rerigging(trainer_for, curriculum, losing, config, **options)
            trainer.train()
        return trainer, callback

    with Scripted(lambda _: text("No idea.")) as designer:
        _, callback = train("free", every=1)
        a_round = sum(row.tokens for row in callback.results[3][0].spending)
        assert sum(row.tokens for row in callback.results[4][0].spending) == a_round > 0
        trainer, callback = train("rounds", every=1, max_tokens=2 * a_round)
        assert (trainer.state.global_step, list(callback.results)) == (7, [3, 4])
        with pytest.raises(RunStopped, match="max_tokens"):
            train("one round", every=9, max_tokens=2 * a_round)


def test_a_rule_for_frozen_agents_settles_a_row_from_the_training_groups(trainer_for):
    with Curriculum(env=Quiz, limit=1, action_format="text") as curriculum:
        trainer, callback = rerigging(trainer_for, curriculum, guessing(), {"max_steps": 9}, every=20, rule="paper")
        trainer.train()
    assert callback.results[0][0].tasks[0].outcome == "rigged"
    assert curriculum.harnesses[0].measured.after.rate == 0.5


def test_a_checkpoint_brings_back_its_harnesses(trainer_for):
    saving = {"save_strategy": "steps", "save_steps": 2, "max_steps": 2}
    with Curriculum(env=Quiz, limit=1, action_format="text") as curriculum:
        first, _ = rerigging(trainer_for, curriculum, losing, saving, every=5)
        first.train()
    with Curriculum(env=Quiz, limit=1, action_format="text") as curriculum:
        second, callback = rerigging(trainer_for, curriculum, losing, {"max_steps": 3}, every=5)
        second.train(resume_from_checkpoint=True)
    assert not callback.results
    assert second.batches[0]["harness"][0].components == first.batches[1]["harness"][0].components
    assert second.batches[0]["harness"][0].dial < first.batches[1]["harness"][0].dial


def test_a_checkpoint_of_format_1_keeps_its_harness_until_a_round_finds_it_out_of_the_band(trainer_for):
    stage = {"stage": {"actions": ["Ngerulmud"]}}
    old = envrig.Harness(env="Quiz", task="first", components=[stage])
    with Curriculum(env=Quiz, limit=1, action_format="text") as curriculum:
        first, _ = rerigging(trainer_for, curriculum, losing, {"save_strategy": "steps", "save_steps": 1}, every=3)
        first.train()
    file = Path(first.args.output_dir, "checkpoint-1/trainer_state.json")
    state = json.loads(file.read_text())
    row = {"step": 0, "harness": old.model_dump(mode="json")}
    state["stateful_callbacks"]["envrig"] = {"format": 1, "rows": {"first": row}}
    file.write_text(json.dumps(state))
    with Curriculum(env=Quiz, limit=1, action_format="text") as curriculum:
        second, _ = rerigging(trainer_for, curriculum, losing, {"max_steps": 4}, every=3)
        second.train(resume_from_checkpoint=True)
    assert [batch["harness"][0] == old for batch in second.batches] == [True, True, False]


def test_an_option_that_belongs_to_the_curriculum_is_refused(trainer_for):
    with Curriculum(env=Quiz) as curriculum, pytest.raises(TypeError, match="max_steps"):
        Rerig(curriculum, trainer_for(curriculum), every=1, max_steps=3)


@pytest.mark.slow
def test_two_processes_train_on_the_rows_that_the_first_draws(trainer_for, request):
    if "WORLD_SIZE" not in os.environ:
        launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
        again = ["-m", "pytest", f"{__file__}::{request.node.name}", "-m", "slow", "-p", "no:cacheprovider"]
        done = subprocess.run([sys.executable, *launch, *again], capture_output=True, text=True)
        assert done.stdout.count("1 passed") == 2, done.stdout + done.stderr
        return
    with Curriculum(env=Quiz, limit=2, action_format="text") as curriculum:
        config = {"per_device_train_batch_size": 2, "max_steps": 4, "ddp_backend": "gloo"}
        trainer, callback = rerigging(trainer_for, curriculum, losing, config, every=5)
        trainer.train()
    assert gather_object([rigged(callback)]) == [{0: ["second", "first"]}, {}]
    ours, theirs = gather_object([[batch["harness"] for batch in trainer.batches]])
    assert ours == theirs
    # The second row gets help unseen, since the first is lost, and is then played bare once help has had its share.
    assert harnessed(trainer) == [False, True, True, False]


@pytest.mark.slow
def test_smollm2_is_rigged_for_and_then_learns_from_the_harness(trainer_for):
    model = AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    model.requires_grad_(False)  # the last two layers are enough, and much quicker
    model.model.layers[-2:].requires_grad_(True)
    before = model.model.layers[-1].mlp.down_proj.weight.clone()
    config = {"model": model, "tokenizer": AutoTokenizer.from_pretrained(SMOL), "max_steps": 5}
    config |= {"learning_rate": 1e-5, "temperature": 0.85}
    config |= {"max_completion_length": 100, "generation_kwargs": {"max_new_tokens": 10}}
    with Curriculum(env=Quiz, limit=1, action_format="text") as curriculum:
        options = {"every": 10, "start": 1, "band": (0.2, 0.9), "max_rollouts": 20}
        trainer, callback = rerigging(trainer_for, curriculum, None, config, **options)
        trainer.train()
    (task,) = callback.results[1][0].tasks
    assert task.outcome == "rigged"
    (harness,) = curriculum.harnesses
    assert envrig.check(harness, env=Quiz).ok
    assert harnessed(trainer) == [False, True, True, True, True]
    steps = trainer.state.log_history[1:5]
    assert any(step["reward_std"] > 0 and step["grad_norm"] > 0 for step in steps)
    assert not torch.equal(before, model.model.layers[-1].mlp.down_proj.weight)
