"""One episode to play, and what comes of it. This is the same wherever it is played."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from envrig.core.episode import Episode
from envrig.core.session import Agent, Session
from envrig.core.types import Tokens
from envrig.harness.spec import Harness
from envrig.runtime.codec import Ending, encode
from envrig.runtime.play import play_harness
from envrig.runtime.pool import EnvPool


class Job(NamedTuple):
    id: str
    harness: Harness
    contract_seed: int
    agent_seed: int


class Played(NamedTuple):
    """An episode, ready to be stored and counted by a process that has no time to decode it."""

    ending: Ending
    tokens: tuple[Tokens, ...]
    harness_broke: bool
    record: bytes
    episode: Episode | None = None
    """At hand only where it was played."""

    @classmethod
    def of(cls, episode: Episode) -> "Played":
        return cls(Ending.of(episode), episode.tokens, episode.harness_broke, encode(episode), episode)


async def play_job(job: Job, envs: EnvPool, agent: Agent, on_lost: Callable[[Sequence[Tokens]], None]) -> Played:
    """An interrupted episode is lost, and its tokens are still spent: `on_lost` is told of them."""
    sessions: set[Session] = set()

    async def noted(session: Session) -> None:
        sessions.add(session)
        await agent(session)

    try:
        return Played.of(await play_harness(job.harness, envs, noted, job.contract_seed, job.agent_seed))
    except BaseException:
        for session in sessions:
            on_lost(session.tokens)
        raise
