"""The run's side of an episode's or a role's model calls: it reserves, counts and saves them."""

import json
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from envrig.core.types import Tokens
from envrig.runtime.ledger import Ledger
from envrig.runtime.reservations import CallSize, Reservation
from envrig.runtime.store import Store

_BYTES_A_TOKEN = 4


class Grant(NamedTuple):
    """Leave to make a call, or the `saved` reply that makes it needless, as JSON."""

    lowered_cap: int | None = None
    saved: str | None = None


class Payer(Protocol):
    """An `Account`, or a worker's proxy for one."""

    async def before_call(self, size: CallSize, request: str = "", number: int = 0, steps_left: int = 0) -> Grant: ...

    async def after_call(self, used: Tokens | None, reply: str | None = None) -> None: ...

    async def after_step(self, used: Sequence[Tokens]) -> None: ...

    async def before_step(self) -> None: ...


class Account:
    """Pays for one call or step at a time. Close it afterwards, however that ends.

    With an `episode`, a store and an id, replies are saved until the episode ends, so that it can be resumed.
    """

    def __init__(self, ledger: Ledger, role: str, episode: tuple[Store, str] | None = None) -> None:
        self.role = role
        self.limited = ledger.limited
        self._ledger = ledger
        self._reservations = ledger.reservations
        self._episode = episode
        self._call: Reservation | None = None
        self._step: Reservation | None = None
        self._asked = ("", 0)
        self._started = False
        self._spent = 0.0

    async def before_call(self, size: CallSize, request: str = "", number: int = 0, steps_left: int = 0) -> Grant:
        """Wait for room under the limits. `request` is a digest of the episode's call `number`."""
        await self.after_call(None)  # in case the last one was cancelled
        if (saved := self._saved(request, number)) is not None:
            return Grant(saved=saved)
        self._asked = request, number
        if not self.limited:
            return Grant()
        if steps_left:
            await self._start(steps_left * self._ledger.share(Tokens(size.model, size.input // _BYTES_A_TOKEN, 0)))
        self._call = await self._reservations.reserve(size)
        return Grant(self._call.lowered_cap)

    async def after_call(self, used: Tokens | None, reply: str | None = None) -> None:
        """Count a call, and save its reply. A call that failed has `used` nothing."""
        if self._episode and reply is not None:
            (store, episode_id), (request, number) = self._episode, self._asked
            note = {"request": request, "reply": json.loads(reply)}
            with store.together():
                store.put_versioned("call", f"{episode_id} {number}", note)
                self.count([used] if used else [])
        elif used:
            self.count([used])
        if self._call:
            self._reservations.release(self._call, used)
            self._call = None

    async def before_step(self) -> None:
        """Wait until an agent that makes its own calls may go on. Raises RunStopped past the limit."""
        await self._start(None)
        self._step = await self._reservations.reserve_step()

    async def after_step(self, used: Sequence[Tokens]) -> None:
        """Count the calls that such an agent has reported."""
        self.count(used)
        if self._step:
            self._reservations.release(self._step)
            self._step = None

    def count(self, used: Sequence[Tokens]) -> None:
        self._ledger.add(self.role, used)
        if self.limited:
            self._spent += (share := sum(map(self._ledger.share, used)))
            if self._step:
                self._reservations.note_step(share)

    def close(self) -> None:
        for reservation in filter(None, (self._call, self._step)):
            self._reservations.release(reservation)
        if self._started:
            self._reservations.end_episode(self._spent)
        self._call, self._step, self._started, self._spent = None, None, False, 0.0

    async def _start(self, estimate: float | None) -> None:
        if not self._started:
            await self._reservations.start_episode(estimate)
            self._started = True

    def _saved(self, request: str, number: int) -> str | None:
        """The reply that an earlier try of the episode got to the very same request, at the same point."""
        if self._episode is None:
            return None
        store, episode_id = self._episode
        note = store.versioned("call", f"{episode_id} {number}")
        return json.dumps(note["reply"]) if note and note["request"] == request else None
