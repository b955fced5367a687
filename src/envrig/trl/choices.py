"""Sampling that is held to an observation's choices, and a trainer whose loss uses the same distribution."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from trl import GRPOTrainer

CANDIDATES = "candidate_ids"
"""The rollout's column that lists, for each token of a completion, the tokens that it was sampled from."""


class ChoiceTrie:
    """The replies that the model may give. `replies` maps each one's tokens to the choice that it names."""

    def __init__(self, replies: Mapping[tuple[int, ...], str]) -> None:
        self.replies = replies
        self._next: defaultdict[tuple[int, ...], set[int]] = defaultdict(set)
        for reply in replies:
            for place, token in enumerate(reply):
                self._next[reply[:place]].add(token)

    def after(self, start: Sequence[int]) -> list[int]:
        """The tokens that may follow the start of a reply. None follow a whole one."""
        return sorted(self._next.get(tuple(start), ()))


class HeldToChoices:
    """A logits processor that allows each row only the tokens of its trie."""

    def __init__(self, tries: Sequence[ChoiceTrie], prompt_width: int) -> None:
        self._tries, self._prompt_width = tries, prompt_width

    def __call__(self, ids: Any, scores: Any) -> Any:
        held = torch.full_like(scores, -torch.inf)
        for row, (trie, start) in enumerate(zip(self._tries, ids[:, self._prompt_width :].tolist(), strict=True)):
            allowed = trie.after(start) or slice(None)  # a finished row gets padding, whatever is sampled
            held[row, allowed] = scores[row, allowed]
        return held


class ChoiceTrainer(GRPOTrainer):
    """A `GRPOTrainer` for `action_format="choice"`, which normalizes log-probabilities over the choices."""

    def _generate(self, prompts: Any) -> Any:
        # TRL's loss can normalize over a `sampling_mask`, but takes none from a `rollout_func`.
        *before, sampling_mask, columns, images, tool_images = super()._generate(prompts)
        return (*before, columns.pop(CANDIDATES, sampling_mask), columns, images, tool_images)
