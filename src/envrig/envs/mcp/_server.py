"""A blocking connection to an MCP server, through the official client."""

import os
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envrig.core.errors import EpisodeError, InputError
from envrig.envs.mcp._processes import supervised, tail

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult
    from mcp.types import Tool as McpTool

_MAX_PAGES = 100
_BAD_REQUEST = 400
"""The one HTTP status with which a server blames the call. A higher one is an outage or a lack of access."""


@dataclass(frozen=True, slots=True)
class Target:
    """A command to start, or an address to connect to."""

    command: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: Path | None = None
    temporary: Path | None = None
    """A folder to delete if envrig is killed."""
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


class Server:
    """One session, and for a command the server's process. A fault of either raises EpisodeError."""

    def __init__(self, target: Target, timeout: float) -> None:
        if not (find_spec("mcp") and find_spec("mcp_types")):
            raise InputError("This needs version 2 of the package mcp. Run: pip install 'envrig[mcp]'")
        from anyio.from_thread import start_blocking_portal

        self._target, self._timeout = target, timeout
        self._status = 0
        """The HTTP status of the latest request."""
        with ExitStack() as stack:
            self._log = stack.enter_context(tempfile.TemporaryFile("w+"))
            self._portal = stack.enter_context(start_blocking_portal())
            try:
                self._client = self._connect(stack)
            except Exception as error:
                raise self._fault("could not be reached" if target.url else "did not start", error) from None
            self._open = stack.pop_all()

    @property
    def instructions(self) -> str:
        return self._client.instructions or ""

    def list_tools(self) -> "list[McpTool]":
        tools, cursor = [], None
        for _ in range(_MAX_PAGES):
            try:
                page = self._portal.call(partial(self._client.list_tools, cursor=cursor))
            except Exception as error:
                raise self._fault("did not list its tools", error) from None
            tools += page.tools
            if not (cursor := page.next_cursor):
                return tools
        raise EpisodeError(f"The server's list of tools has more than {_MAX_PAGES} pages.")

    def call(self, name: str, args: dict[str, Any]) -> "CallToolResult":
        """Call a tool. Many servers reject a call with a protocol error, so that becomes a failed result too."""
        from mcp.types import CallToolResult, TextContent

        try:
            result: CallToolResult = self._portal.call(self._client.call_tool, name, args)
        except Exception as error:
            if not self._is_rejection(error):
                raise self._fault(f"failed in a call of {name}", error) from None
            return CallToolResult(content=[TextContent(text=str(error))], is_error=True)
        return result

    def close(self) -> None:
        with suppress(Exception):  # the fault of a broken connection has been reported by the call that met it
            self._open.close()

    def _connect(self, stack: ExitStack) -> "Client":
        """The older handshake comes first, since some older servers ignore the newer probe or die of it."""
        try:
            return stack.enter_context(self._portal.wrap_async_context_manager(self._session("legacy")))
        except Exception as error:
            if not self._is_rejection(error):
                raise
        return stack.enter_context(self._portal.wrap_async_context_manager(self._session("auto")))

    @asynccontextmanager
    async def _session(self, mode: str) -> "AsyncIterator[Client]":
        import httpx2
        from mcp import Client, StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        async def note_status(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._status = response.status_code

        target = self._target
        async with AsyncExitStack() as stack:
            if target.url:
                hooks: dict[str, list[Callable[..., Any]]] = {"response": [note_status]}
                http = httpx2.AsyncClient(headers=dict(target.headers), timeout=self._timeout, event_hooks=hooks)
                await stack.enter_async_context(http)
                transport = streamable_http_client(target.url, http_client=http, keep_open_on_network_error=True)
            else:
                program, *args = supervised(target.command, target.temporary)
                start = StdioServerParameters(command=program, args=args, env=dict(target.variables), cwd=target.cwd)
                transport = stdio_client(start, errlog=self._log)
            client = Client(transport, mode=mode, read_timeout_seconds=self._timeout, validate_tool_results=False)
            yield await stack.enter_async_context(client)

    def _is_rejection(self, error: BaseException) -> bool:
        """Whether the server itself answered the request with this error."""
        from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError
        from mcp.types import PARSE_ERROR

        error = _first(error)
        if not isinstance(error, MCPError) or isinstance(error, ConnectionClosedError | RequestTimeoutError):
            return False
        return error.code != PARSE_ERROR and self._status <= _BAD_REQUEST

    def _fault(self, what: str, error: BaseException) -> EpisodeError:
        from mcp.shared.exceptions import RequestTimeoutError

        error = _first(error)
        if isinstance(error, RequestTimeoutError):
            cause = f"no answer within the `timeout` of {self._timeout:g} s"
        elif self._status > _BAD_REQUEST:
            cause = f"HTTP status {self._status}"
        else:
            cause = str(error.__cause__ or "") or str(error) or type(error).__name__
        printed = tail(self._log)
        return EpisodeError(f"The server {what} ({cause:.300})." + f" It printed:\n{printed}" * bool(printed))


def list_tools(command: Sequence[str], url: str | None, timeout: float = 120) -> "list[McpTool]":
    """The tools of a server, which is started as the user's shell would start it. None of them is called."""
    with closing(Server(Target(command, os.environ, url=url), timeout)) as server:
        return server.list_tools()


def _first(error: BaseException) -> BaseException:
    """The client's task groups wrap their errors."""
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
