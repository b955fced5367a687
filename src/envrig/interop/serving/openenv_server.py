"""The OpenEnv server: pages, sessions and their limits."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from aiohttp import WSCloseCode, web

from envrig.core.args import arg
from envrig.core.threads import Worker, call_on
from envrig.envs.openenv.wire import Inbox
from envrig.interop.serving.host import CLOSE_SECONDS, hosting
from envrig.interop.serving.openenv_protocol import ClientSession, Service, error


@dataclass(frozen=True, slots=True)
class Limits:
    max_sessions: int
    max_message: int
    idle_timeout: float


@asynccontextmanager
async def listening(
    service: Service, pages: Mapping[str, Any], host: str, port: int, token: str | None, limits: Limits
) -> AsyncIterator[str]:
    """Serve until the block is left. Gives the server's URL."""
    sessions = _Sessions(service, limits)
    app = web.Application()
    app.router.add_get("/ws", sessions.handle)
    for path, page in pages.items():
        app.router.add_get(f"/{path}", partial(_page, json.dumps(page, default=str)))
    app.on_shutdown.append(sessions.close)
    async with hosting(app, host, port, token, backlog=max(128, limits.max_sessions)) as url:
        yield url


async def _page(text: str, request: web.Request) -> web.Response:
    return web.json_response(text=text)


class _Sessions:
    def __init__(self, service: Service, limits: Limits) -> None:
        self._service, self._limits = service, limits
        self._open: set[web.WebSocketResponse] = set()
        self._taken = 0

    async def handle(self, request: web.Request) -> web.WebSocketResponse:
        websocket = web.WebSocketResponse(max_msg_size=self._limits.max_message, compress=False, timeout=CLOSE_SECONDS)
        await websocket.prepare(request)
        inbox = Inbox(websocket)
        self._open.add(websocket)
        try:
            with suppress(ConnectionError, TimeoutError):
                if final_error := await self._serve_session(websocket, inbox):
                    await asyncio.wait_for(websocket.send_json(final_error), CLOSE_SECONDS)
        finally:
            self._open.discard(websocket)
            inbox.close()
        await _hang_up(websocket, WSCloseCode.OK)
        return websocket

    async def close(self, app: web.Application) -> None:
        await asyncio.gather(*(_hang_up(websocket, WSCloseCode.GOING_AWAY) for websocket in self._open))

    async def _serve_session(self, websocket: web.WebSocketResponse, inbox: Inbox) -> dict[str, Any] | None:
        """Answer messages until the session ends. Return a final error message, if there is one."""
        limits = self._limits
        if self._taken >= limits.max_sessions:
            return error(
                "CAPACITY_REACHED", f"All {limits.max_sessions} sessions are in use (see {arg('max_sessions')})."
            )
        session = ClientSession(self._service)
        worker = None if self._service.catalog.envs.inline else Worker()
        self._taken += 1
        try:
            while True:
                try:
                    async with asyncio.timeout(limits.idle_timeout):
                        message = await inbox.get()
                except TimeoutError:
                    return error("SESSION_ERROR", f"Closed after {limits.idle_timeout:g} s without a message.")
                if message is None or (answer := await call_on(worker, session.answer, message)) is None:
                    return None
                async with asyncio.timeout(limits.idle_timeout):  # a client may also stop reading
                    await websocket.send_str(json.dumps(answer, default=str))
        finally:
            try:
                await call_on(worker, session.close)
            finally:
                self._taken -= 1
                if worker:
                    worker.close()


async def _hang_up(websocket: web.WebSocketResponse, code: WSCloseCode) -> None:
    with suppress(ConnectionError, TimeoutError):
        await asyncio.wait_for(websocket.close(code=code), CLOSE_SECONDS)
