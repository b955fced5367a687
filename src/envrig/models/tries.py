"""When and where one call is tried again."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from envrig.models.faults import LONGEST_WAIT, Fault
from envrig.models.traffic import Lane, Lanes

_FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 30.0
_MOST_CROWDED_OUT = 100  # a request that is larger than the limit itself is refused for ever


class Tries:
    """A retry is used up when every server has failed once. Being crowded out while others are served uses none."""

    def __init__(self, lanes: Lanes, retries: int) -> None:
        self.made = 0
        self._lanes = lanes
        self._retries = retries
        self._failures = self._crowded_out = self._ticket = 0
        self._answers = lanes.answers
        self._tried: list[Lane] = []
        self._lane = lanes.all[0]

    @asynccontextmanager
    async def next(self) -> AsyncIterator[Lane]:
        self._lane = self._lanes.pick(self._tried)
        async with self._lane.place() as self._ticket:
            self.made += 1
            yield self._lane

    async def wait_after(self, fault: Fault) -> bool:
        """Wait until another try is due, or return False if none is."""
        if not fault.passing:
            return False
        lane, lanes = self._lane, self._lanes
        stuck = fault.crowded and lane.refused(self._ticket)
        if hopeless := lane.silent > self._retries:
            lane.give_up()
        lane.rest(fault.retry_after)
        self._tried.append(lane)
        if lanes.others(self._tried):
            return True
        self._tried.clear()
        served, self._answers = lanes.answers > self._answers, lanes.answers
        if fault.crowded and served and self._crowded_out < _MOST_CROWDED_OUT:
            self._crowded_out += 1
        else:
            self._failures += 1
        if self._failures > self._retries or (fault.retry_after or 0) > LONGEST_WAIT:
            return False
        closing, answers = stuck and not hopeless, lane.answers
        with lane.closed() if closing else nullcontext():
            await asyncio.sleep(_wait(max(self._failures, lane.barren * closing, 1), fault.retry_after))
            if closing:  # a Retry-After can be far shorter than an answer takes
                await lane.news(answers)
        return True


def _wait(failures: int, retry_after: float | None) -> float:
    # The jitter keeps episodes that failed together from returning together.
    if retry_after is not None:
        return retry_after * random.uniform(1, 1.2)
    return min(_FIRST_WAIT * 2.0 ** min(failures - 1, 10), _LONGEST_BACKOFF) * random.uniform(0.75, 1)
