"""AIMD congestion control: how many calls a server gets at once, and which of a model's servers gets the next.

`benchmarks/rate_limit.py` compares it with a semaphore and back-off.
"""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from envrig.models.endpoints import Endpoint

_RAMP = 25  # the n-th success in a row raises the limit by n / _RAMP, and by one at most
_QUIET_SECONDS = 60.0  # rate limits are set by the minute, so after one without a rejection each success adds one
_DECREASE = 0.85
_LONGEST_COOLDOWN = 60.0
_AFFINITY = 4  # how many calls busier a server may be before an episode leaves it, and loses its cached prefix


class Server:
    """One address of a model, on one event loop. Concurrency is unlimited until it rejects a call as overloaded.

    Each decrease of the limit starts a new epoch. Only calls sent in the current epoch show whether it was enough.
    """

    def __init__(self, endpoint: Endpoint, sdk: Any) -> None:
        self.endpoint = endpoint
        self.sdk = sdk
        self.successes = 0
        self.pauses_since_recovery = 0
        """Pauses since a call of the current epoch last succeeded."""
        self.pauses_since_success = 0
        """Pauses since any call last succeeded."""
        self._now = asyncio.get_running_loop().time
        self._call_ended = asyncio.Event()
        self._limit = math.inf
        self._last_good_limit = 1.0
        self._in_flight = self._peak = self._pauses = self._streak = self._epoch = self._failures = 0
        self._epoch_succeeded = True
        self._rejected_at = self._cooldown_until = -math.inf
        self._waiting: deque[asyncio.Future[None]] = deque()

    @property
    def load(self) -> int:
        return self._in_flight + len(self._waiting)

    @property
    def full(self) -> bool:
        return bool(self._pauses) or self._in_flight + 1 > self._limit

    @property
    def cooling_down(self) -> bool:
        return self._now() < self._cooldown_until

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[int]:
        """Wait until a call may be sent, and yield its epoch. A block that raises nothing counts as a success."""
        await self._acquire()
        epoch, self._peak = self._epoch, max(self._peak, self._in_flight)
        try:
            yield epoch
            self._increase(epoch)
        finally:
            self._in_flight -= 1
            self._call_ended.set()
            asyncio.get_running_loop().call_soon(self._admit)  # after the caller has had time to call `decrease`

    def decrease(self, epoch: int) -> bool:
        """Lower the limit after a call of this epoch was rejected. Returns whether all calls should pause.

        They should if the last decrease did not help, since the server then limits the rate and not the concurrency.
        """
        self._rejected_at, self._streak = self._now(), 0
        current = epoch == self._epoch
        pause = current and not self._epoch_succeeded
        if pause:  # few calls are left in flight by now, so their number says nothing of what the server can take
            self._limit = self._last_good_limit = max(1, self._last_good_limit * _DECREASE)
            self.pauses_since_success += 1
        elif not self.pauses_since_recovery:
            self._limit = max(1, (min(self._limit, self._peak) if current else self._limit) - 1)
        if current:
            self._epoch, self._epoch_succeeded, self._peak = self._epoch + 1, False, 0
            self.pauses_since_recovery += pause
        return pause

    async def wait_for_success(self, successes: int) -> None:
        """Wait until more than so many calls have succeeded, or none is in flight."""
        while self._in_flight and self.successes == successes:
            self._call_ended.clear()
            await self._call_ended.wait()

    def remove_limit(self) -> None:
        """Let every waiting call through, so that in an outage they use up their retries together."""
        self._limit = math.inf
        self._admit()

    def cool_down(self, seconds: float | None) -> None:
        """Prefer other servers for so long, or by default for a time that doubles with each failure."""
        if not self.cooling_down:
            self._failures += 1
            self._cooldown_until = self._now() + (seconds or min(2.0 ** min(self._failures - 1, 10), _LONGEST_COOLDOWN))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Send no new calls while the block runs."""
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self._admit()

    def _increase(self, epoch: int) -> None:
        self.successes += 1
        self.pauses_since_success, self._failures, self._cooldown_until = 0, 0, -math.inf
        # By one at most, since the calls in flight may yet be rejected.
        accepted = min(self._last_good_limit + 1, self._in_flight if epoch == self._epoch else math.inf)
        self._last_good_limit = max(self._last_good_limit, min(self._limit, accepted))
        if epoch == self._epoch:
            self._epoch_succeeded, self.pauses_since_recovery, self._streak = True, 0, self._streak + 1
            quiet = self._now() - self._rejected_at > _QUIET_SECONDS
            self._limit += 1 if quiet else min(self._streak / _RAMP, 1)
            self._last_good_limit = min(self._limit, self._last_good_limit)

    async def _acquire(self) -> None:
        if not self._waiting and not self.full:
            self._in_flight += 1
            return
        self._waiting.append(admitted := asyncio.get_running_loop().create_future())
        try:
            await admitted
        except asyncio.CancelledError:
            if not admitted.cancelled():  # it had just been admitted
                self._in_flight -= 1
                self._admit()
            raise

    def _admit(self) -> None:
        while self._waiting and not self.full:
            if not (admitted := self._waiting.popleft()).cancelled():
                self._in_flight += 1
                admitted.set_result(None)


class LoadBalancer:
    """A model's servers. An episode is one asyncio task, which stays with the server that has its prefix cached."""

    def __init__(self, servers: Sequence[Server]) -> None:
        self.servers = servers
        self._last: WeakKeyDictionary[asyncio.Task[Any], Server] = WeakKeyDictionary()

    @property
    def successes(self) -> int:
        return sum(server.successes for server in self.servers)

    def untried(self, tried: Collection[Server]) -> list[Server]:
        return [server for server in self.servers if server not in tried]

    def pick(self, tried: Collection[Server]) -> Server:
        if len(self.servers) == 1 or (task := asyncio.current_task()) is None:
            return self.servers[0]
        last = self._last.get(task)

        def rank(server: Server) -> tuple[bool, bool, int, int]:
            return server.cooling_down, server.full, server.load - _AFFINITY * (server is last), server.successes

        self._last[task] = min(self.untried(tried), key=rank)
        return self._last[task]
