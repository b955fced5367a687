import inspect
import json

import pytest

VOCABULARY = 1024


@pytest.fixture(scope="session")
def tokenizer_for():
    """A small tokenizer, which keeps the logits cheap, with one of the real chat templates that TRL ships."""
    from tokenizers import ByteLevelBPETokenizer
    from transformers import TokenizersBackend
    from trl import chat_template_utils

    pieces = ByteLevelBPETokenizer()
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    words = [chat_template_utils.qwen3_chat_template, inspect.getsource(json)]
    pieces.train_from_iterator(words, VOCABULARY, special_tokens=special, show_progress=False)

    def make(template):
        tokenizer = TokenizersBackend(tokenizer_object=pieces._tokenizer, pad_token=special[0], eos_token=special[2])
        tokenizer.chat_template = getattr(chat_template_utils, f"{template}_chat_template")
        return tokenizer

    return make


@pytest.fixture(scope="session")
def tiny_model():
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    def make():
        torch.manual_seed(0)
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        return LlamaForCausalLM(
            LlamaConfig(vocab_size=VOCABULARY, max_position_embeddings=8192, eos_token_id=2, **sizes)
        )

    return make


@pytest.fixture
def trainer_for(tokenizer_for, tiny_model, tmp_path):
    """A real GRPOTrainer. With a `script`, a function from a prompt's text to a reply takes the place of sampling."""
    import torch
    from trl import GRPOConfig, GRPOTrainer

    torch.set_num_threads(1)

    class Watched:
        def _generate_single_turn(self, prompts, *rest):
            self.asked.append([self.processing_class.decode(ids) for ids in prompts])
            if self.script is None:
                return super()._generate_single_turn(prompts, *rest)
            return [self.processing_class.encode(self.script(text)) for text in self.asked[-1]], None, None

        def _generate_and_score_completions(self, inputs):
            batch = super()._generate_and_score_completions(inputs)
            self.batches.append({**batch, **{key: [row[key] for row in inputs] for key in ("episode", "harness")}})
            return batch

        def texts(self, row, sampled=None):
            """A row's completion in the latest batch: all of it, or the tokens that are in or out of the loss."""
            batch = self.batches[-1]
            kept = batch["completion_mask"][row].bool()
            if sampled is not None:
                kept &= batch["tool_mask"][row] == sampled
            return self.processing_class.decode(batch["completion_ids"][row][kept])

    def make(
        curriculum,
        script=None,
        *,
        template="qwen3",
        model=None,
        tokenizer=None,
        eval_dataset=None,
        base=GRPOTrainer,
        **config,
    ):
        defaults = {
            "output_dir": str(tmp_path / "out"),
            "use_cpu": True,
            "bf16": False,
            "activation_checkpointing": False,
            "pad_to_multiple_of": None,
            "per_device_train_batch_size": 4,
            "num_generations": 4,
            "max_completion_length": 600,
            "max_steps": 1,
            "learning_rate": 1e-2,
            "logging_steps": 1,
            "save_strategy": "no",
            "shuffle_dataset": False,
            "disable_tqdm": True,
        }
        trainer = type("WatchedTrainer", (Watched, base), {})(
            model or tiny_model(),
            args=GRPOConfig(**{**defaults, **config}),
            processing_class=tokenizer or tokenizer_for(template),
            train_dataset=curriculum.dataset,
            eval_dataset=eval_dataset,
            rollout_func=curriculum.rollout,
            reward_funcs=curriculum.reward,
        )
        trainer.script, trainer.asked, trainer.batches = script, [], []
        return trainer

    return make
