"""Decides when a model call or a paid episode may start, so that a run keeps its limits at any concurrency."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple, Protocol

from envrig.core.types import Tokens

_LONGEST_REPLY = 400_000
"""Tokens that are reserved for a reply without a cap."""
_LEAST_LOWERED_CAP = 4096
_HEADROOM = 4
"""A lowered cap is this many times the model's longest reply so far."""
_GRACE = 1.05
"""The share of a limit up to which a user's own agent may go on with an episode, which it could not resume."""


class Limits(Protocol):
    """A run's limits. Every amount in this module is a share of the tighter one."""

    def used(self) -> float: ...

    def share(self, call: Tokens, highest: bool = False) -> float: ...

    def check(self, up_to: float = 1) -> None: ...


class CallSize(NamedTuple):
    """The most tokens that a call can use. `output` is None if it has no cap."""

    model: str
    input: int
    output: int | None
    adjustable: bool = False
    """Whether the call can be sent with a lower cap."""


class Reservation:
    """A share of the limit that is set aside for one call, or for one step of a user's own agent."""

    def __init__(self, model: str, share: float, lowered_cap: int | None = None) -> None:
        self.model = model
        self.share = share
        self.lowered_cap = lowered_cap
        """The cap on output to send in place of the call's own."""


class Reservations:
    """A call starts only while the spending plus the most that running calls can cost is under the limit.

    Only the last call to start can therefore pass the limit. Calls wait for nothing but other calls, so they cannot
    deadlock. Use it from one thread.
    """

    def __init__(self, limits: Limits) -> None:
        self.concurrency = 1
        self._limits = limits
        self._calls: set[Reservation] = set()
        self._steps: set[Reservation] = set()
        self._waiters: list[asyncio.Future[None]] = []
        self._calls_waiting = 0
        self._longest_reply: defaultdict[str, int] = defaultdict(int)
        self._excess: defaultdict[str, float] = defaultdict(float)
        """By model, the most by which a call has cost more than its size allowed, as when a gateway adds a prompt."""
        self._largest_step = 0.0
        self._episodes_running = self._episodes_ended = 0
        self._episodes_cost = 0.0

    async def reserve(self, size: CallSize) -> Reservation:
        """Wait until the call may start. Raises RunStopped if the limit is reached first."""
        self._calls_waiting += 1
        try:
            await self._wait_until(lambda: self._has_room(self._calls, 1))
        finally:
            self._calls_waiting -= 1
        cap = _LONGEST_REPLY if size.output is None else size.output
        reservation = self._reservation(size, cap)
        lower = max(_LEAST_LOWERED_CAP, _HEADROOM * self._longest_reply[size.model])
        crowded = self._calls or self._calls_waiting or self._episodes_running > 1
        holds_others_up = self._limits.used() + reservation.share * self.concurrency > 1
        if size.adjustable and lower < cap and crowded and holds_others_up:
            reservation = self._reservation(size, lower, lowered=True)
        self._calls.add(reservation)
        return reservation

    def release(self, reservation: Reservation, used: Tokens | None = None) -> None:
        """End a call or step. The ledger must already hold what it `used`."""
        if used:
            model = reservation.model
            self._longest_reply[model] = max(self._longest_reply[model], used.output or 0)
            self._excess[model] += max(self._limits.share(used) - reservation.share, 0)
        self._calls.discard(reservation)
        self._steps.discard(reservation)
        self._wake()

    async def reserve_step(self) -> Reservation:
        """Wait until a user's own agent may see its next observation. What it will spend on it is an estimate."""
        await self._wait_until(lambda: self._has_room(self._steps, _GRACE), _GRACE)
        self._steps.add(reservation := Reservation("", 2 * self._largest_step))
        return reservation

    def note_step(self, share: float) -> None:
        self._largest_step = max(self._largest_step, share)

    async def start_episode(self, estimate: float | None) -> None:
        """Wait until what is left is likely to finish the running episodes, so that it buys whole ones.

        No limit depends on this. `estimate` is an episode's cost until one has ended. An agent that can give none
        starts with one episode at a time, and gets one more for each that ends.
        """

        def may_start() -> bool:
            running, ended = self._episodes_running, self._episodes_ended
            if estimate is None and running > ended:
                return False
            each = self._episodes_cost / ended if self._episodes_cost else estimate or 0
            return not running or self._limits.used() + running * each < 1

        await self._wait_until(may_start)
        self._episodes_running += 1

    def end_episode(self, share: float) -> None:
        self._episodes_running -= 1
        self._episodes_ended += 1
        self._episodes_cost += share
        self._wake()

    def _reservation(self, size: CallSize, cap: int, lowered: bool = False) -> Reservation:
        share = self._limits.share(Tokens(size.model, size.input, cap), highest=True) + self._excess[size.model]
        return Reservation(size.model, share, cap if lowered else None)

    def _has_room(self, running: set[Reservation], up_to: float) -> bool:
        return not running or self._limits.used() + math.fsum(each.share for each in running) < up_to

    async def _wait_until(self, ready: Callable[[], bool], up_to: float = 1) -> None:
        self._limits.check(up_to)
        while not ready():
            self._waiters.append(waiter := asyncio.get_running_loop().create_future())
            await waiter
            self._limits.check(up_to)

    def _wake(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)
