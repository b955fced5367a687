"""Plays episodes, many at once, and never one that the run already holds."""

import asyncio
import hashlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar

from envrig.core.envs import Envs
from envrig.core.episode import Episode
from envrig.core.errors import InputError, RunStopped
from envrig.core.playthrough import unstarted
from envrig.core.rates import seed_of
from envrig.core.session import Agent, Session, play_episode
from envrig.core.threads import call_aside
from envrig.harness.build import build
from envrig.harness.spec import Harness
from envrig.rollout.ledger import Ledger
from envrig.rollout.store import Store

T = TypeVar("T")
_ERRORS_IN_A_ROW = 24
_DECIDES_PLAY = {"env", "task", "seed", "options", "success_at", "dial", "components"}


@dataclass(frozen=True, slots=True)
class Player:
    """An agent, the name that a run knows it by, and the role that its tokens are counted under."""

    name: str
    agent: Agent
    role: str = "agent"
    variant: str = ""
    """Keeps apart the episodes of one agent under different skills. They get the same seeds, and so are paired."""


def harness_id(harness: Harness) -> str:
    """A short digest of all that decides how a harness plays."""
    data = harness.model_dump(mode="json", include=_DECIDES_PLAY, exclude_defaults=True)
    return hashlib.blake2b(json.dumps(data, sort_keys=True).encode(), digest_size=8).hexdigest()


class Runner:
    """An episode is fixed by the run's seed, its harness, its purpose and its number, whatever else is going on."""

    def __init__(self, envs: Envs, store: Store, ledger: Ledger, seed: int, concurrency: int) -> None:
        self.envs = envs
        self.store = store
        self.ledger = ledger
        self.seed = seed
        self.concurrency = concurrency
        self.on_episode: Callable[[Episode], None] = lambda _: None
        self._playing = 0
        self._slots = asyncio.Semaphore(concurrency)
        self._finished = asyncio.Event()
        self._stopped: Exception | None = None
        self._errors_in_a_row = 0
        self._dearest: float | None = None
        envs.on_tokens = lambda tokens: ledger.add("environment", tokens)

    async def play(self, harness: Harness, player: Player, purpose: str, numbers: Iterable[int]) -> dict[str, Episode]:
        """The episodes with these numbers, by id. Those that end in an error are among them."""
        digest = harness_id(harness)
        if self.store.note("harness", digest) is None:
            self.store.put_note("harness", digest, harness.model_dump(mode="json", include=_DECIDES_PLAY | {"format"}))
        purpose += f"@{player.variant}" if player.variant else ""
        ids = [f"{digest}/{purpose}/{number}" for number in numbers]
        episodes = await all_of(self._episode(harness, player, episode_id) for episode_id in ids)
        return dict(zip(ids, episodes, strict=True))

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """A place among the concurrent paid jobs. Once the run has stopped, those under way finish and none starts."""
        async with self._slots:
            try:
                # Near a limit, jobs start only as far as the budget covers them at the dearest price seen so far.
                while self._playing and self.ledger.limited and self._uncovered():
                    self._finished.clear()
                    await self._finished.wait()
                if self._stopped:
                    raise self._stopped
                self.ledger.check()
                self._playing += 1
                try:
                    yield
                finally:
                    self._playing -= 1
                    self._finished.set()
            except (InputError, RunStopped) as error:
                self._stopped = error
                raise

    def _uncovered(self) -> bool:
        return self._dearest is None or self.ledger.used() + self._playing * self._dearest >= 1

    async def _episode(self, harness: Harness, player: Player, episode_id: str) -> Episode:
        episode = self.store.episode(episode_id)
        if episode is None:
            async with self.turn():
                episode = await self._play_and_record(harness, player, episode_id)
        self.on_episode(episode)
        return episode

    async def _play_and_record(self, harness: Harness, player: Player, episode_id: str) -> Episode:
        sessions: set[Session] = set()

        async def agent(session: Session) -> None:
            sessions.add(session)
            await player.agent(session)

        try:
            episode = await self._play(harness, agent, episode_id.replace(f"@{player.variant}/", "/"))
        except BaseException:
            for session in sessions:  # an interrupted episode is lost, and its tokens are still spent
                self.ledger.add(player.role, session._tokens)
            raise
        digest, purpose, _ = episode_id.split("/")
        with self.store.together():
            self.store.put_episode(episode_id, digest, purpose, episode)
            before = self.ledger.used()
            self.ledger.add(player.role, episode.tokens)
        self._dearest = max(self._dearest or 0, self.ledger.used() - before)
        self._errors_in_a_row = self._errors_in_a_row + 1 if episode.error and not episode.harness_broke else 0
        if self._errors_in_a_row >= _ERRORS_IN_A_ROW:
            self._stopped = RunStopped(f"{_ERRORS_IN_A_ROW} episodes in a row broke. The last one: {episode.error}")
        return episode

    async def _play(self, harness: Harness, agent: Agent, episode_id: str) -> Episode:
        with ExitStack() as stack:
            lend = stack.enter_context(self.envs.lease())
            built = build(harness, lend, seed_of(self.seed, episode_id, "contracts"))
            try:
                env = await call_aside(self.envs.inline, stack.enter_context, built)
            except (InputError, RunStopped):
                raise
            except Exception as error:
                return unstarted(harness.task, error)
            return await play_episode(env, harness.task, harness.seed, agent, seed_of(self.seed, episode_id))


async def all_of(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but a job that fails lets the others finish first, since they are being paid for."""
    results = await asyncio.gather(*jobs, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results  # type: ignore[return-value]
