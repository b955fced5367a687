"""envrig's AIMD congestion control against a semaphore with back-off, on simulated servers with rate limits.

python benchmarks/rate_limit.py

The clock is simulated, so the figures do not depend on the machine. Both sides use envrig's back-off, 8 retries and
Retry-After. The semaphore is tried at 64, which is the number of callers, and at the size that suits each server best.
"""

import asyncio
import random
import selectors
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from envrig.models.aimd import LoadBalancer, Server
from envrig.models.endpoints import Endpoint
from envrig.models.faults import Fault
from envrig.models.retries import RetryState, backoff

CALLERS, SECONDS, RETRIES, SEEDS = 64, 600, 8, 3
MEAN_LATENCY = 2.0
SIZES = (2, 3, 4, 5, 6, 8, 9, 10, 11, 12, 16, 32, 64)

Limit = Callable[[float, int], float]
"""From the time and the calls being served, the seconds until a call would be admitted: 0 admits it."""
Send = Callable[[], Awaitable[None]]
Call = Callable[[], Awaitable[bool]]


class SimulatedLoop(asyncio.SelectorEventLoop):
    """Jumps to the next timer instead of waiting for it."""

    def __init__(self) -> None:
        self.now = 0.0
        selector = selectors.DefaultSelector()
        selector.select = self._jump
        super().__init__(selector)

    def time(self) -> float:
        return self.now

    def _jump(self, timeout: float | None = None) -> list:
        self.now += timeout or 0
        return []


def at_once(places: Callable[[float], int]) -> Limit:
    return lambda now, serving: 0 if serving < places(now) else 1


def bucket(rate: int) -> Limit:
    """A token bucket that holds one second's worth."""
    tokens, filled = float(rate), 0.0

    def limit(now: float, _: int) -> float:
        nonlocal tokens, filled
        tokens, filled = min(rate, tokens + rate * (now - filled)), now
        tokens -= (admitted := tokens >= 1)
        return 0 if admitted else 1

    return limit


def window(calls: int, seconds: int) -> Limit:
    used = Counter[float]()

    def limit(now: float, _: int) -> float:
        used[now // seconds] += 1
        return 0 if used[now // seconds] <= calls else seconds - now % seconds

    return limit


# Each server's limit, and the calls a second that it allows.
SERVERS = {
    "4 calls at once": (partial(at_once, lambda _: 4), 4 / MEAN_LATENCY),
    "5 calls a second": (partial(bucket, 5), 5),
    "300 calls in each minute": (partial(window, 300, 60), 5),
    "32 at once, then 4, every 2 minutes": (
        partial(at_once, lambda now: 4 if now // 60 % 2 else 32),
        18 / MEAN_LATENCY,
    ),
}


def aimd(send: Send) -> Call:
    balancer = LoadBalancer([Server(Endpoint(""), None)])

    async def call() -> bool:
        retries = RetryState(balancer, RETRIES)
        while True:
            try:
                async with retries.attempt():
                    await send()
                return True
            except Fault as fault:
                if not await retries.wait_after(fault):
                    return False

    return call


def semaphore(size: int, send: Send) -> Call:
    slots = asyncio.Semaphore(size)

    async def call() -> bool:
        async with slots:
            for failures in range(1, RETRIES + 2):
                try:
                    await send()
                    return True
                except Fault as fault:
                    if failures <= RETRIES:
                        await asyncio.sleep(backoff(failures, fault.retry_after))
        return False

    return call


async def simulate(client: Callable[[Send], Call], limit: Limit, retry_after: bool) -> Counter[str]:
    counts, loop = Counter[str](), asyncio.get_running_loop()

    async def send() -> None:
        if wait := limit(loop.time(), counts["serving"]):
            counts["rejected"] += 1
            await asyncio.sleep(0.02)
            raise Fault(429, "", {"retry-after": str(wait)} if retry_after else {})
        counts["serving"] += 1
        await asyncio.sleep(MEAN_LATENCY * random.uniform(0.25, 1.75))
        counts["serving"] -= 1

    async def caller() -> None:
        while True:
            outcome = "answered" if await call() else "failed"
            counts[outcome] += 1

    call = client(send)
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*(caller() for _ in range(CALLERS))), SECONDS)
    return counts


def measure(client: Callable[[Send], Call], server: str, retry_after: bool, seeds: int = SEEDS) -> Counter[str]:
    counts = Counter[str]()
    for seed in range(seeds):
        random.seed(seed)
        with asyncio.Runner(loop_factory=SimulatedLoop) as runner:
            counts += runner.run(simulate(client, SERVERS[server][0](), retry_after))
    return counts


def best_size(server: str, retry_after: bool) -> int:
    """The semaphore that answers most without failing a call."""
    results = {size: measure(partial(semaphore, size), server, retry_after, 1) for size in SIZES}
    return max(SIZES, key=lambda size: (not results[size]["failed"], results[size]["answered"]))


def cell(client: Callable[[Send], Call], server: str, retry_after: bool) -> str:
    counts = measure(client, server, retry_after)
    answered, failed = counts["answered"], counts["failed"]
    used = answered / (SERVERS[server][1] * SECONDS * SEEDS)
    return f"{used:.0%}, {failed / (answered + failed):.1%}, {counts['rejected'] / answered:.2f}"


def main() -> None:
    print("Each cell: the share of the allowance used, the share of calls that failed, and 429s for each answer.\n")
    print("| The server allows | Retry-After | AIMD | Semaphore of 64 | Best semaphore |\n|---|---|---|---|---|")
    for server in SERVERS:
        for told in (True, False):
            size = best_size(server, told)
            cells = [cell(client, server, told) for client in (aimd, partial(semaphore, 64), partial(semaphore, size))]
            print(f"| {server} | {'Yes' if told else 'No'} | {' | '.join(cells)} (size {size}) |", flush=True)


if __name__ == "__main__":
    main()
