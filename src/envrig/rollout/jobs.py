"""One episode to play, and what comes of it. This is the same wherever it is played."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from envrig.core.envs import Envs
from envrig.core.episode import Episode
from envrig.core.errors import InputError, RunStopped
from envrig.core.nouns import Tokens
from envrig.core.playthrough import unstarted
from envrig.core.session import Agent, Session, play_episode
from envrig.core.threads import call_aside
from envrig.harness.build import build
from envrig.harness.spec import Harness
from envrig.rollout.codec import Ending, encode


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


async def play_job(job: Job, envs: Envs, agent: Agent, on_lost: Callable[[Sequence[Tokens]], None]) -> Played:
    """An interrupted episode is lost, and its tokens are still spent: `on_lost` is told of them."""
    sessions: set[Session] = set()

    async def noted(session: Session) -> None:
        sessions.add(session)
        await agent(session)

    try:
        return Played.of(await _play(job, envs, noted))
    except BaseException:
        for session in sessions:
            on_lost(session._tokens)
        raise


async def _play(job: Job, envs: Envs, agent: Agent) -> Episode:
    harness = job.harness
    with ExitStack() as stack:
        built = build(harness, stack.enter_context(envs.lease()), job.contract_seed)
        try:
            env = await call_aside(envs.inline, stack.enter_context, built)
        except (InputError, RunStopped):
            raise
        except Exception as error:
            return unstarted(harness.task, error)
        return await play_episode(env, harness.task, harness.seed, agent, job.agent_seed)
