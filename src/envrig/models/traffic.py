"""How many calls a server gets at once, and which of a model's servers gets the next."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from envrig.models.endpoints import Endpoint

_RAMP = 500  # the n-th answer in a row widens the limit by n / _RAMP: by one after 32 answers, by ten after 100
_QUIET_SECONDS = 60.0  # rate limits are set by the minute, so after one without a refusal every answer adds a place
_SQUEEZE = 0.85
_LONGEST_REST = 60.0
_LOYALTY = 4  # calls by which a server may be busier than another before an episode gives up its cached prefix there


class Lane:
    """One server, on one event loop. It has no limit until it refuses a call for being busy."""

    def __init__(self, endpoint: Endpoint, sdk: Any) -> None:
        self.endpoint = endpoint
        self.sdk = sdk
        self.answers = 0
        self.barren = 0
        """How often it was closed since it last answered a fresh call."""
        self.silent = 0
        """The same, since it last answered any call."""
        self._landed = asyncio.Event()
        self._limit = math.inf
        self._sound = 1.0
        """How many calls at once it took while it last answered."""
        self._flying = self._peak = self._closed = self._streak = self._cuts = self._faults = 0
        self._proven = True
        self._refused_at = self._rests_until = -math.inf
        self._waiting: deque[asyncio.Future[None]] = deque()

    @property
    def load(self) -> int:
        return self._flying + len(self._waiting)

    @property
    def full(self) -> bool:
        return bool(self._closed) or self._flying + 1 > self._limit

    @property
    def resting(self) -> bool:
        return time.monotonic() < self._rests_until

    @asynccontextmanager
    async def place(self) -> AsyncIterator[int]:
        """Wait in line for a place. Gives the ticket that `refused` takes; a block that ends well is an answer."""
        await self._wait()
        ticket, self._peak = self._cuts, max(self._peak, self._flying)
        try:
            yield ticket
            self.answers += 1
            self.silent, self._faults, self._rests_until = 0, 0, -math.inf
            # One at a time, since the calls in flight may yet be refused.
            taken = min(self._sound + 1, self._flying if ticket == self._cuts else math.inf)
            self._sound = max(self._sound, min(self._limit, taken))
            if ticket == self._cuts:
                self._proven, self.barren, self._streak = True, 0, self._streak + 1
                quiet = time.monotonic() - self._refused_at > _QUIET_SECONDS
                self._limit += 1 if quiet else min(self._streak / _RAMP, 1)
                self._sound = min(self._limit, self._sound)
        finally:
            self._flying -= 1
            self._landed.set()
            asyncio.get_running_loop().call_soon(self._admit)  # after the caller has told of a refusal

    def refused(self, ticket: int) -> bool:
        """Lower the limit to the calls that the server has not refused. True if that did not help the last time.

        Then the limit is one on the rate, not on calls at once, and everybody has to wait.
        """
        self._refused_at, self._streak = time.monotonic(), 0
        fresh, stuck = ticket == self._cuts, ticket == self._cuts and not self._proven
        if stuck:  # the calls being served have run out, so they say nothing of how many it takes to use the rate
            self._limit = self._sound = max(1, self._sound * _SQUEEZE)
            self.silent += 1
        elif not self.barren:
            self._limit = max(1, (min(self._limit, self._peak) if fresh else self._limit) - 1)
        if fresh:
            self._cuts, self._proven, self._peak, self.barren = self._cuts + 1, False, 0, self.barren + stuck
        return stuck

    async def news(self, answers: int) -> None:
        """Wait until it has given more than so many answers, or has no call left to answer."""
        while self._flying and self.answers == answers:
            self._landed.clear()
            await self._landed.wait()

    def give_up(self) -> None:
        """Waiting has not helped, so let every call find that out for itself."""
        self._limit = math.inf
        self._admit()

    def rest(self, seconds: float | None) -> None:
        """Have other servers take the calls for a while, which is the longer the more often this one has failed."""
        if not self.resting:
            self._faults += 1
            self._rests_until = time.monotonic() + (seconds or min(2.0 ** min(self._faults - 1, 10), _LONGEST_REST))

    @contextmanager
    def closed(self) -> Iterator[None]:
        self._closed += 1
        try:
            yield
        finally:
            self._closed -= 1
            self._admit()

    async def _wait(self) -> None:
        if not self._waiting and not self.full:
            self._flying += 1
            return
        self._waiting.append(turn := asyncio.get_running_loop().create_future())
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # it had just been admitted
                self._flying -= 1
                self._admit()
            raise

    def _admit(self) -> None:
        while self._waiting and not self.full:
            if not (turn := self._waiting.popleft()).cancelled():
                self._flying += 1
                turn.set_result(None)


class Lanes:
    """A model's servers. An episode is one asyncio task, which stays with the server that has its prefix cached."""

    def __init__(self, lanes: Sequence[Lane]) -> None:
        self.all = lanes
        self._last: WeakKeyDictionary[asyncio.Task[Any], Lane] = WeakKeyDictionary()

    @property
    def answers(self) -> int:
        return sum(lane.answers for lane in self.all)

    def others(self, tried: Collection[Lane]) -> list[Lane]:
        return [lane for lane in self.all if lane not in tried]

    def pick(self, tried: Collection[Lane]) -> Lane:
        if len(self.all) == 1 or (task := asyncio.current_task()) is None:
            return self.all[0]
        last = self._last.get(task)

        def burden(lane: Lane) -> tuple[bool, bool, int, int]:
            return lane.resting, lane.full, lane.load - _LOYALTY * (lane is last), lane.answers

        self._last[task] = min(self.others(tried), key=burden)
        return self._last[task]
