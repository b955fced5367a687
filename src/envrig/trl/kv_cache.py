"""Keeps the attention keys and values between turns, so that a turn does not read the episode's history again."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer


def can_keep_cache(model: Any, generation: Any) -> bool:
    """Whether the model's state is only keys and values by position, and generation uses the default cache."""
    config, adapter = model.config, getattr(model, "active_peft_config", None)
    if generation.cache_implementation or generation.use_cache is False or (generation.num_beams or 1) > 1:
        return False
    if hasattr(config, "vision_config") or getattr(adapter, "is_prompt_learning", False):  # these shift positions
        return False
    layers = DynamicCache(config=config).layers
    attends = all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers)
    return attends and model._supports_default_dynamic_cache()


class KeptCache:
    """The cache of the latest batch. It holds only while the weights stay the same."""

    def __init__(self) -> None:
        self._layers: list[tuple[Any, Any]] = []
        self._rows: dict[int, tuple[int, int, Any]] = {}
        """By episode: its row in the cache, the column of its first token, and the tokens that are cached."""

    def generate(self, generate: Callable[..., Any], episodes: Sequence[int], **inputs: Any) -> Any:
        """Call a model's `generate` on left-padded prompts, one for each episode, and keep the cache that it leaves."""
        starts = (inputs["attention_mask"] == 0).sum(dim=1).tolist()
        cache = self._for_prompts(episodes, inputs["input_ids"], starts)
        sequences = generate(**inputs, cache=cache)
        self._layers = [(layer.keys, layer.values) for layer in cache.layers]
        self._rows = {
            episode: (row, start, sequences[row, start : cache.get_seq_length()])
            for row, (episode, start) in enumerate(zip(episodes, starts, strict=True))
        }
        return sequences

    def _for_prompts(self, episodes: Sequence[int], prompts: Any, starts: Sequence[int]) -> Any:
        """A cache for as many leading columns of `prompts` as every row has cached or padded."""
        cache = DynamicCache()
        if not all(episode in self._rows for episode in episodes):
            return cache
        old_rows, old_starts, cached = zip(*(self._rows[episode] for episode in episodes), strict=True)
        ends = [start + _common_length(cached[row], prompts[row, start:]) for row, start in enumerate(starts)]
        width = min(*ends, prompts.shape[1] - 1)
        # Each row's padding has changed, so its columns shift. Those that land on padding are masked.
        shifts = torch.tensor(old_starts) - torch.tensor(starts)
        columns = (torch.arange(width) + shifts[:, None]).clamp(min=0)
        rows = torch.tensor(old_rows)[:, None]
        for number in range(len(self._layers)):
            keys, values = (old.transpose(1, 2)[rows, columns].transpose(1, 2) for old in self._layers.pop(0))
            cache.update(keys, values, number)
        return cache


def _common_length(first: Any, second: Any) -> int:
    length = min(len(first), len(second))
    return int((first[:length] == second[:length]).cumprod(dim=0).sum())
