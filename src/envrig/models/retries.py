"""When, and on which server, a failed call is tried again."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from envrig.models.aimd import LoadBalancer, Server
from envrig.models.faults import LONGEST_WAIT, Fault

_FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 30.0
_MOST_FREE_RETRIES = 100  # a request that is larger than the rate limit itself is rejected for ever


class RetryState:
    """The attempts of one call.

    A retry is used up when every server has failed once. A rejection for overload is free while other calls succeed.
    """

    def __init__(self, balancer: LoadBalancer, max_retries: int) -> None:
        self.attempts = 0
        self._balancer = balancer
        self._max_retries = max_retries
        self._failures = self._free_retries = self._epoch = 0
        self._successes = balancer.successes
        self._tried: list[Server] = []
        self._server = balancer.servers[0]

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[Server]:
        self._server = self._balancer.pick(self._tried)
        async with self._server.slot() as self._epoch:
            self.attempts += 1
            yield self._server

    async def wait_after(self, fault: Fault) -> bool:
        """Wait until another attempt is due, or return False if none is."""
        if not fault.retryable:
            return False
        server, balancer = self._server, self._balancer
        pause = fault.overloaded and server.decrease(self._epoch)
        if server.pauses_since_success > self._max_retries:
            server.remove_limit()
            pause = False
        server.cool_down(fault.retry_after)
        self._tried.append(server)
        if balancer.untried(self._tried):
            return True
        self._tried.clear()
        others_succeeded, self._successes = balancer.successes > self._successes, balancer.successes
        if fault.overloaded and others_succeeded and self._free_retries < _MOST_FREE_RETRIES:
            self._free_retries += 1
        else:
            self._failures += 1
        if self._failures > self._max_retries or (fault.retry_after or 0) > LONGEST_WAIT:
            return False
        successes = server.successes
        failures = max(self._failures, server.pauses_since_recovery * pause, 1)
        with server.paused() if pause else nullcontext():
            await asyncio.sleep(backoff(failures, fault.retry_after))
            if pause:  # a Retry-After can be far shorter than an answer takes
                await server.wait_for_success(successes)
        return True


def backoff(failures: int, retry_after: float | None) -> float:
    """Seconds to wait. The jitter keeps calls that failed together from returning together."""
    if retry_after is not None:
        return retry_after * random.uniform(1, 1.2)
    return min(_FIRST_WAIT * 2.0 ** min(failures - 1, 10), _LONGEST_BACKOFF) * random.uniform(0.75, 1)
