"""A request to play one episode, and its result. Workers and the run's own process use the same ones."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from envrig.core.episode import Episode
from envrig.core.errors import InputError, RunStopped
from envrig.core.session import Agent
from envrig.core.types import Tokens
from envrig.harness.spec import Harness
from envrig.runtime.account import Payer
from envrig.runtime.codec import Ending, encode
from envrig.runtime.keys import EpisodeKey
from envrig.runtime.meter import Meter
from envrig.runtime.play import play_harness
from envrig.runtime.pool import EnvPool


class Job(NamedTuple):
    key: EpisodeKey
    harness: Harness
    contract_seed: int
    agent_seed: int


class Played(NamedTuple):
    """An encoded episode, with the summary that the run needs to store and count it without decoding it."""

    ending: Ending
    harness_broke: bool
    record: bytes
    episode: Episode | None = None
    """Set only in the process that played it."""

    @classmethod
    def of(cls, episode: Episode) -> "Played":
        return cls(Ending.of(episode), episode.harness_broke, encode(episode), episode)


class Report(NamedTuple):
    """The result of a batch of jobs, and a worker's reply to any request."""

    played: Sequence[Played] = ()
    """In the order of the jobs. After a `stop`, those that finished before it."""
    spent: Sequence[tuple[str, Sequence[Tokens]]] = ()
    """Model calls by role that no account has counted, such as the environment's."""
    stop: InputError | RunStopped | None = None
    lacks_agent: bool = False
    """The worker has evicted the agent from its cache, and needs it again."""
    resets: int = 0
    """Resets in the worker since its last reply."""


class Billing(NamedTuple):
    """How an episode's model calls reach the run."""

    payer: Payer
    by_step: bool
    """Whether the agent makes its own calls under a limit, which is then checked at each step."""
    on_unpaid: Callable[[Sequence[Tokens]], None]
    """Called at the end, also of an interrupted episode, with the calls that `payer` was not told of."""


async def play_job(job: Job, envs: EnvPool, agent: Agent, billing: Billing, max_steps: int | None = None) -> Episode:
    meter = Meter(billing.payer)
    try:
        metered = meter.around(agent, billing.by_step)
        return await play_harness(job.harness, envs, metered, job.contract_seed, job.agent_seed, max_steps)
    finally:
        if unpaid := meter.unpaid():
            billing.on_unpaid(unpaid)
