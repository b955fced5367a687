"""Plays episodes, many at once, and never one that the run already holds."""

import asyncio
import hashlib
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TypeVar

from envrig.core.episode import Episode
from envrig.core.errors import InputError, RunStopped
from envrig.core.rates import seed_of
from envrig.core.session import Agent
from envrig.harness.spec import Harness
from envrig.runtime.codec import Ending, decode
from envrig.runtime.dispatch import Dispatch, calls_no_model, is_ours
from envrig.runtime.error_limit import ErrorLimit
from envrig.runtime.jobs import Job, Played, play_job
from envrig.runtime.ledger import Ledger
from envrig.runtime.pool import EnvPool
from envrig.runtime.station import Report
from envrig.runtime.store import Store

T = TypeVar("T")
_LOOKED_UP_AT_ONCE = 500
_TIMED_BEFORE_PROJECTING = 0.25
_DECIDES_PLAY = {"env", "task", "seed", "options", "success_at", "dial", "components"}


@dataclass(frozen=True, slots=True)
class NamedAgent:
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


def note_harness(store: Store, harness: Harness) -> str:
    """Keep in a run what decides how a harness plays, and give the id that its episodes go under."""
    digest = harness_id(harness)
    if store.note("harness", digest) is None:
        store.put_note("harness", digest, harness.model_dump(mode="json", include=_DECIDES_PLAY | {"format"}))
    return digest


class Runner:
    """An episode is fixed by the run's seed, its harness, its purpose and its number, whatever else is going on."""

    def __init__(
        self, envs: EnvPool, store: Store, ledger: Ledger, seed: int, concurrency: int, dispatch: Dispatch | None = None
    ) -> None:
        self.envs = envs
        self.store = store
        self.ledger = ledger
        self.seed = seed
        self.concurrency = concurrency
        self.on_episode: Callable[[Episode | Ending], None] = lambda _: None
        self._dispatch = dispatch
        self._timed, self._seconds, self._to_come = 0, 0.0, 0
        self._playing = 0
        self._slots = asyncio.Semaphore(concurrency)
        self._finished = asyncio.Event()
        self._stopped: Exception | None = None
        self._errors = ErrorLimit()
        self._dearest: float | None = None
        envs.on_tokens = lambda tokens: ledger.add("environment", tokens)

    async def play(
        self, harness: Harness, player: NamedAgent, purpose: str, numbers: Iterable[int]
    ) -> dict[str, Episode]:
        """The episodes with these numbers, by id. Those that end in an error are among them."""
        prefix = self._prefix(harness, player, purpose)
        ids = [f"{prefix}{number}" for number in numbers]
        episodes = {key: episode for key in ids if (episode := self.store.episode(key))}
        for episode in episodes.values():
            self.on_episode(episode)
        missing = (self._job(harness, player, key) for key in ids if key not in episodes)

        def keep(job: Job, played: Played) -> None:
            episodes[job.id] = played.episode or decode(played.record)

        await self._work_off(missing, player, keep, len(ids) - len(episodes))
        return {key: episodes[key] for key in ids}

    async def measure(
        self, harnesses: Sequence[Harness], player: NamedAgent, rollouts: int, on_ending: Callable[[int, Ending], None]
    ) -> None:
        """Play each harness so often, in little memory. `on_ending` gets a harness's place and an episode's ending."""
        places: dict[str, int] = {}
        self._to_come = len(harnesses) * rollouts

        def missing() -> Iterator[Job]:
            for place, harness in enumerate(harnesses):
                prefix = self._prefix(harness, player, "eval")
                for first in range(0, rollouts, _LOOKED_UP_AT_ONCE):
                    ids = [f"{prefix}{number}" for number in range(first, min(first + _LOOKED_UP_AT_ONCE, rollouts))]
                    known = self.store.endings(ids)
                    self._to_come -= len(known)
                    for ending in known.values():
                        self.on_episode(ending)
                        on_ending(place, ending)
                    for key in ids:
                        if key not in known:
                            places[key] = place
                            self._to_come -= 1
                            yield self._job(harness, player, key)

        def count(job: Job, played: Played) -> None:
            on_ending(places.pop(job.id), played.ending)

        await self._work_off(missing(), player, count, self._to_come)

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

    def _prefix(self, harness: Harness, player: NamedAgent, purpose: str) -> str:
        """An episode's id, but for its number."""
        digest = note_harness(self.store, harness)
        return f"{digest}/{purpose}@{player.variant}/" if player.variant else f"{digest}/{purpose}/"

    def _job(self, harness: Harness, player: NamedAgent, episode_id: str) -> Job:
        paired = episode_id.replace(f"@{player.variant}/", "/")
        return Job(episode_id, harness, seed_of(self.seed, paired, "contracts"), seed_of(self.seed, paired))

    async def _work_off(
        self, jobs: Iterator[Job], player: NamedAgent, on_played: Callable[[Job, Played], None], most: int
    ) -> None:
        async def work() -> None:
            while batch := list(islice(jobs, self._batch(player, most))):
                async with self.turn():
                    await self._play(batch, player, on_played)
                await asyncio.sleep(0)  # an inline environment never yields, and Ctrl-C is heard only here

        await all_of(work() for _ in range(min(most, self.concurrency)))

    def _batch(self, player: NamedAgent, most: int) -> int:
        if self._dispatch is None or self.ledger.limited:
            return 1
        return min(self._dispatch.batch(player, player.agent), -(-most // self._dispatch.workers.count))

    async def _play(self, jobs: Sequence[Job], player: NamedAgent, on_played: Callable[[Job, Played], None]) -> None:
        if self._dispatch and is_ours(player.agent) and not calls_no_model(player.agent):
            self._dispatch.expect(at_once=self._playing)
        if self._dispatch and self._dispatch.takes(player, player.agent):
            report = await self._dispatch.play(player, player.agent, player.role, jobs)
            self._record(jobs, report, player, on_played)
            jobs = jobs[len(report.played) :]
        for job in jobs:
            began = time.thread_time()
            played = await play_job(job, self.envs, player.agent, partial(self.ledger.add, player.role))
            if self._dispatch and calls_no_model(player.agent):
                self._project(self._dispatch, time.thread_time() - began)
            self._record([job], Report([played]), player, on_played)

    def _project(self, dispatch: Dispatch, seconds: float) -> None:
        """Where nobody knows how many episodes are to come, as many again is the best guess."""
        self._timed, self._seconds = self._timed + 1, self._seconds + seconds
        if self._seconds > _TIMED_BEFORE_PROJECTING:
            dispatch.expect(self._seconds / self._timed * (self._to_come or self._timed))

    def _record(
        self, jobs: Sequence[Job], report: Report, player: NamedAgent, on_played: Callable[[Job, Played], None]
    ) -> None:
        finished = list(zip(jobs, report.played, strict=False))
        with self.store.together():
            for role, tokens in report.spent:
                self.ledger.add(role, tokens)
            for job, played in finished:
                digest, purpose, _ = job.id.split("/")
                self.store.put_record(job.id, digest, purpose, job.harness.task, played.ending, played.record)
                before = self.ledger.used()
                self.ledger.add(player.role, played.tokens)
                self._dearest = max(self._dearest or 0, self.ledger.used() - before)
        for job, played in finished:
            self._stopped = self._errors.record(played.ending.error, played.harness_broke) or self._stopped
            self.on_episode(played.ending)
            on_played(job, played)
        if report.stop:
            raise report.stop


async def all_of(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but a job that fails lets the others finish first, since they are being paid for."""
    results = await asyncio.gather(*jobs, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results  # type: ignore[return-value]
