"""Gathers the turns of concurrent episodes into batches for the trainer's own generation."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

from envrig.core.errors import InputError, RunStopped
from envrig.interop.tokens.transcript import Sample
from envrig.trl.choices import ChoiceTrainer, ChoiceTrie, HeldToChoices
from envrig.trl.kv_cache import KeptCache, can_keep_cache


class _Request(NamedTuple):
    ids: list[int]
    episode: int
    choices: ChoiceTrie | None
    answer: asyncio.Future[Sample]


def _narrowing(args: Any) -> str:
    """The names of a `GRPOConfig`'s settings that sample from only a part of the vocabulary, joined by "and"."""
    given = {name: getattr(args, name) for name in ("top_p", "top_k", "min_p")} | (args.generation_kwargs or {})
    narrowing = {
        "top_p": given["top_p"] is not None and given["top_p"] < 1,
        "top_k": (given["top_k"] or 0) > 0,
        "min_p": (given["min_p"] or 0) > 0,
        "structured_outputs": given.get("structured_outputs") is not None,
        "vllm_structured_outputs_regex": args.vllm_structured_outputs_regex is not None,
    }
    return " and ".join(name for name, narrows in narrowing.items() if narrows)


def _require_whole_vocabulary(args: Any) -> None:
    """Refuse a `GRPOConfig` under which vLLM's log-probabilities and the trainer's could not be compared.

    vLLM normalizes over the tokens that it may sample. TRL corrects for that with a mask of those tokens, but takes
    none from a `rollout_func`.
    """
    if args.use_vllm and args.vllm_importance_sampling_correction and (named := _narrowing(args)):
        raise InputError(
            f"With vLLM, {named} would bias the importance ratio, since TRL takes no mask of the candidate tokens from "
            f"a rollout_func. Leave {named} unset, or set vllm_importance_sampling_correction=False."
        )


def require_choice_sampling(trainer: Any) -> None:
    """Refuse a trainer that cannot sample among choices, or whose loss would describe another distribution."""
    args, asked = trainer.args, 'action_format="choice"'
    if not isinstance(trainer, ChoiceTrainer):
        raise InputError(
            f"With {asked}, use envrig.trl.ChoiceTrainer in place of GRPOTrainer. It normalizes the log-probabilities "
            "over the choices, as the sampling does."
        )
    if args.use_vllm or args.use_transformers_continuous_batching:
        raise InputError(f"{asked} needs Transformers' own generate(). Turn off vLLM and continuous batching.")
    penalty = (args.generation_kwargs or {}).get("repetition_penalty", args.repetition_penalty)
    if named := _narrowing(args) or ("repetition_penalty" if penalty != 1 else ""):
        raise InputError(f"With {asked}, leave {named} unset, or the loss would not match the sampling.")


class Sampler:
    """Generates once every open episode waits, so that a batch does not depend on which environment is quickest."""

    def __init__(self, trainer: Any) -> None:
        args = trainer.args
        shared_server = args.use_vllm and (args.vllm_mode == "server" or args.vllm_tensor_parallel_size > 1)
        sharded = trainer.is_deepspeed_enabled or trainer.is_fsdp_enabled
        if trainer.accelerator.num_processes > 1 and (shared_server or sharded):
            raise InputError(
                "Episodes differ in their number of turns, so each process must be able to generate alone. With "
                "several processes, use DDP, and vLLM only with vllm_mode='colocate' and vllm_tensor_parallel_size=1."
            )
        _require_whole_vocabulary(args)
        self._trainer = trainer
        self._cache = KeptCache()
        self._open = 0
        self._waiting: list[_Request] = []

    @contextmanager
    def episode(self) -> Iterator[None]:
        """Batches wait for the episode that is played inside this block."""
        self._open += 1
        try:
            yield
        finally:
            self._open -= 1
            if not self._open:
                self._cache = KeptCache()  # frees its memory for the backward pass
            self._schedule()

    async def sample(self, ids: list[int], episode: int, choices: ChoiceTrie | None = None) -> Sample:
        """The reply to a prompt. `episode` is a number that all the turns of one episode share."""
        self._waiting.append(request := _Request(ids, episode, choices, asyncio.get_running_loop().create_future()))
        self._schedule()
        return await request.answer

    def _schedule(self) -> None:
        # Not at once: episodes that start in the same pass of the event loop have yet to be counted.
        asyncio.get_running_loop().call_soon(self._generate)

    def _generate(self) -> None:
        self._waiting = [request for request in self._waiting if not request.answer.cancelled()]
        if not self._waiting or len(self._waiting) < self._open:
            return
        batch, self._waiting = sorted(self._waiting, key=lambda request: request.ids), []
        try:
            # TRL has no public call that generates with whichever backend and settings the trainer was given.
            with self._with_cache_and_choices(batch):
                ids, logprobs, _ = self._trainer._generate_single_turn([request.ids for request in batch], None, {}, 1)
        except Exception as error:
            # Running out of memory, say, must end the training; as an episode's error it would only be masked.
            stop = RunStopped(f"The trainer could not generate: {error!r}")
            stop.__cause__ = error
            for request in batch:
                request.answer.set_exception(stop)
            return
        for place, request in enumerate(batch):
            request.answer.set_result(Sample(list(ids[place]), logprobs and logprobs[place]))

    @contextmanager
    def _with_cache_and_choices(self, batch: Sequence[_Request]) -> Iterator[None]:
        """Wrap the model's `generate` for one call, since TRL passes on neither a cache nor a logits processor."""
        model = self._trainer.accelerator.unwrap_model(self._trainer.model_wrapped)
        generate = model.generate

        def wrapped(**inputs: Any) -> Any:
            if tries := [request.choices for request in batch if request.choices]:
                inputs["logits_processor"] = [HeldToChoices(tries, inputs["input_ids"].shape[1])]
            if not can_keep_cache(model, inputs["generation_config"]):
                return generate(**inputs)
            return self._cache.generate(generate, [request.episode for request in batch], **inputs)

        with patch.object(model, "generate", wrapped):
            yield
