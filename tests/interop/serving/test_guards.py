import asyncio
import base64
import socket
import time
from urllib.parse import urlsplit

import aiohttp
import pytest
from corridor import Corridor
from served import PATIENCE, WAY, connect, get, play, serving

from envrig import InputError
from envrig.api.serve import serve
from envrig.cli import main


@pytest.fixture(autouse=True)
def _no_token(monkeypatch):
    monkeypatch.delenv("ENVRIG_SERVE_TOKEN", raising=False)


def handshake(url, headers):
    """The status with which the server answers a client that asks for a session."""

    async def knock():
        try:
            async with connect(url, headers):
                return 101
        except aiohttp.WSServerHandshakeError as refusal:
            return refusal.status

    return asyncio.run(knock())


def wait_for_a_session(url):
    deadline = time.monotonic() + PATIENCE
    while "code" in play(url, [], task="3-a")[0]:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_server_binds_to_loopback_unless_told_otherwise():
    with serving(env=Corridor) as url:  # the URL is the bound socket's own address
        assert urlsplit(url).hostname == "127.0.0.1"
        assert get(f"{url}/health") == (200, '{"status": "healthy"}')


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "localhost.example"])
def test_any_other_address_needs_a_token(host, capsys, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it tried to listen"))
    monkeypatch.setenv("ENVRIG_SERVE_TOKEN", " ")
    assert main(["serve", "--host", host, "--port", "0"]) == 2
    assert "needs a token" in capsys.readouterr().err


def test_with_a_token_the_address_given_is_the_one_asked_for(monkeypatch):
    asked, listen = [], socket.create_server
    monkeypatch.setattr("socket.create_server", lambda address, **_: asked.append(address) or listen(("127.0.0.1", 0)))
    with serving(env=Corridor, host="0.0.0.0", token="sesame") as url:
        assert (asked, get(f"{url}/tasks")[0]) == ([("0.0.0.0", 0)], 401)


def test_a_token_guards_everything_but_health(monkeypatch):
    monkeypatch.setenv("ENVRIG_SERVE_TOKEN", "sesame")
    basic = base64.b64encode(b"anyone:sesame").decode()
    sent = [None, "Bearer", "Bearer sesam", "Basic !", "sesame", "Bearer sesame", f"Basic {basic}"]
    with serving(env=Corridor) as url:
        assert [handshake(url, one and {"Authorization": one}) for one in sent] == [401] * 5 + [101] * 2
        assert [get(f"{url}/{page}")[0] for page in ("schema", "metadata", "tasks", "health")] == [401, 401, 401, 200]
        assert handshake(url, {"Authorization": "Bearer sesame", "Host": "trainer.example"}) == 101


def test_foreign_browser_origins_are_refused():
    with serving(env=Corridor) as url:
        port = urlsplit(url).port
        for origin in "https://site.example", f"http://site.example:{port}", "http://localhost:1", "null", "http://[":
            assert handshake(url, {"Origin": origin}) == 403
        assert get(f"{url}/tasks", {"Origin": "https://site.example"})[0] == 403
        assert [handshake(url, {"Origin": own}) for own in (url, f"http://localhost:{port}")] == [101, 101]


def test_a_page_whose_own_name_leads_here_is_refused():
    with serving(env=Corridor) as url:
        name = f"site.example:{urlsplit(url).port}"
        assert handshake(url, {"Host": name, "Origin": f"http://{name}"}) == 403


def test_sessions_are_capped_and_a_dropped_one_is_freed():
    async def crowd(url):
        async with connect(url) as one, connect(url) as two, connect(url) as three:
            return [(await client.play([], task="3-a"))[0].get("code") for client in (one, two, three)]

    with serving(env=Corridor, max_sessions=2) as url:
        assert asyncio.run(crowd(url)) == [None, None, "CAPACITY_REACHED"]
        wait_for_a_session(url)


def test_the_limit_on_open_files_is_raised_to_hold_the_sessions():
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))  # as on macOS
    try:
        with serving(env=Corridor):
            assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 2 * 256
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_message_past_the_cap_ends_its_session_alone():
    async def talk(url):
        async with connect(url) as loud, connect(url) as quiet:
            fits = await loud.play(["x" * 900], task="3-a")
            await loud.socket.send_json({"type": "step", "data": {"text": "x" * 1000}})
            return fits[-1], await loud.socket.receive(PATIENCE), (await quiet.play(WAY, task="3-a"))[-1]

    with serving(env=Corridor, max_message=1000) as url:
        fits, farewell, other = asyncio.run(talk(url))
    assert fits["observation"]["text"] == "No such door."
    assert (farewell.type, farewell.data) == (aiohttp.WSMsgType.CLOSE, aiohttp.WSCloseCode.MESSAGE_TOO_BIG)
    assert other["reward"] == 1


def test_a_silent_session_is_freed_with_its_environment():
    made = []

    class Counted(Corridor):
        def __init__(self):
            made.append(self)

    async def fall_silent(url):
        async with connect(url) as client:
            farewell = await client.ask("reset", {"task": "3-a"})
            farewell = farewell if "code" in farewell else await client.hear()
            await asyncio.to_thread(wait_for_a_session, url)
            return farewell

    with serving(env=Counted, max_sessions=1, idle_timeout=0.3) as url:
        farewell = asyncio.run(fall_silent(url))
    assert farewell == {"code": "SESSION_ERROR", "message": "Closed after 0.3 s without a message."}
    assert len(made) == 1


@pytest.mark.parametrize(
    ("wrong", "message"),
    [({"max_sessions": 0}, "max_sessions=0"), ({"token": "a\nb"}, "one line"), ({"port": 70000}, "port=70000")],
)
def test_a_bad_setting_is_named(wrong, message):
    with pytest.raises(InputError, match=message):
        serve(env=Corridor, **{"port": 0, **wrong})


def test_a_port_in_use_is_named():
    with serving(env=Corridor) as url, pytest.raises(InputError, match="port=0 takes any free port"):
        serve(env=Corridor, port=urlsplit(url).port)
