"""Access control for the server: its token, and the Host and Origin headers."""

import base64
import hmac
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware


def is_loopback(host: str | None) -> bool:
    """Whether a host is loopback by its spelling. Names are not resolved, since their owners can change the answer."""
    try:
        return ip_address(host or "").is_loopback
    except ValueError:
        return (host or "").lower() == "localhost"


def guard(token: str | None) -> Middleware:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = _place(f"//{request.headers.get('Host', '')}")
        # DNS rebinding makes a web page same-origin with this server, but does not give it the token.
        if token is None and not is_loopback(host[0]):
            raise web.HTTPForbidden(
                text="Without a token, this server answers only to localhost and loopback addresses."
            )
        for origin in map(_place, request.headers.getall("Origin", ())):
            same_host = origin[0] == host[0] or (is_loopback(origin[0]) and is_loopback(host[0]))
            if not origin[0] or not same_host or origin[1] != host[1]:
                raise web.HTTPForbidden(text="Pages of other origins may not use this server.")
        if token and request.path != "/health" and not hmac.compare_digest(_sent(request), token.encode()):
            raise web.HTTPUnauthorized(text="This server needs its token.", headers={"WWW-Authenticate": "Bearer"})
        return await handler(request)

    return guarded


def _place(url: str) -> tuple[str | None, int | None]:
    try:
        parts = urlsplit(url)
        return parts.hostname, parts.port
    except ValueError:
        return None, None


def _sent(request: web.Request) -> bytes:
    """A bearer token, or the password of `http://ANY:TOKEN@host`, for clients that can be given nothing but a URL."""
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""
