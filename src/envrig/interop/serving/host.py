"""Runs an aiohttp application on a socket, behind the access control that all of envrig's servers share."""

import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.interop.serving.guard import guard

CLOSE_SECONDS = 2.0
_LOG = logging.getLogger(__name__)
# aiohttp quotes a request that it cannot parse, and with it the token.
_LOG.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


@asynccontextmanager
async def hosting(app: web.Application, host: str, port: int, token: str | None, backlog: int) -> AsyncIterator[str]:
    """Serve the application and `/health` until the block is left. Gives the server's URL."""
    app.middlewares.insert(0, guard(token))
    app.router.add_get("/health", _health)
    runner = web.AppRunner(app, access_log=None, logger=_LOG, shutdown_timeout=CLOSE_SECONDS)
    with _bound(host, port) as listener:
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=backlog).start()
            address, port = listener.getsockname()[:2]
            yield f"http://{f'[{address}]' if ':' in address else address}:{port}"
        finally:
            await runner.cleanup()


def _bound(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as problem:
        raise InputError(
            f"Cannot listen on {host} port {port} ({problem}). {arg('port', 0)} takes any free port."
        ) from None


async def _health(request: web.Request) -> web.Response:
    return web.json_response({"status": "healthy"})
