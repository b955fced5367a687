"""Exported chats in TRL's real SFT trainer, by the manual's example."""

import math

import pytest
from corridor import Corridor
from docs_examples import blocks

import envrig
from envrig import export_episodes

pytest.importorskip("trl")
pytestmark = pytest.mark.slow

ON_THE_CPU = 'use_cpu=True, bf16=False, activation_checkpointing=False, max_steps=1, save_strategy="no", '


@pytest.mark.parametrize(
    ("form", "learned"),
    [
        ("tools", '{"name": "stop", "arguments": {}}'),
        ("text", '<action>{"tool": "stop", "args": {}}</action>'),
        ("choice", '"stop()"'),
    ],
)
def test_the_trainer_learns_the_actions_and_not_the_observations(
    form, learned, tokenizer_for, tiny_model, tmp_path, monkeypatch
):
    import datasets

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    tiny_model().save_pretrained("tiny")
    tokenizer_for("qwen3").save_pretrained("tiny")
    # Tools with different arguments, which a table of rows is apt to merge.
    tasks = [envrig.Harness(env="toy24", task="4-6-1-1"), envrig.Harness(env="Corridor", task="1-a")]
    head_start = {"actions": [{"tool": "combine", "args": {"i": 3, "j": 2, "op": "mul"}}], "as_turns": True}
    tasks.append(envrig.Harness(env="toy24", task="1-2-3-4", components=[{"stage": head_start}]))
    envrig.evaluate(env=["toy24", Corridor], harness=tasks, agent="reference", out="run")
    export_episodes("run", out="wins.jsonl", wins=True, action_format=form)

    (example,) = blocks("docs/guides/connect.md#Export episodes", "python")
    scope = {}
    exec(example.replace("Qwen/Qwen3-0.6B", "tiny").replace("max_length=", ON_THE_CPU + "max_length="), scope)

    trainer = scope["trainer"]
    assert 0 < trainer.state.log_history[-1]["train_loss"] < math.inf
    batch = trainer.data_collator(list(trainer.train_dataset))
    seen, taught = (
        trainer.processing_class.decode(ids)
        for ids in (batch["input_ids"].ravel(), batch["labels"][batch["labels"] >= 0])
    )
    assert learned in taught
    staged = "combine(i=3, j=2" if form == "choice" else '{"i": 3, "j": 2, "op": "mul"}'
    assert (staged in seen, staged in taught) == (True, False)
    assert ("Numbers: 4, 6, 1, 1." in seen, "Numbers:" in taught, "null" in seen) == (True, False, False)
