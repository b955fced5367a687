"""Throughput against servers with rate limits, as a share of what each allows.

python benchmarks/rate_limit.py
"""

import asyncio
import time
from collections.abc import Callable

from aiohttp import web

from envrig.models.lookup import open_model

CALLERS, SECONDS, LATENCY = 64, 30, 0.5
REPLY = {"choices": [{"message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}]}


def at_once(places: int) -> Callable[[int], bool]:
    return lambda serving: serving < places


def bucket(rate: int) -> Callable[[int], bool]:
    """Holds one second's worth."""
    tokens, filled = float(rate), time.monotonic()

    def admits(_: int) -> bool:
        nonlocal tokens, filled
        tokens, filled = min(rate, tokens + rate * (time.monotonic() - filled)), time.monotonic()
        tokens -= (admitted := tokens >= 1)
        return admitted

    return admits


def window(calls: int, seconds: int) -> Callable[[int], bool]:
    used: dict[int, int] = {}
    start = time.monotonic()

    def admits(_: int) -> bool:
        now = int((time.monotonic() - start) / seconds)
        used[now] = used.get(now, 0) + 1
        return used[now] <= calls

    return admits


async def measure(admits: Callable[[int], bool], allowed: float, retry_after: bool, seconds: int = SECONDS) -> str:
    serving = served = refused = 0

    async def answer(_: web.Request) -> web.Response:
        nonlocal serving, served, refused
        if not admits(serving):
            refused += 1
            return web.json_response({}, status=429, headers={"Retry-After": "1"} if retry_after else {})
        serving, served = serving + 1, served + 1
        await asyncio.sleep(LATENCY)
        serving -= 1
        return web.json_response(REPLY)

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    model = open_model(f"m@http://127.0.0.1:{runner.addresses[0][1]}/v1")

    async def caller() -> None:
        while True:
            await model.complete([{"role": "user", "content": "hi"}])

    failed, going = await asyncio.wait([asyncio.create_task(caller()) for _ in range(CALLERS)], timeout=seconds)
    for task in going:
        task.cancel()
    await model.close()
    await runner.cleanup()
    share = served / (allowed * seconds)
    return f"{share:4.0%} of the allowance, {refused:3} refusals for {served} answers, {len(failed)} errors"


async def main() -> None:
    await measure(lambda _: True, 1, False, seconds=5)  # or the SDK's imports would count against a server
    for told in (True, False):
        servers = {
            "4 at once": measure(at_once(4), 4 / LATENCY, told),
            "20 a second": measure(bucket(20), 20 + 20 / SECONDS, told),
            "100 in each 5 seconds": measure(window(100, 5), 20, told),
        }
        for name, line in zip(servers, await asyncio.gather(*servers.values()), strict=True):
            print(f"{name:22} {'Retry-After' if told else 'no header':12} {line}")


if __name__ == "__main__":
    asyncio.run(main())
