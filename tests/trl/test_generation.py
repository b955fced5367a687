"""Sampling among choices and the kept cache, with tiny random models that really generate."""

import pytest

pytest.importorskip("trl.trainer", reason="needs the trl extra; .ci/trl runs these tests")

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from envrig import Env, Harness, InputError, Observation, RunStopped, Verdict
from envrig.trl import ChoiceTrainer, Curriculum

END = "<|im_end|>"
DOORS = ["go", "go north", "go north-east", 'say "é"', END]


class Doors(Env):
    """Episodes differ in their number of turns and in the length of each observation."""

    runs_in = "inline"
    max_steps = 5

    def tasks(self, split):
        return ["a", "a longer name"]

    def reset(self, task, seed):
        self.taken = []
        return Observation(f"Hall {task}.", choices=DOORS, goal="Go north.")

    def step(self, action):
        self.taken.append(text := action.args["text"])
        return Observation(f"You {text}. " * len(self.taken), choices=DOORS, done=text == END)

    def evaluate(self):
        return Verdict("go north" in self.taken, float("go north" in self.taken))


def model_of(kind="llama", **more):
    """Large weights, so that what a model samples depends on its history."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "initializer_range": 0.5}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 8192}
    tokens = {"vocab_size": 1024, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **sizes | heads | tokens | more))


def choosing(trainer_for, curriculum, **config):
    config = {"model": model_of(), "per_device_train_batch_size": 8, "max_completion_length": 2000, **config}
    return trainer_for(curriculum, **{"base": ChoiceTrainer, "template": "smollm2", **config})


def test_a_random_model_names_a_choice_on_every_turn(trainer_for):
    with Curriculum(env=Doors, action_format="choice") as curriculum:
        (trainer := choosing(trainer_for, curriculum, temperature=9.0)).train()
    steps = [step for episode in trainer.batches[0]["episode"] for step in episode.steps]
    assert not any(step.slip for step in steps)
    assert {str(step.action) for step in steps} == set(DOORS)
    assert 0 < trainer.state.log_history[0]["grad_norm"] < float("inf")


def test_the_loss_has_the_probabilities_that_the_tokens_were_sampled_with(trainer_for, monkeypatch):
    drawn, multinomial = [], torch.multinomial

    def watched(probabilities, **options):
        tokens = multinomial(probabilities, **options)
        is_choice = ((probabilities > 0).sum(dim=1) > 1) & ((probabilities > 0).sum(dim=1) < 10)
        drawn.extend(probabilities.gather(1, tokens)[is_choice, 0].log().tolist())
        return tokens

    monkeypatch.setattr(torch, "multinomial", watched)
    with Curriculum(env=Doors, action_format="choice") as curriculum:
        # With two iterations, TRL keeps the log-probabilities from before its first update.
        (trainer := choosing(trainer_for, curriculum, temperature=2.5, num_iterations=2)).train()
    batch = trainer.batches[0]
    in_loss = batch["old_per_token_logps"][(batch["completion_mask"] * batch["tool_mask"]).bool()]
    assert len(drawn) >= 8
    assert sorted(in_loss.tolist()) == pytest.approx(sorted(drawn), abs=1e-3)


def test_a_stages_turns_are_in_the_context_as_choices_and_out_of_the_loss(trainer_for):
    stage = {"stage": {"actions": ["go north-east"], "as_turns": True}}
    harness = Harness(env="Doors", task="a", components=[stage])
    with Curriculum(env=Doors, harness=harness, action_format="choice") as curriculum:
        (trainer := choosing(trainer_for, curriculum, per_device_train_batch_size=4)).train()
    prompt = trainer.processing_class.decode(trainer.batches[0]["prompt_ids"][0])
    assert f'assistant\n"go north-east"{END}' in prompt
    assert "You go north-east." in prompt


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"base": ChoiceTrainer.__base__}, "use envrig.trl.ChoiceTrainer"),
        ({"top_k": 3}, "leave top_k unset"),
        ({"generation_kwargs": {"repetition_penalty": 1.1}}, "leave repetition_penalty unset"),
    ],
)
def test_a_trainer_whose_loss_would_not_match_the_sampling_is_refused(trainer_for, config, message):
    with Curriculum(env=Doors, action_format="choice") as curriculum, pytest.raises(InputError, match=message):
        choosing(trainer_for, curriculum, **config).train()


def test_an_environment_without_choices_stops_training_with_the_way_out(trainer_for):
    class Blank(Doors):
        def reset(self, task, seed):
            return Observation("Nothing.", goal="Go.")

    with Curriculum(env=Blank, action_format="choice") as curriculum, pytest.raises(RunStopped, match="no choices"):
        choosing(trainer_for, curriculum, max_steps=4).train()


def generated(trainer_for, model, action_format, **config):
    """The tokens of one batch, and how many tokens the model read to generate them."""
    read = []
    model.get_input_embeddings().register_forward_hook(
        lambda _, given, __: read.append(given[0].numel() * (not torch.is_grad_enabled()))
    )
    with Curriculum(env=Doors, action_format=action_format) as curriculum:
        (trainer := choosing(trainer_for, curriculum, model=model, **config)).train()
    assert "generate" not in vars(model)
    return trainer.batches[0]["completion_ids"].tolist(), sum(read)


@pytest.mark.parametrize(
    ("action_format", "model", "config"),
    [
        ("choice", {}, {"temperature": 4.0}),
        ("text", {}, {"generation_kwargs": {"max_new_tokens": 6}, "pad_to_multiple_of": 8}),
        ("text", {"kind": "mistral", "sliding_window": 40}, {"generation_kwargs": {"max_new_tokens": 6}}),
    ],
)
def test_the_kept_cache_changes_no_token_and_saves_reading(trainer_for, monkeypatch, action_format, model, config):
    kept, read = generated(trainer_for, model_of(**model), action_format, **config)
    monkeypatch.setattr("envrig.trl.sampler.can_keep_cache", lambda *_: False)
    afresh, reread = generated(trainer_for, model_of(**model), action_format, **config)
    assert kept == afresh
    assert read < reread / 2


def test_a_model_with_convolution_layers_generates_without_the_kept_cache(trainer_for):
    model = model_of("lfm2", layer_types=["conv", "full_attention"], block_multiple_of=8)
    with Curriculum(env=Doors, action_format="choice") as curriculum:
        (trainer := choosing(trainer_for, curriculum, model=model)).train()
    assert not any(step.slip for episode in trainer.batches[0]["episode"] for step in episode.steps)
