"""A run's workers: assigns episodes to them, and replaces those that die."""

import asyncio
import math
import pickle
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from envrig.core.errors import EpisodeError, InputError, RunStopped
from envrig.core.playthrough import unstarted
from envrig.core.types import Tokens
from envrig.runtime.account import Account
from envrig.runtime.jobs import Job, Played, Report
from envrig.runtime.pool import EnvPool
from envrig.runtime.workers.pickling import Pickled, dumps
from envrig.runtime.workers.proxy import Question

_POLL_SECONDS = 0.05
_STARTUP_SECONDS = 15.0
"""For this long, a worker that is still starting has its share of the episodes held back for it."""
_WARN_SECONDS, _GIVE_UP_SECONDS = 60.0, 600.0
_NONE_STARTED = "No worker has started in {:g} s. On Ray, `ray status` shows whether a CPU is free."
_CLOSE_SECONDS = 10.0
_FAILED_STARTS = 3
_SHARED_TRIES = 2
_BATCH_SECONDS = 0.25
_LARGEST_BATCH = 256


class Connection(Protocol):
    """A connection to one worker."""

    @property
    def name(self) -> str: ...

    def send(self, request: bytes) -> Future[bytes]:
        """Return the future result of `WorkerServer.handle`. Any exception means that the worker is dead."""

    def close(self, graceful: bool) -> None: ...


class _WorkerDied(Exception):
    """A worker died before it reported on its jobs, so none of them is recorded."""


@dataclass(slots=True, eq=False)
class _Worker:
    connection: Connection
    opened: Future[bytes]
    started: float = field(default_factory=time.monotonic)
    ready: bool = False
    load: int = 0
    reserved: bool = False
    agents: set[str] = field(default_factory=set)
    """Digests of the agents that it has been sent."""


class WorkerPool:
    """Returns one report for each job. Only the run's own process records them, so nothing is counted twice."""

    def __init__(
        self,
        start_worker: Callable[[], Connection],
        size: int,
        envs: EnvPool,
        say: Callable[[str], None],
        check: Callable[[], object] | None = None,
    ) -> None:
        """`check` runs in each worker, and raises InputError if the worker would not play as this process does."""
        self.size = self.concurrency = size
        self.batch_size = 1
        """How many episodes that call no model take about `_BATCH_SECONDS`."""
        self.say = say
        self._start_worker = start_worker
        self._envs = envs
        self._check = check
        self._workers: list[_Worker] = []
        self._failed_starts = 0

    def start(self) -> None:
        """Start the workers that are missing, without waiting for them."""
        while len(self._workers) < min(self.size, self.concurrency):
            request = self._open_request()
            try:
                connection = self._start_worker()
            except OSError as error:
                raise RunStopped(f"A worker could not be started: {error}.") from None
            self._workers.append(_Worker(connection, connection.send(request)))

    async def play(self, agent: Pickled, account: Account, by_step: bool, jobs: Sequence[Job]) -> Report:
        """Play jobs whose model calls go through `account`. See `Billing` for `by_step`."""
        began = time.monotonic()
        try:
            self.start()
            report = await self._play_with_retries(partial(self._play, agent, account, by_step), jobs)
        except (InputError, RunStopped) as error:
            report = Report(stop=error)
        fitting = int(len(jobs) * _BATCH_SECONDS / (time.monotonic() - began + 1e-6))
        self.batch_size = max(1, min(fitting, _LARGEST_BATCH))
        return report

    def close(self) -> list[tuple[str, Sequence[Tokens]]]:
        """Stop every worker. Return what the episodes that were still running had spent."""
        workers, self._workers = self._workers, []
        closing = {worker: worker.connection.send(pickle.dumps(("close", ()))) for worker in workers if worker.ready}
        closed = [future for future in wait(closing.values(), _CLOSE_SECONDS).done if not future.exception()]
        for worker in workers:
            worker.connection.close(graceful=closing.get(worker) in closed)
        return [spent for future in closed for spent in pickle.loads(future.result()).spent]

    def _open_request(self) -> bytes:
        envs = self._envs
        make = partial(
            EnvPool, envs.sources, max_steps=envs.max_steps, success_at=envs.success_at, timeout=envs.timeout
        )
        try:
            setup = dumps((make, self._check)).data
        except Exception as error:
            raise InputError(
                f"The environment cannot be sent to a worker ({error!s:.200}). Define it in a file that can be "
                "imported, and give it plain options."
            ) from None
        return pickle.dumps(("open", (str(Path.cwd()), list(map(str, sys.path)), setup)))

    async def _play_with_retries(self, play: Callable[..., Awaitable[Report]], jobs: Sequence[Job]) -> Report:
        """After two deaths each job gets a worker to itself, so that a third death can be blamed on that job."""
        for _ in range(_SHARED_TRIES):
            with suppress(_WorkerDied):
                return await play(jobs, alone=False)
        whole = Report()
        for job in jobs:
            try:
                one = await play([job], alone=True)
            except _WorkerDied as died:
                error = EpisodeError(f"Three workers died while playing this episode, the last with no other: {died}.")
                one = Report([Played.of(unstarted(job.harness.task, error))])
            whole = Report(
                [*whole.played, *one.played], [*whole.spent, *one.spent], one.stop, resets=whole.resets + one.resets
            )
            if whole.stop:
                break
        return whole

    async def _play(self, agent: Pickled, account: Account, by_step: bool, jobs: Sequence[Job], alone: bool) -> Report:
        worker = await self._least_busy()
        worker.load += 1
        worker.reserved = alone
        try:
            while alone and worker.load > 1:  # noqa: ASYNC110 (rare, and simpler than an event for each worker)
                await asyncio.sleep(_POLL_SECONDS)
            if worker not in self._workers:
                return await self._play(agent, account, by_step, jobs, alone)
            known = agent.digest in worker.agents
            worker.agents.add(agent.digest)
            report = await self._play_on(worker, agent._replace(data=None) if known else agent, account, by_step, jobs)
            if report.lacks_agent:
                again = await self._play_on(worker, agent, account, by_step, jobs)
                report = again._replace(spent=[*report.spent, *again.spent], resets=report.resets + again.resets)
            return report
        finally:
            worker.load -= 1
            worker.reserved &= not alone

    async def _play_on(
        self, worker: _Worker, agent: Pickled, account: Account, by_step: bool, jobs: Sequence[Job]
    ) -> Report:
        """Send the jobs, and answer the worker's questions to the account until it reports."""
        stop = None
        with closing(account):  # or a dead worker's reservation would hold up the next try
            reply = await self._send(worker, "play", agent, account.role, by_step, jobs)
            while isinstance(reply, Question):
                try:
                    answer = await getattr(account, reply.method)(*reply.args)
                except (InputError, RunStopped) as error:
                    answer = stop = error
                reply = await self._send(worker, "answer", reply.batch, answer)
            report = _named(worker, reply)
            account.count([call for role, calls in report.spent if role == account.role for call in calls])
        return report._replace(stop=stop or report.stop, spent=[s for s in report.spent if s[0] != account.role])

    async def _send(self, worker: _Worker, method: str, *args: object) -> Any:
        reply = asyncio.wrap_future(worker.connection.send(pickle.dumps((method, args))))
        reply.add_done_callback(lambda done: done.cancelled() or done.exception())  # or asyncio logs it after Ctrl-C
        try:
            data = await asyncio.shield(reply)  # Ray's futures do not expect to be cancelled
        except Exception as error:
            cause = f"{worker.connection.name} died ({str(error).strip().partition(chr(10))[0]:.200})"
            if worker in self._workers:
                self.say(f"Warning: {cause}. Its unfinished episodes are played again.")
                self._replace(worker)
            raise _WorkerDied(cause) from None
        return pickle.loads(data)

    async def _least_busy(self) -> _Worker:
        since = time.monotonic()
        while True:
            self._check_starts()
            now, ready = time.monotonic(), [worker for worker in self._workers if worker.ready]
            starting = any(not worker.ready and now - worker.started < _STARTUP_SECONDS for worker in self._workers)
            most = math.ceil(self.concurrency / len(self._workers)) if starting else math.inf
            if free := [worker for worker in ready if not worker.reserved and worker.load < most]:
                return min(free, key=lambda worker: worker.load)
            if ready:
                since = now
            elif now - since > _GIVE_UP_SECONDS:
                raise RunStopped(_NONE_STARTED.format(_GIVE_UP_SECONDS))
            elif now - since > _WARN_SECONDS:
                self.say(_NONE_STARTED.format(_WARN_SECONDS))
            await asyncio.sleep(_POLL_SECONDS)

    def _check_starts(self) -> None:
        """Mark the workers that have started as ready, and raise whatever keeps one from starting."""
        for worker in [worker for worker in self._workers if not worker.ready and worker.opened.done()]:
            if error := worker.opened.exception():
                self._failed_starts += 1
                if self._failed_starts >= _FAILED_STARTS * len(self._workers):
                    raise RunStopped(f"The workers die as they start. The last one: {str(error)[-1000:]}")
                self._replace(worker)
            elif stop := _named(worker, pickle.loads(worker.opened.result())).stop:
                raise stop
            else:
                worker.ready, self._failed_starts = True, 0

    def _replace(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        worker.connection.close(graceful=False)
        self.start()


def _named(worker: _Worker, report: Report) -> Report:
    """Add the worker's name to a report's error."""
    return report._replace(stop=report.stop and type(report.stop)(f"{report.stop} (In {worker.connection.name}.)"))
