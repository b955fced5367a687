"""Plays one generation batch, and puts it in the form that TRL trains on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from envrig.api.blocking import blocking
from envrig.core.episode import Episode
from envrig.harness.spec import Harness
from envrig.runtime.play import play_harness
from envrig.runtime.pool import EnvPool
from envrig.runtime.runner import all_of
from envrig.trl.policy import Policy, Transcript


class Played(NamedTuple):
    episode: Episode
    transcript: Transcript


@blocking
async def play_batch(envs: EnvPool, policy: Policy, jobs: Sequence[tuple[Harness, int]]) -> list[Played]:
    """One episode for each harness and seed of its contracts."""
    return await all_of(_play(envs, policy, harness, seed) for harness, seed in jobs)


async def _play(envs: EnvPool, policy: Policy, harness: Harness, seed: int) -> Played:
    transcript = Transcript(policy)
    with policy.sampler.seat():
        return Played(await play_harness(harness, envs, transcript.play, seed, 0), transcript)


def token_columns(played: Sequence[Played], filler: int, with_logprobs: bool) -> dict[str, Any]:
    """An episode that broke, or in which the model never spoke, is one masked token: TRL takes no empty rows.

    A reward of None would not be enough, since the KL and entropy terms reach every token that is not masked.
    """
    rows = [
        ([filler], [filler], [0], [0.0])
        if episode.error or not t.completion
        else (t.prompt, t.completion, t.sampled, t.logprobs)
        for episode, t in played
    ]
    prompts, completions, masks, logprobs = map(list, zip(*rows, strict=True))
    return {
        "prompt_ids": prompts,
        "completion_ids": completions,
        "env_mask": masks,
        "logprobs": logprobs if with_logprobs else None,
    }
