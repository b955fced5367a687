"""A pool of sessions with one server, shared by a process's instances, since many servers allow only one."""

import asyncio
import json
import os
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import aiohttp
from yarl import URL

from envrig.core.args import arg
from envrig.core.errors import EpisodeError, InputError
from envrig.envs.openenv.wire import Inbox

T = TypeVar("T")
TOKEN = "ENVRIG_OPENENV_TOKEN"
_HTTP_SECONDS = 30.0
_CLOSE_SECONDS = 2.0
_FULL_SECONDS = 10.0
"""How long to wait for a server whose sessions are taken by other clients."""
_QUEUE_SECONDS = 540.0
"""How long to wait for one of our own episodes to end."""
_RETRY_SECONDS = 1.0
_MAX_MESSAGE = 64 * 2**20
_FAULTS = (aiohttp.ClientError, OSError, TimeoutError)


class ServerError(EpisodeError):
    """The server answered with an error."""

    def __init__(self, server: str, data: dict[str, Any]) -> None:
        super().__init__(f"{server} answered {data.get('code')!s:.40}: {data.get('message')!s:.500}")
        self.data = data


@dataclass(frozen=True, slots=True, eq=False)
class Connection:
    """One WebSocket session."""

    socket: aiohttp.ClientWebSocketResponse
    inbox: Inbox


class Client:
    """A blocking client, backed by an event loop on its own thread."""

    _open: ClassVar[dict[str, "Client"]] = {}
    _lock = threading.Lock()

    @classmethod
    def attach(cls, where: str) -> "Client":
        with cls._lock:
            client = cls._open[where] = cls._open.get(where) or cls(where)
            client._users += 1
            return client

    def __init__(self, where: str) -> None:
        self._where, url = where, _url(where)
        self._url = url.with_user(None)
        self.name = str(url.origin())
        """The address without credentials."""
        token = url.password or url.user or os.environ.get(TOKEN, "").strip()
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._users = 0
        self._pages: dict[str, Any] = {}
        self._connections: set[Connection] = set()
        self._idle: asyncio.Queue[Connection] = asyncio.Queue()
        self._http: aiohttp.ClientSession | None = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="envrig-openenv", daemon=True)
        self._thread.start()

    def detach(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users:
                return
            del self._open[self._where]
        self._call(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def page(self, path: str) -> Any:
        """The JSON at a path, or None if there is none. It is read once, so a later outage is an episode's error."""
        if path not in self._pages:
            self._pages[path] = self._call(self._get(path))
        return self._pages[path]

    def once(self, kind: str, data: object) -> dict[str, Any]:
        """Send a message that belongs to no episode, and cache the answer."""
        if (key := json.dumps([kind, data])) not in self._pages:
            connection, self._pages[key] = self.begin(kind, data)
            self.release(connection)
        return dict(self._pages[key])

    def begin(self, kind: str, data: object) -> tuple[Connection, dict[str, Any]]:
        """Acquire a session and send its first message, which must be safe to retry."""
        return self._call(self._begin(kind, data))

    def ask(self, connection: Connection, kind: str, data: object) -> dict[str, Any]:
        return self._call(self._ask(connection, kind, data))

    def release(self, connection: Connection) -> None:
        self._loop.call_soon_threadsafe(self._idle.put_nowait, connection)

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _http_client(self) -> aiohttp.ClientSession:
        if self._http is None:
            connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=_HTTP_SECONDS)
            self._http = aiohttp.ClientSession(connector=connector, timeout=timeout, headers=self._headers)
        return self._http

    async def _get(self, path: str) -> Any:
        try:
            async with self._http_client().get(self._url / path, allow_redirects=False) as response:
                if response.status in (401, 403):
                    raise InputError(f"{self.name} refused the request ({response.status}). Put its token in {TOKEN}.")
                return await response.json() if response.status == 200 else None
        except (aiohttp.ContentTypeError, ValueError):
            return None
        except _FAULTS as error:
            raise InputError(f"No OpenEnv server answers at {self.name} ({_cause(error)}).") from None

    async def _begin(self, kind: str, data: object) -> tuple[Connection, dict[str, Any]]:
        started, connection = time.monotonic(), None
        while True:
            used = connection is not None or not self._idle.empty()
            connection = connection or (self._idle.get_nowait() if used else await self._connect())
            try:
                return connection, await self._ask(connection, kind, data)
            except EpisodeError as error:
                await self._drop(connection)
                connection, code = None, error.data.get("code") if isinstance(error, ServerError) else None
                if used and code in (None, "SESSION_ERROR"):
                    continue  # the server closed it while it lay idle
                waited = time.monotonic() - started
                if code != "CAPACITY_REACHED" or waited > (_QUEUE_SECONDS if self._connections else _FULL_SECONDS):
                    raise
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_SECONDS):
                    connection = await self._idle.get()

    async def _connect(self) -> Connection:
        closing = aiohttp.ClientWSTimeout(ws_close=_CLOSE_SECONDS)
        try:
            socket = await self._http_client().ws_connect(self._url / "ws", max_msg_size=_MAX_MESSAGE, timeout=closing)
        except _FAULTS as error:
            raise EpisodeError(f"Could not connect to {self.name} ({_cause(error)}).") from None
        self._connections.add(connection := Connection(socket, Inbox(socket)))
        return connection

    async def _ask(self, connection: Connection, kind: str, data: object) -> dict[str, Any]:
        with suppress(*_FAULTS):  # a server that hangs up may have said why
            await connection.socket.send_json({"type": kind, "data": data})
        if (message := await connection.inbox.get()) is None:
            raise EpisodeError(f"The connection to {self.name} was lost.")
        try:
            answer = json.loads(message)
        except ValueError:
            answer = None
        match answer:
            case {"type": "observation", "data": {"observation": dict()} as found}:
                return dict(found)
            case {"type": "error", "data": dict(found)}:
                raise ServerError(self.name, found)
        raise EpisodeError(f"{self.name} answered {message!r:.200}, which is no observation.")

    async def _drop(self, connection: Connection) -> None:
        self._connections.discard(connection)
        connection.inbox.close()
        with suppress(*_FAULTS):
            await connection.socket.send_json({"type": "close"})
        await connection.socket.close()

    async def _close(self) -> None:
        await asyncio.gather(*map(self._drop, list(self._connections)))
        if self._http:
            await self._http.close()


def _url(where: str) -> URL:
    with suppress(ValueError):
        url = URL(where if "://" in where else f"http://{where}")
        if url.host and url.port and url.scheme in ("http", "https", "ws", "wss"):
            path = url.path.rstrip("/").removesuffix("/ws")
            return url.with_scheme(url.scheme.replace("ws", "http")).with_path(path)
    raise InputError(
        f"{arg('env', 'openenv')} needs a server's address, as in {arg('env', 'openenv:http://127.0.0.1:8000')}."
    )


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientResponseError):
        return f"status {error.status}"
    return getattr(error, "strerror", None) or type(error).__name__
