"""Code shared by envrig's OpenEnv client and server."""

import asyncio
from contextlib import suppress
from typing import Any

from aiohttp import ClientWebSocketResponse, WSMsgType, web

MARK = "x-envrig"
"""Marks envrig's own server. It is in the observation schema, since clients show the action schema to a model."""
_WAITING = 8


class Inbox:
    """Reads a socket continuously, since pings are answered only during a read and an unanswered peer hangs up."""

    def __init__(self, socket: ClientWebSocketResponse | web.WebSocketResponse) -> None:
        self._messages: asyncio.Queue[Any] = asyncio.Queue(_WAITING)
        self._reader = asyncio.create_task(self._read(socket))

    async def get(self) -> str | bytes | None:
        """The next message, or None once the socket has closed."""
        if self._reader.done() and self._messages.empty():
            return None
        message: str | bytes | None = await self._messages.get()
        return message

    def close(self) -> None:
        self._reader.cancel()

    async def _read(self, socket: ClientWebSocketResponse | web.WebSocketResponse) -> None:
        with suppress(ConnectionError):  # from answering a ping
            async for message in socket:
                if message.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                    break
                await self._messages.put(message.data)
        await self._messages.put(None)
