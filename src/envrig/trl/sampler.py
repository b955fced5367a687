"""Gathers the turns of concurrent episodes into batches for the trainer's own generation."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from envrig.core.errors import InputError, RunStopped


class Sample(NamedTuple):
    """The tokens of one reply. Only vLLM gives `logprobs`."""

    ids: list[int]
    logprobs: list[float] | None


class _Request(NamedTuple):
    ids: list[int]
    answer: asyncio.Future[Sample]


def require_whole_vocabulary(args: Any) -> None:
    """Refuse a `GRPOConfig` under which vLLM's log-probabilities and the trainer's could not be compared.

    vLLM normalizes over the tokens that it may sample. TRL corrects for that with a mask of those tokens, but takes
    none from a `rollout_func`.
    """
    if not (args.use_vllm and args.vllm_importance_sampling_correction):
        return
    given = {name: getattr(args, name) for name in ("top_p", "top_k", "min_p")} | (args.generation_kwargs or {})
    narrowing = {
        "top_p": given["top_p"] is not None and given["top_p"] < 1,
        "top_k": (given["top_k"] or 0) > 0,
        "min_p": (given["min_p"] or 0) > 0,
        "structured_outputs": given.get("structured_outputs") is not None,
        "vllm_structured_outputs_regex": args.vllm_structured_outputs_regex is not None,
    }
    if named := " and ".join(name for name, narrows in narrowing.items() if narrows):
        raise InputError(
            f"With vLLM, {named} would bias the importance ratio, since TRL takes no mask of the candidate tokens from "
            f"a rollout_func. Leave {named} unset, or set vllm_importance_sampling_correction=False."
        )


class Sampler:
    """Generates once every seated episode waits, so that a batch does not depend on which environment is quickest."""

    def __init__(self, trainer: Any) -> None:
        args = trainer.args
        shared_server = args.use_vllm and (args.vllm_mode == "server" or args.vllm_tensor_parallel_size > 1)
        sharded = trainer.is_deepspeed_enabled or trainer.is_fsdp_enabled
        if trainer.accelerator.num_processes > 1 and (shared_server or sharded):
            raise InputError(
                "Episodes differ in their number of turns, so each process must be able to generate alone. With "
                "several processes, use DDP, and vLLM only with vllm_mode='colocate' and vllm_tensor_parallel_size=1."
            )
        require_whole_vocabulary(args)
        self._trainer = trainer
        self._seated = 0
        self._waiting: list[_Request] = []

    @contextmanager
    def seat(self) -> Iterator[None]:
        """Batches wait for the episode that is played inside this block."""
        self._seated += 1
        try:
            yield
        finally:
            self._seated -= 1
            self._look_again()

    async def sample(self, ids: list[int]) -> Sample:
        self._waiting.append(request := _Request(ids, asyncio.get_running_loop().create_future()))
        self._look_again()
        return await request.answer

    def _look_again(self) -> None:
        # Not at once: episodes that start in the same pass of the loop have yet to take their seats.
        asyncio.get_running_loop().call_soon(self._generate)

    def _generate(self) -> None:
        self._waiting = [request for request in self._waiting if not request.answer.cancelled()]
        if not self._waiting or len(self._waiting) < self._seated:
            return
        batch, self._waiting = sorted(self._waiting, key=lambda request: request.ids), []
        try:
            # TRL has no public call that generates with whichever backend and settings the trainer was given.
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
