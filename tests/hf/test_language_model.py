"""The `hf:` agent, with real transformers: tiny untrained models, and SmolLM2 from the hub."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from docs_examples import commands

pytest.importorskip("transformers", reason="needs the hf extra; .ci/trl runs these tests")

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, LlamaConfig, TokenizersBackend

import envrig
from envrig import Env, InputError, Observation, RunStopped, Verdict
from envrig.cli import main
from envrig.train.hf.agent import HfAgent
from envrig.train.hf.model import load_model

pytestmark = pytest.mark.slow

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PARCELS = {"train": ("book", "lamp", "coat", "drum", "vase", "rope"), "test": ("kite", "sock", "fork")}
VERBS = ("fetch", "wrap", "label", "send")


class Parcels(Env):
    """Fetch, wrap, label and send the parcel that the goal names. One of the 12 choices is right, and others lose."""

    splits = tuple(PARCELS)
    runs_in = "inline"
    max_steps = len(VERBS)

    def tasks(self, split):
        return list(PARCELS[split])

    def reset(self, task, seed):
        (things,) = (things for things in PARCELS.values() if task in things)
        self.left = [f"{verb} {task}" for verb in VERBS]
        self.choices = sorted(f"{verb} {thing}" for verb in VERBS for thing in (things * 2)[things.index(task) :][:3])
        return Observation("The desk is empty.", self.choices, goal=f"Post the {task}.")

    def step(self, action):
        if str(action) != self.left[0]:
            return Observation("The parcel is lost.", done=True)
        self.left.pop(0)
        return Observation("Done.", self.choices, done=not self.left)

    def evaluate(self):
        return Verdict(not self.left, float(not self.left))

    def solution(self):
        return list(self.left)


def save_tiny(folder, family="llama", seed=0):
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator([Path(__file__).read_text("utf-8")], 1024, min_frequency=1, show_progress=False)
    TokenizersBackend(tokenizer_object=pieces._tokenizer).save_pretrained(folder)
    sizes = {"vocab_size": 1024, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"max_position_embeddings": 64, "initializer_range": 0.1, "bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(seed)
    config = LlamaConfig(intermediate_size=64, **sizes) if family == "llama" else GPT2Config(**sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("tiny"))


def evolve(model, **options):
    return envrig.evolve(**{"env": Parcels, "agent": f"hf:{model}", "seeds": 1, "checkpoints": 1, **options})


@pytest.fixture(scope="module")
def trained(tiny, tmp_path_factory):
    return evolve(tiny, steps=2500, rollouts=20, out=tmp_path_factory.mktemp("run"))


def adapter_of(result):
    return Path(result.learned["rigged"][0].removeprefix("hf:"))


def test_the_curriculum_teaches_what_bare_tasks_do_not_and_it_carries_over_to_new_words(trained):
    rates = {arm: splits["test"].success_rate for arm, splits in trained.arms.items()}
    assert max(rates["none"], rates["original"]) < 0.1 < 0.6 < rates["rigged"]
    assert trained.spent["rigged"].agent_steps == trained.spent["original"].agent_steps == 2500
    assert trained.spent["rigged"].replay_steps > 0
    harness = next(Path(trained.run, "harnesses").iterdir())
    assert envrig.check(harness, env=Parcels).faults == ()


def test_a_saved_adapter_plays_the_same_here_and_on_a_worker(trained):
    options = {"env": Parcels, "agent": trained.learned["rigged"][0], "split": "test", "rollouts": 20}
    assert envrig.evaluate(**options).success_rate == envrig.evaluate(**options, workers=1).success_rate > 0.6


def test_a_stopped_run_resumes_to_the_same_weights(tiny, tmp_path):
    steps_left = [-1]

    class Stopping(Parcels):
        def step(self, action):
            steps_left[0] -= 1
            if not steps_left[0]:
                raise RunStopped("The power went.")
            return super().step(action)

    options = {"env": Stopping, "arms": "rigged", "steps": 600, "checkpoints": 4}
    whole = evolve(tiny, **options, out=tmp_path / "whole")
    total = -steps_left[0]
    steps_left[0] = total - 100
    with pytest.raises(RunStopped):
        evolve(tiny, **options, out=tmp_path / "broken")
    load_model.cache_clear()
    resumed = evolve(tiny, **options, out=tmp_path / "broken")
    assert -steps_left[0] < total / 2
    assert adapter_of(resumed).read_text() == adapter_of(whole).read_text()
    assert HfAgent.load(str(adapter_of(whole))).weights.any()


def test_the_turns_of_a_stage_count_as_the_agents_own(trained, tmp_path):
    """Every observation after the first is the same, so only the turns tell which step is next."""
    rates = []
    for as_turns in (True, False):
        stage = {"actions": ["fetch kite", "wrap kite"], "as_turns": as_turns}
        harness = envrig.Harness(env="parcels", task="kite", components=[{"stage": stage}])
        agent = trained.learned["rigged"][0]
        rates.append(envrig.evaluate(env=Parcels, harness=harness, agent=agent, rollouts=30).success_rate)
    assert rates[0] > 0.6 > 0.2 > rates[1]


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_the_odds_of_choices_are_the_models_own_held_to_them_token_by_token(family, tmp_path):
    folder = save_tiny(tmp_path, family)
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    choices = ["send book 1", "send book 12", "send lamp", "wrap", "wrap book"]
    paths = [tokenizer(f"Next: {choice}\n")["input_ids"] for choice in choices]
    expected = np.zeros(len(paths))
    for index, path in enumerate(paths):
        logits = model(torch.tensor([path])).logits[0].detach()
        for at in range(1, len(path)):
            allowed = sorted({other[at] for other in paths if other[:at] == path[:at]})
            expected[index] += logits[at - 1, allowed].log_softmax(0)[allowed.index(path[at])].item()
    assert load_model(str(folder)).log_probs("Next:", choices) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("text", ["", " \n ", "<|endoftext|> 猫 🙂", "word " * 5000, "a. " * 5000], ids=range(5))
def test_any_text_may_be_a_goal_an_observation_or_a_choice(text, tiny):
    class Odd(Parcels):
        instructions = text

        def reset(self, task, seed):
            self.left, self.choices = ["go"], ["go", "go", text]
            return Observation(text, self.choices, goal=text.strip() or "Go.")

    result = evolve(tiny, env=Odd, arms="original", steps=200, rollouts=10)
    assert (result.errors, result.spent["original"].errors) == (0, 0)
    assert result.arms["original"]["test"].success_rate > 0.8


def test_an_environment_without_choices_is_refused(tiny):
    class Free(Parcels):
        def reset(self, task, seed):
            return Observation("Say anything.", goal=super().reset(task, seed).goal)

    with pytest.raises(InputError, match=r"picks among an observation's `choices`, and \w+ offers none"):
        evolve(tiny, env=Free, arms="original")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "has format 2, and this envrig reads adapters up to 1"),
        ({"width": "wide"}, "not an adapter: width: "),
        ({"width": 3}, "weights: is not 25 by 52 finite numbers"),
        ({"weights": "?"}, "weights: is not"),
    ],
)
def test_a_faulty_adapter_is_refused_with_the_cause(change, message, trained, tmp_path):
    (path := tmp_path / "faulty.json").write_text(json.dumps(json.loads(adapter_of(trained).read_text()) | change))
    with pytest.raises(InputError, match=f"faulty.json: {message}"):
        envrig.evaluate(env=Parcels, agent=f"hf:{path}")


def test_an_adapter_follows_its_model_to_another_folder_and_refuses_other_weights(trained, tiny, tmp_path):
    def load_with(model):
        text = json.dumps(json.loads(adapter_of(trained).read_text()) | {"model": str(model)}, indent=1)
        (path := tmp_path / "moved.JSON").write_text(text, "utf-8-sig", newline="\r\n")
        return HfAgent.load(str(path))

    assert load_with(shutil.copytree(tiny, tmp_path / "copy")).weights.any()
    with pytest.raises(InputError, match="was trained on other weights"):
        load_with(save_tiny(tmp_path / "other", seed=1))


def test_a_folder_that_holds_no_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be loaded as a causal language model"):
        evolve(tmp_path)
    with pytest.raises(InputError, match="names no model"):
        evolve("")


def test_a_pretrained_model_starts_from_what_it_knows():
    class Capital(Parcels):
        def reset(self, task, seed):
            self.left, self.choices = ["Paris"], ["Lima", "Oslo", "Paris", "Quito", "Suva"]
            return Observation("", self.choices, goal="Name the capital of France.")

    result = envrig.evaluate(env=Capital, agent=f"hf:{SMOL}", split="test", rollouts=100)
    assert result.interval[0] > 1 / 5


def test_an_adapter_of_format_1_still_wins():
    adapter = Path(__file__).parents[1] / "formats/adapter-v1.json"
    assert envrig.evaluate(env=Parcels, agent=f"hf:{adapter}", split="test", rollouts=20).success_rate > 0.6


def test_the_commands_of_the_guide_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train, play = commands("docs/guides/language-model.md")
    small = ["--limit", "1", "--held-out-sample", "1", "--seeds", "1", "--steps", "300", "--checkpoints", "1"]
    assert (main([*train, *small]), main([*play, *small[:2]])) == (0, 0)
