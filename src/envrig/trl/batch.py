"""Plays one generation batch, and puts it in the form that TRL trains on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from envrig.api.blocking import blocking
from envrig.core.episode import Episode
from envrig.harness.spec import Harness
from envrig.runtime.play import play_harness
from envrig.runtime.pool import EnvPool
from envrig.runtime.runner import all_of
from envrig.trl.choices import CANDIDATES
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
    with policy.sampler.episode():
        return Played(await play_harness(harness, envs, transcript.play, seed, 0), transcript)


def token_columns(played: Sequence[Played], filler: int, with_logprobs: bool) -> dict[str, Any]:
    """The columns that a `rollout_func` returns.

    An episode that broke, or in which the model wrote nothing, is one masked token, since TRL takes no empty rows.
    A reward of None would not be enough, since the KL and entropy terms reach every token that is not masked.
    """
    rows = [None if episode.error or not transcript.completion else transcript for episode, transcript in played]
    columns: dict[str, Any] = {
        "prompt_ids": [row.prompt if row else [filler] for row in rows],
        "completion_ids": [row.completion if row else [filler] for row in rows],
        "env_mask": [row.sampled if row else [0] for row in rows],
        "logprobs": [row.logprobs if row else [0.0] for row in rows] if with_logprobs else None,
    }
    if played[0].transcript.action_format == "choice":
        columns[CANDIDATES] = [row.candidates if row else [[filler]] for row in rows]
    return columns
