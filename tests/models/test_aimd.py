import asyncio
import itertools
import threading
import time
from collections import Counter

import pytest
from scripted import DROP, Scripted, error

from envrig import InputError
from envrig.core.errors import EpisodeError
from envrig.models.lookup import model_name, open_model


def converse(spec, episodes, turns, **options):
    """Concurrent episodes, each of which names itself in its messages."""

    async def run():
        model = open_model(spec, options=options)

        async def episode(number):
            for _ in range(turns):
                await model.complete([{"role": "user", "content": str(number)}])

        try:
            return await asyncio.gather(*map(episode, range(episodes)), return_exceptions=True)
        finally:
            await model.close()

    return [error for error in asyncio.run(run()) if error]


class Narrow:
    """Serves `places` calls at once, and refuses the rest."""

    def __init__(self, places, status=429):
        self.places, self.status, self.refused = threading.Semaphore(places), status, 0

    def __call__(self, _):
        if not self.places.acquire(blocking=False):
            self.refused += 1
            return error(self.status)
        time.sleep(0.03)
        self.places.release()
        return "ok"


@pytest.mark.slow
@pytest.mark.parametrize("status", [429, 529])
def test_calls_at_once_come_down_to_what_the_server_takes(status):
    with Scripted(narrow := Narrow(3, status)) as server:
        assert converse(server.spec, episodes=24, turns=3, max_retries=4) == []
    assert 0 < narrow.refused < 100  # the first 24 cannot know; retrying blindly is refused hundreds of times


@pytest.mark.slow
def test_a_server_that_suddenly_takes_far_fewer_costs_no_episode():
    narrow, served = Narrow(2), itertools.count()

    def shrinks(body):
        if next(served) >= 48:
            return narrow(body)
        time.sleep(0.03)
        return "ok"

    with Scripted(shrinks) as server:
        assert converse(server.spec, episodes=24, turns=4) == []
    assert narrow.refused > 0


@pytest.mark.slow
def test_everybody_waits_while_a_rate_limit_is_used_up():
    lock, window = threading.Lock(), Counter()

    def eight_at_a_time(_):
        with lock:
            window[now := int(time.monotonic() / 0.2)] += 1
            return "ok" if window[now] <= 8 else error(429, retry_after=0.1)

    with Scripted(eight_at_a_time) as server:
        # The calls need nine windows, and six retries of a call by itself would last for three.
        assert converse(server.spec, episodes=36, turns=2, max_retries=6) == []


def test_a_server_that_refuses_everybody_for_good_ends_in_errors():
    with Scripted(lambda _: error(503)) as server:
        errors = converse(server.spec, episodes=12, turns=1, max_retries=2)
    assert len(errors) == 12
    assert all(isinstance(fault, EpisodeError) and "503" in str(fault) for fault in errors)


def test_episodes_are_spread_over_addresses_and_each_stays_with_its_own():
    with Scripted(lambda _: "ok") as one, Scripted(lambda _: "ok") as two:
        assert converse(f"{one.spec}, {two.url}", episodes=6, turns=4) == []
    served = [{body["messages"][0]["content"] for body in server.requests} for server in (one, two)]
    assert [len(episodes) for episodes in served] == [3, 3]
    assert not served[0] & served[1]


def test_a_dead_address_is_skipped_without_using_a_retry():
    with Scripted(lambda _: DROP) as dead, Scripted(lambda _: "ok") as live:
        assert converse(f"{dead.spec},{live.url}", episodes=4, turns=5, max_retries=0) == []
    assert len(live.requests) == 20
    assert len(dead.requests) <= 4


def test_an_address_that_failed_is_tried_again_later():
    answers = iter([error(500, retry_after=0.01)])

    async def run(spec):
        model = open_model(spec)
        for _ in range(4):
            await asyncio.create_task(model.complete([{"role": "user", "content": "hi"}]))
            await asyncio.sleep(0.02)
        await model.close()

    with Scripted(lambda _: next(answers, "ok")) as flaky, Scripted(lambda _: "ok") as steady:
        asyncio.run(run(f"{flaky.spec},{steady.url}"))
    assert len(flaky.requests) > 1


def test_each_address_gets_its_own_login_only():
    with Scripted(lambda _: "ok") as one, Scripted(lambda _: "ok") as two:
        spec = f"m@{one.url.replace('://', '://user:pass,word@')},{two.url}"
        assert converse(spec, episodes=2, turns=1) == []
    assert "authorization" in one.headers[0]
    assert "authorization" not in two.headers[0]
    assert model_name(spec) == "m@server"


@pytest.mark.parametrize("second", ["localhost:8081", ""])
def test_a_second_address_that_is_no_url_is_refused(second):
    with pytest.raises(InputError, match="not a usable address"):
        open_model(f"m@http://localhost:8080/v1,{second}")
