"""One episode as the tools of an MCP server on standard input and output."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any, TextIO, cast

import anyio
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import ToolsListChanged

from envrig.core.threads import Worker, call_on
from envrig.core.types import Action, Tool
from envrig.harness.layer import joined
from envrig.interop.serving.live import BROKE, FINISH, LiveEpisode, as_shown

BRIEFING = Tool("envrig_briefing", "Call this first: it gives your goal and what you now see. It costs no step.")
"""Many hosts show a model neither a server's instructions nor its prompts."""
_OVER = "The episode is over. Call no more tools."


class McpEpisode:
    """Presents an episode as MCP tools. It never reveals the verdict."""

    def __init__(self, live: LiveEpisode, on_end: Callable[[], None]) -> None:
        self._live, self._on_end = live, on_end
        self._used = False

    def tools(self) -> list[Tool]:
        return [*self._live.tools, BRIEFING, FINISH]

    def briefing(self) -> str:
        live = self._live
        return joined(live.instructions, as_shown(live.seen, live.goal), f"Steps left: {live.max_steps - live.steps}.")

    def call(self, action: Action) -> tuple[str, bool]:
        """The text of the result, and whether it is an error."""
        live, self._used = self._live, True
        if live.episode:
            return _OVER, True
        if action.tool == BRIEFING.name:
            return self.briefing(), False
        tools = self.tools()
        live.step(action)
        return self._outcome(tools)

    def leave(self) -> None:
        """End the episode. If the host only listed the tools, record nothing: it made no attempt."""
        if self._used and not self._live.episode:
            self._live.finish()
            self._on_end()
        self._live.close()

    def _outcome(self, tools_before: list[Tool]) -> tuple[str, bool]:
        live = self._live
        text = as_shown(live.seen, live.seen.goal)
        if live.episode:
            self._on_end()
            return (BROKE, True) if live.episode.error else (f"{text}\n\n{_OVER}", False)
        if self.tools() != tools_before:
            text += f"\n\nThe tools are now: {', '.join(tool.name for tool in self.tools())}."
        return text, live.invalid_turn


async def serve_stdio(
    mcp_episode: McpEpisode, worker: Worker | None, incoming: TextIO, outgoing: TextIO | None
) -> None:
    """Serve until the client disconnects. With no `outgoing`, the SDK takes standard output for itself."""
    bus = InMemorySubscriptionBus()

    async def list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        # MCP demands the `type`, which a JSON Schema may leave out.
        listed = [
            types.Tool(name=t.name, description=t.description, input_schema={"type": "object", **t.parameters})
            for t in mcp_episode.tools()
        ]
        return types.ListToolsResult(tools=listed)

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        tools = mcp_episode.tools()
        text, failed = await call_on(worker, mcp_episode.call, Action(params.name, dict(params.arguments or {})))
        if mcp_episode.tools() != tools:  # older and newer protocol versions are notified differently
            await bus.publish(ToolsListChanged())
            await context.session.send_tool_list_changed()
        return types.CallToolResult(content=[types.TextContent(type="text", text=_sendable(text))], is_error=failed)

    server = Server(
        "envrig",
        version=version("envrig"),
        instructions=_sendable(f"Reach the goal by calling this server's tools.\n\n{mcp_episode.briefing()}"),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_subscriptions_listen=ListenHandler(bus),
    )
    lines = cast("anyio.AsyncFile[str]", _lines(incoming))
    async with stdio_server(lines, anyio.wrap_file(outgoing) if outgoing else None) as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options(NotificationOptions(tools_changed=True)))


def take_input() -> TextIO:
    """Reserve standard input for the protocol, so that no program which an environment starts can consume it."""
    incoming = os.fdopen(os.dup(0), encoding="utf-8", errors="replace")
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return incoming


async def _lines(incoming: TextIO) -> AsyncIterator[str]:
    """Read lines on a daemon thread. The SDK's own reader would delay a signal until the client's next line."""
    with closing(Worker()) as reader:
        while line := await call_on(reader, incoming.readline):
            yield line


def _sendable(text: str) -> str:
    """Replace lone surrogates, which would crash the SDK's writer."""
    return text.encode(errors="replace").decode()
