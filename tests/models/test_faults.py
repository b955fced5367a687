import asyncio
import threading

import pytest
from scripted import DROP, Raw, Scripted, error, text

from envrig.core.errors import EpisodeError, RunStopped
from envrig.models.chat import ContextFull


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the client meant to sleep."""
    asked, sleep = [], asyncio.sleep

    async def no_wait(seconds, *args):
        if seconds:
            asked.append(seconds)
        await sleep(0, *args)

    monkeypatch.setattr(asyncio, "sleep", no_wait)
    return asked


PASSING = {
    "429": error(429),
    "500": error(500),
    "502 page": Raw(502, b"<html>Bad gateway</html>"),
    "dropped": DROP,
    "empty choices": {"choices": []},
    "error under 200": {"error": {"message": "upstream"}},
    "not JSON": Raw(200, b"<html>"),
    "half a body": Raw(200, b'{"choi', {"Content-Length": 99, "Connection": "close"}),
    "broken off": text("par", finish="error"),
}


@pytest.mark.parametrize("fault", PASSING.values(), ids=PASSING)
def test_a_burst_of_faults_is_retried_and_a_lasting_one_is_an_episode_error(ask, waits, fault):
    with Scripted([fault, fault, "ok"]) as server:
        assert ask(server.spec).text == "ok"
    with Scripted(lambda _: fault) as server, pytest.raises(EpisodeError, match="3 tries"):
        ask(server.spec, options={"max_retries": 2})
    assert len(server.requests) == 3
    assert "max_retries" not in server.requests[0]


def test_waits_grow_and_obey_retry_after(ask, waits):
    with Scripted([*[error(500, retry_after=None)] * 3, error(429, retry_after=40), "ok"]) as server:
        ask(server.spec)
    assert 0.3 < waits[0] < waits[1] < waits[2] <= 2
    assert 40 <= waits[3] <= 48


@pytest.mark.parametrize("wait", [3600, "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_very_long_retry_after_is_not_sat_out(ask, wait):
    with Scripted([error(429, retry_after=wait)]) as server, pytest.raises(EpisodeError, match="429"):
        ask(server.spec)


def test_a_server_that_hangs_is_timed_out(ask):
    released = threading.Event()
    with Scripted(lambda _: released.wait() and "late") as server, pytest.raises(EpisodeError, match="timeout="):
        ask(server.spec, options={"timeout": 0.05, "max_retries": 0})
    released.set()


@pytest.mark.parametrize(
    "fault",
    [
        error(400, code="context_length_exceeded"),
        error(400, type="exceed_context_size_error"),
        error(500, "Context size has been exceeded."),
        error(400, "This model's maximum context length is 4096 tokens. Reduce max_tokens."),
        Raw(400, [{"error": {"message": "The input token count (9) exceeds the maximum number of tokens (8)."}}]),
    ],
)
def test_a_full_context_is_not_retried(ask, fault):
    with Scripted([fault]) as server, pytest.raises(ContextFull):
        ask(server.spec)


@pytest.mark.parametrize(
    ("fault", "setting"),
    [
        (error(401), r"ENVRIG_API_KEY \(not set\)"),
        (error(403), "ENVRIG_API_KEY"),
        (error(400, "API key not valid. Please pass a valid API key."), "ENVRIG_API_KEY"),
        (error(404, "no such model"), "scripted.*no such model.*name and address"),
        (error(429, code="insufficient_quota"), "quota"),
        (error(402), "quota"),
        (error(400, '"auto" tool choice requires --enable-auto-tool-choice'), "action_format="),
        (error(500, "tools param requires --jinja flag"), "action_format="),
        (error(400, "Unsupported value: 'temperature'"), "model_options..temperature"),
    ],
)
def test_what_only_the_user_can_mend_stops_the_run_at_once(ask, fault, setting):
    with Scripted([fault]) as server, pytest.raises(RunStopped, match=setting):
        ask(server.spec, options={"temperature": 0})


def test_another_refusal_breaks_only_its_episode(ask):
    with Scripted([error(400, "flagged by a filter")]) as server, pytest.raises(EpisodeError, match="flagged"):
        ask(server.spec)
