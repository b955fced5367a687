"""Plays episodes concurrently and stores them. An episode that is already stored is not played again."""

import asyncio
import hashlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TypeVar

from envrig.agents import simple
from envrig.agents.learner import Learner
from envrig.core.episode import Episode
from envrig.core.errors import InputError, RunStopped
from envrig.core.rates import seed_of
from envrig.core.session import Agent
from envrig.harness.spec import Harness
from envrig.runtime.account import Account
from envrig.runtime.codec import Ending, decode
from envrig.runtime.error_limit import ErrorLimit
from envrig.runtime.jobs import Billing, Job, Played, Report, play_job
from envrig.runtime.keys import EpisodeKey
from envrig.runtime.ledger import Ledger
from envrig.runtime.pool import EnvPool
from envrig.runtime.store import Store
from envrig.runtime.workers.pickling import Pickled, dumps
from envrig.runtime.workers.pool import WorkerPool

T = TypeVar("T")
_LOOKUP_BATCH = 500
_PLAY_FIELDS = {"env", "task", "seed", "options", "success_at", "dial", "components"}


@dataclass(frozen=True)
class NamedAgent:
    """An agent, the name that a run knows it by, and the role that its tokens are counted under."""

    name: str
    agent: Agent
    role: str = "agent"
    variant: str = ""
    """Separates the episodes of one agent under different skills. Variants get the same seeds, so they are paired."""
    is_model: bool = False
    """Whether envrig makes the agent's model calls. Any other agent's are known only once it reports them."""

    @property
    def calls_no_model(self) -> bool:
        return type(self.agent) is Learner or self.agent in (simple.reference, simple.random_agent, simple.idle)

    @cached_property
    def pickled(self) -> Pickled | Exception:
        """The agent as workers get it, or why it cannot be pickled. An agent that has changed needs a new name."""
        try:
            return dumps(self.agent)
        except Exception as error:
            return error


def harness_id(harness: Harness) -> str:
    """Return a short digest of the fields that decide how a harness plays."""
    data = harness.model_dump(mode="json", include=_PLAY_FIELDS, exclude_defaults=True)
    return hashlib.blake2b(json.dumps(data, sort_keys=True).encode(), digest_size=8).hexdigest()


def note_harness(store: Store, harness: Harness) -> str:
    """Store the fields that decide how a harness plays, and return its `harness_id`."""
    digest = harness_id(harness)
    if store.note("harness", digest) is None:
        store.put_note("harness", digest, harness.model_dump(mode="json", include=_PLAY_FIELDS | {"format"}))
    return digest


class Runner:
    """Plays a run's episodes. Their seeds depend only on the run's seed and their key, not on the order of play."""

    def __init__(
        self,
        envs: EnvPool,
        store: Store,
        ledger: Ledger,
        seed: int,
        concurrency: int,
        workers: WorkerPool | None = None,
    ) -> None:
        self.envs = envs
        self.store = store
        self.ledger = ledger
        self.seed = seed
        self.concurrency = concurrency
        self.on_episode: Callable[[Episode | Ending], None] = lambda _: None
        self._workers = workers
        if workers:
            workers.concurrency = concurrency
        ledger.reservations.concurrency = concurrency
        self._slots = asyncio.Semaphore(concurrency)
        self._stopped: Exception | None = None
        self._errors = ErrorLimit()
        envs.on_tokens = lambda tokens: ledger.add("environment", tokens)

    async def play(
        self, harness: Harness, player: NamedAgent, purpose: str, numbers: Iterable[int]
    ) -> dict[str, Episode]:
        """Return the episodes with these numbers by id, including those that end in an error."""
        digest = note_harness(self.store, harness)
        keys = [EpisodeKey(digest, purpose, number, player.variant) for number in numbers]
        episodes = {key: episode for key in keys if (episode := self.store.episode(key.id))}
        for episode in episodes.values():
            self.on_episode(episode)
        missing = (self._job(key, harness) for key in keys if key not in episodes)

        def keep(job: Job, played: Played) -> None:
            episodes[job.key] = played.episode or decode(played.record)

        await self._play_all(missing, player, keep, len(keys) - len(episodes))
        return {key.id: episodes[key] for key in keys}

    async def measure(
        self, harnesses: Sequence[Harness], player: NamedAgent, rollouts: int, on_ending: Callable[[int, Ending], None]
    ) -> None:
        """Play each harness `rollouts` times, keeping no episode in memory. `on_ending` gets the harness's index."""
        indices: dict[EpisodeKey, int] = {}

        def missing() -> Iterator[Job]:
            for index, harness in enumerate(harnesses):
                digest = note_harness(self.store, harness)
                for first in range(0, rollouts, _LOOKUP_BATCH):
                    numbers = range(first, min(first + _LOOKUP_BATCH, rollouts))
                    keys = [EpisodeKey(digest, "eval", number, player.variant) for number in numbers]
                    known = self.store.endings([key.id for key in keys])
                    for ending in known.values():
                        self.on_episode(ending)
                        on_ending(index, ending)
                    for key in keys:
                        if key.id not in known:
                            indices[key] = index
                            yield self._job(key, harness)

        def count(job: Job, played: Played) -> None:
            on_ending(indices.pop(job.key), played.ending)

        await self._play_all(missing(), player, count, len(harnesses) * rollouts)

    async def play_unstored(
        self, harness: Harness, player: NamedAgent, contract_seed: int, agent_seed: int, max_steps: int | None = None
    ) -> Episode:
        """Play one episode in this process and within the limits, and keep nothing of it but its spending."""
        job = Job(EpisodeKey("", "", 0), harness, contract_seed, agent_seed)
        async with self.turn():
            with closing(Account(self.ledger, player.role)) as account:
                episode = await play_job(job, self.envs, player.agent, self._billing(account, player), max_steps)
        self.on_episode(episode)
        return episode

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait for a concurrency slot. After a stop, running jobs finish and no new one starts."""
        async with self._slots:
            try:
                if self._stopped:
                    raise self._stopped
                self.ledger.check()
                yield
            except (InputError, RunStopped) as error:
                self._stopped = error
                raise

    def _billing(self, account: Account, player: NamedAgent) -> Billing:
        return Billing(account, self._by_step(player), account.count)

    def _by_step(self, player: NamedAgent) -> bool:
        return self.ledger.limited and not (player.is_model or player.calls_no_model)

    def _account(self, job: Job, player: NamedAgent) -> Account:
        return Account(self.ledger, player.role, (self.store, job.key.id))

    def _job(self, key: EpisodeKey, harness: Harness) -> Job:
        paired = key._replace(variant="").id
        return Job(key, harness, seed_of(self.seed, paired, "contracts"), seed_of(self.seed, paired))

    async def _play_all(
        self, jobs: Iterator[Job], player: NamedAgent, on_played: Callable[[Job, Played], None], most: int
    ) -> None:
        """Play the jobs, of which there are at most `most`."""

        async def work() -> None:
            while batch := list(islice(jobs, self._batch_size(player, most))):
                async with self.turn():
                    await self._play(batch, player, on_played)
                await asyncio.sleep(0)  # an inline environment never yields, and Ctrl-C takes effect only here

        await all_of(work() for _ in range(min(most, self.concurrency)))

    def _batch_size(self, player: NamedAgent, most: int) -> int:
        """Paid episodes are sent one at a time, so that a finished one is never lost with its worker."""
        if self._workers is None or self.ledger.limited or not player.calls_no_model:
            return 1
        return min(self._workers.batch_size, -(-most // self._workers.size))

    async def _play(self, jobs: Sequence[Job], player: NamedAgent, on_played: Callable[[Job, Played], None]) -> None:
        if workers := self._workers:
            if isinstance(agent := player.pickled, Pickled):
                account = self._account(jobs[0], player)  # a paid episode is a batch of its own
                report = await workers.play(agent, account, self._by_step(player), jobs)
                self._record(jobs, report, player, on_played)
                return
            workers.say(f"Warning: the agent cannot be sent to a worker ({agent!s:.200}), so it plays here.")
        for job in jobs:
            with closing(self._account(job, player)) as account:
                episode = await play_job(job, self.envs, player.agent, self._billing(account, player))
            self._record([job], Report([Played.of(episode)]), player, on_played)

    def _record(
        self, jobs: Sequence[Job], report: Report, player: NamedAgent, on_played: Callable[[Job, Played], None]
    ) -> None:
        finished = list(zip(jobs, report.played, strict=False))
        self.envs.add_resets(report.resets)
        with self.store.together():
            for role, tokens in report.spent:
                self.ledger.add(role, tokens)
            for job, played in finished:
                key = job.key
                self.store.put_record(
                    key.id, key.harness, key.stored_purpose, job.harness.task, played.ending, played.record
                )
                if not player.calls_no_model:
                    self.store.drop_notes("call", key.id)
        for job, played in finished:
            if job.key.purpose != "measure":  # a draft can break the agent, and the rigger tells that from an outage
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
