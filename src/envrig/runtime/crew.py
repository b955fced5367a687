"""The workers of a run: who gets which episodes, and what follows when one dies."""

import asyncio
import math
import pickle
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from envrig.core.errors import RunStopped
from envrig.core.types import Tokens
from envrig.runtime.jobs import Job
from envrig.runtime.parcels import Parcel
from envrig.runtime.station import Report

_LOOK_SECONDS = 0.05
_GATHER_SECONDS = 15.0
"""For so long, a worker that is still starting is kept its share of the episodes."""
_PATIENT_SECONDS, _NOBODY_SECONDS = 60.0, 600.0
_NOBODY = "No worker has started in {:g} s. On Ray, `ray status` shows whether a CPU is free."
_CLOSE_SECONDS = 10.0
_FAILED_STARTS = 3


class Link(Protocol):
    """The way to one worker."""

    @property
    def place(self) -> str: ...

    def ask(self, request: bytes) -> Future[bytes]:
        """What `Station.answer` gives. Any exception means that the worker is gone."""

    def close(self, gently: bool) -> None: ...


class WorkerLost(Exception):
    """A worker died before it had reported on its jobs, so nothing of them is recorded."""


@dataclass(slots=True, eq=False)
class _Seat:
    link: Link
    opened: Future[bytes]
    hired: float = field(default_factory=time.monotonic)
    ready: bool = False
    load: int = 0
    reserved: bool = False
    agents: set[str] = field(default_factory=set)


class Crew:
    """Only the run's own process records, and it takes one report for each job. So nothing is counted twice."""

    def __init__(self, hire: Callable[[], Link], description: bytes, say: Callable[[str], None]) -> None:
        self._hire = hire
        self._opening = pickle.dumps(("open", (str(Path.cwd()), list(map(str, sys.path)), description)))
        self._say = say
        self._seats: list[_Seat] = []
        self._failed_starts = 0

    def grow(self, size: int) -> None:
        while len(self._seats) < size:
            link = self._hire()
            self._seats.append(_Seat(link, link.ask(self._opening)))

    def ready(self) -> bool:
        """Whether any worker can play. Raises what keeps one from starting."""
        for seat in [seat for seat in self._seats if not seat.ready and seat.opened.done()]:
            if error := seat.opened.exception():
                self._failed_starts += 1
                if self._failed_starts >= _FAILED_STARTS * len(self._seats):
                    raise RunStopped(f"The workers die as they start. The last one: {str(error)[-1000:]}")
                self._replace(seat)
            elif stop := _told(seat, seat.opened.result()).stop:
                raise stop
            else:
                seat.ready, self._failed_starts = True, 0
        return any(seat.ready for seat in self._seats)

    async def play(self, agent: Parcel, role: str, jobs: Sequence[Job], concurrency: int, alone: bool) -> Report:
        """With `alone` the jobs have a worker to themselves, so that its death is theirs."""
        seat = await self._seat(concurrency)
        seat.load += 1
        seat.reserved = alone
        try:
            while alone and seat.load > 1:  # noqa: ASYNC110 (rare, and simpler than an event for each seat)
                await asyncio.sleep(_LOOK_SECONDS)
            if seat not in self._seats:
                return await self.play(agent, role, jobs, concurrency, alone)
            known = agent.key in seat.agents
            seat.agents.add(agent.key)
            report = await self._ask(seat, agent._replace(data=None) if known else agent, role, jobs)
            if report.lacks_agent:
                again = await self._ask(seat, agent, role, jobs)
                report = again._replace(spent=[*report.spent, *again.spent])
            return report
        finally:
            seat.load -= 1
            seat.reserved &= not alone

    def close(self) -> list[tuple[str, Sequence[Tokens]]]:
        """End every worker. Returns what the episodes that were still under way had spent."""
        seats, self._seats = self._seats, []
        closing = {seat: seat.link.ask(pickle.dumps(("close", ()))) for seat in seats if seat.ready}
        closed = [future for future in wait(closing.values(), _CLOSE_SECONDS).done if not future.exception()]
        for seat in seats:
            seat.link.close(gently=closing.get(seat) in closed)
        return [spent for future in closed for spent in pickle.loads(future.result()).spent]

    async def _ask(self, seat: _Seat, *args: object) -> Report:
        try:
            # Ray's futures do not expect to be cancelled.
            answer = await asyncio.shield(_heard(seat.link.ask(pickle.dumps(("play", args)))))
        except Exception as error:
            cause = f"{seat.link.place} died ({str(error).strip().partition(chr(10))[0]:.200})"
            if seat in self._seats:
                self._say(f"Warning: {cause}. The episodes that it had under way are played again.")
                self._replace(seat)
            raise WorkerLost(cause) from None
        return _told(seat, answer)

    async def _seat(self, concurrency: int) -> _Seat:
        since = time.monotonic()
        while True:
            anybody, now = self.ready(), time.monotonic()
            gathering = any(not seat.ready and now - seat.hired < _GATHER_SECONDS for seat in self._seats)
            most = math.ceil(concurrency / len(self._seats)) if gathering else math.inf
            if free := [seat for seat in self._seats if seat.ready and not seat.reserved and seat.load < most]:
                return min(free, key=lambda seat: seat.load)
            if anybody:
                since = now
            elif now - since > _NOBODY_SECONDS:
                raise RunStopped(_NOBODY.format(_NOBODY_SECONDS))
            elif now - since > _PATIENT_SECONDS:
                self._say(_NOBODY.format(_PATIENT_SECONDS))
            await asyncio.sleep(_LOOK_SECONDS)

    def _replace(self, seat: _Seat) -> None:
        self._seats.remove(seat)
        seat.link.close(gently=False)
        self.grow(len(self._seats) + 1)


def _heard(future: Future[bytes]) -> asyncio.Future[bytes]:
    heard = asyncio.wrap_future(future)
    heard.add_done_callback(lambda done: done.cancelled() or done.exception())  # or asyncio logs it after Ctrl-C
    return heard


def _told(seat: _Seat, answer: bytes) -> Report:
    report: Report = pickle.loads(answer)
    return report._replace(stop=report.stop and type(report.stop)(f"{report.stop} (In {seat.link.place}.)"))
