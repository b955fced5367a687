"""Runs a frozen Hugging Face causal model on the CPU, and caches what it computes. Only this module needs torch."""

import hashlib
import inspect
import re
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from envrig.core.errors import InputError

Array: TypeAlias = NDArray[np.float32]
Ids: TypeAlias = tuple[int, ...]

MAX_TOKENS = 256
"""The most that the model reads of one sentence, choice or prompt."""
_WORD = re.compile(r"\w+|[^\w\s]")
_LEAD = "Text: "
"""Put before every text, since a model's first position holds an outsized state that says nothing of its token."""
_CACHED_TEXTS, _CACHED_LOGIT_BYTES = 20_000, 500_000_000


class Words(NamedTuple):
    """What the model makes of one text, with a row for each word or punctuation mark."""

    words: list[str]
    states: Array
    """The middle layer's state at the word's last token."""
    before: Array
    """The state from which the model predicts the word. It tells the word's place in the text, whatever the word."""


class _MiddleReached(Exception):
    """Ends a forward pass early, with the middle layer's output."""


class FrozenModel:
    """Each text is run alone, so that no result depends on a batch or on what was cached."""

    def __init__(self, name: str, model: Any, tokenizer: Any) -> None:
        self.name = name
        self._model, self._tokenizer = model, tokenizer
        sample = b"".join(weights.detach().flatten()[:64].numpy().tobytes() for weights in model.parameters())
        self.fingerprint = hashlib.sha256(sample).hexdigest()[:12]
        """A hash of the first few values of each weight matrix."""
        self._middle = _middle_layer(name, model)
        self._last_only = {key: 1 for key in inspect.signature(model.forward).parameters if key == "logits_to_keep"}
        self._limit = min(MAX_TOKENS, getattr(model.config, "max_position_embeddings", None) or MAX_TOKENS)
        self._table: Array = model.get_input_embeddings().weight.detach().numpy()
        self._mean_embedding = self._table.mean(0)
        self.embedding = lru_cache(_CACHED_TEXTS)(self._embedding)
        self.read = lru_cache(_CACHED_TEXTS)(self._read)
        self._ids = lru_cache(_CACHED_TEXTS)(self._tokenize)
        self._logits = lru_cache(_CACHED_LOGIT_BYTES // (2 * len(self._table)))(self._next_logits)

    def log_probs(self, prompt: str, choices: Sequence[str]) -> Array:
        """The log-probability of each choice when the model continues the prompt, held to these choices.

        The model runs only where the choices' tokens branch, and its odds there are renormalised over the branches.
        """
        ids = [self._ids(prompt, choice) for choice in choices]
        result = np.zeros(len(choices), np.float32)
        pending = [(0, list(range(len(choices))))]
        while pending:
            depth, members = pending.pop()
            first, last = min(ids[member] for member in members), max(ids[member] for member in members)
            depth = next((at for at in range(depth, len(first)) if first[at] != last[at]), -1)
            if depth < 0:  # the same choice more than once
                result[members] -= np.log(len(members))
                continue
            branches: dict[int, list[int]] = {}
            for member in members:
                branches.setdefault(ids[member][depth], []).append(member)
            logits = self._logits(first[:depth][-self._limit :])[list(branches)].astype(np.float32)
            for branch, log_prob in zip(branches.values(), logits - np.logaddexp.reduce(logits), strict=True):
                result[branch] += log_prob
                if len(branch) > 1:
                    pending.append((depth + 1, branch))
        return result

    def _tokenize(self, prompt: str, choice: str) -> Ids:
        # The line end tells "go to desk 1" from the start of "go to desk 12".
        text = f"{prompt} {' '.join(choice.split())}\n"
        return tuple(self._tokenizer(text, split_special_tokens=True, verbose=False)["input_ids"])

    def _next_logits(self, ids: Ids) -> NDArray[np.float16]:
        logits = self._forward(ids, **self._last_only).logits[0, -1]
        shifted: NDArray[np.float16] = (logits - logits.max()).clamp(min=-1000).half().numpy()
        return shifted

    def _embedding(self, word: str) -> Array:
        """A unit vector for a word in any letter case: the mean of its tokens' input embeddings, centred."""
        ids = self._tokenizer(f" {word.lower()}", add_special_tokens=False, verbose=False)["input_ids"]
        return unit(self._table[ids].mean(0) - self._mean_embedding) if ids else np.zeros_like(self._mean_embedding)

    def _read(self, text: str) -> Words:
        text = _LEAD + (text.strip() or ".")
        tokens = self._tokenizer(
            text, return_offsets_mapping=True, split_special_tokens=True, truncation=True, max_length=self._limit
        )
        states = self._middle_states(tokens["input_ids"])
        ends = np.maximum.accumulate([end for _, end in tokens["offset_mapping"]])
        found = list(_WORD.finditer(text, len(_LEAD), max(ends[-1], len(_LEAD) + 1)))
        starts = np.searchsorted(ends, [word.start() for word in found], side="right")
        lasts = np.searchsorted(ends, [word.end() for word in found]).clip(max=len(states) - 1)
        return Words([word[0] for word in found], states[lasts], states[starts - 1])

    def _middle_states(self, ids: Sequence[int]) -> Array:
        def stop(_module: object, _inputs: object, output: Any) -> None:
            raise _MiddleReached(output[0] if isinstance(output, tuple | list) else output)

        with self._middle.register_forward_hook(stop):
            try:
                self._forward(ids)
            except _MiddleReached as reached:
                if reached.args[0].shape[:-1] == (1, len(ids)):
                    states: Array = reached.args[0][0].numpy()
                    return states
        raise _unsupported(self.name, "its middle layer does not give one state for each token")

    def _forward(self, ids: Sequence[int], **options: int) -> Any:
        import torch

        with torch.inference_mode():
            return self._model(input_ids=torch.tensor([ids]), use_cache=False, **options)


def unit(vectors: Array) -> Array:
    """The vectors along the last axis, each scaled to length 1."""
    scaled: Array = vectors / np.maximum(np.sqrt((vectors * vectors).sum(-1, keepdims=True)), 1e-6)
    return scaled


@lru_cache(maxsize=1)
def load_model(name: str) -> FrozenModel:
    """The model with this name on the hub, or in this folder. Arms and seeds share it, and so share its caches."""
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(f"hf:{name} needs torch and transformers. Run: pip install 'envrig[hf]'")
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    try:
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, trust_remote_code=False).eval()
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # transformers, the hub's client and safetensors share no base class
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise InputError(f"hf:{name}: cannot be loaded as a causal language model. {cause:.300}") from None
    if not tokenizer.is_fast:
        raise _unsupported(name, "its tokenizer does not say where in the text each token lies")
    return FrozenModel(str(Path(name).resolve()) if Path(name).is_dir() else name, model, tokenizer)


def _middle_layer(name: str, model: Any) -> Any:
    import torch

    count = getattr(model.config.get_text_config(), "num_hidden_layers", None)
    for part in model.get_decoder().modules():
        if isinstance(part, torch.nn.ModuleList) and len(part) == count:
            return part[(len(part) - 1) // 2]
    raise _unsupported(name, "it has no list of decoder layers")


def _unsupported(name: str, cause: str) -> InputError:
    return InputError(f"hf:{name}: cannot be used, since {cause}. Choose a decoder such as Llama, Qwen or GPT-2.")
