"""A request to play one episode, and its result. Workers and the run's own process use the same ones."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from envrig.core.episode import Episode
from envrig.core.errors import InputError, RunStopped
from envrig.core.session import Agent, Session
from envrig.core.types import Tokens
from envrig.harness.spec import Harness
from envrig.runtime.codec import Ending, encode
from envrig.runtime.keys import EpisodeKey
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
    tokens: tuple[Tokens, ...]
    harness_broke: bool
    record: bytes
    episode: Episode | None = None
    """Set only in the process that played it."""

    @classmethod
    def of(cls, episode: Episode) -> "Played":
        return cls(Ending.of(episode), episode.tokens, episode.harness_broke, encode(episode), episode)


class Report(NamedTuple):
    """The result of a batch of jobs, and a worker's reply to any request."""

    played: Sequence[Played] = ()
    """In the order of the jobs. After a `stop`, those that finished before it."""
    spent: Sequence[tuple[str, Sequence[Tokens]]] = ()
    """Model calls by role that are in no episode's record: the environment's, and those of interrupted episodes."""
    stop: InputError | RunStopped | None = None
    lacks_agent: bool = False
    """The worker has evicted the agent from its cache, and needs it again."""
    resets: int = 0
    """Resets in the worker since its last reply."""


async def play_job(job: Job, envs: EnvPool, agent: Agent, on_lost: Callable[[Sequence[Tokens]], None]) -> Played:
    """Play a job. If it is interrupted, call `on_lost` with the tokens that it had spent."""
    sessions: set[Session] = set()

    async def tracked(session: Session) -> None:
        sessions.add(session)
        await agent(session)

    try:
        return Played.of(await play_harness(job.harness, envs, tracked, job.contract_seed, job.agent_seed))
    except BaseException:
        for session in sessions:
            on_lost(session.tokens)
        raise
