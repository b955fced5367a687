"""What every API's client shares: retries, fallback requests for servers that need them, and the connection."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from envrig.core.args import arg
from envrig.core.types import Tokens, Tool
from envrig.models.aimd import LoadBalancer, Server
from envrig.models.chat import Message, Reply, on_failed_try
from envrig.models.endpoints import SERVER, Endpoint, Spec
from envrig.models.faults import Fault, explain
from envrig.models.reading import read_choice, unfenced
from envrig.models.request import Feature, Request, assistant_message, wire_name
from envrig.models.retries import RetryState

_SCHEMA_ERROR = r"schema|response_format|output_config|grammar|structured.output|guided"
_PLAIN_HEADERS = ("host", "accept", "accept-encoding", "content-type", "content-length", "anthropic-version")
_OPTIONAL_FIELDS = ("seed", "temperature", "stream_options", "stream", "include", "store")
CAP_FIELDS = ("max_output_tokens", "max_completion_tokens", "max_tokens")
"""The names that the APIs have for the cap on a reply's tokens."""


class Client(ABC):
    """A `Model` over a provider's SDK.

    The SDK's own retries are off. They would hide each 429 from the congestion control, repeat a spent quota and a
    malformed tool call, and miss an error that comes under HTTP 200.
    """

    def __init__(
        self, spec: Spec, endpoints: Sequence[Endpoint], timeout: float, retries: int, options: Mapping[str, Any]
    ) -> None:
        self.name = spec.name
        self._spec = spec
        self._endpoints = endpoints
        self._timeout = timeout
        self._retries = retries
        self._options = options
        # Hosted APIs want an object at a schema's root; local servers take a bare string, which is fewer tokens.
        self._rejected = frozenset[str]([] if spec.provider in (SERVER, "ollama") else [Feature.BARE_CHOICES])
        self._counts_tokens = False
        self._keeps_alive = True
        self._balancers: dict[asyncio.AbstractEventLoop, LoadBalancer] = {}

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Tool] = (),
        schema: Mapping[str, Any] | None = None,
        choices: Sequence[str] | None = None,
        seed: int | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
    ) -> Reply:
        request = Request(messages, tools, schema, False, seed, max_tokens, temperature, self._rejected)
        if choices:
            request = request.with_choices(choices)
        reply = await self._send_with_retries(request, choices)
        if reply.declined or reply.problem:
            return replace(reply, calls=(), message=assistant_message(reply.text))
        if choices:
            return replace(reply, text=read_choice(reply.text, choices))
        if schema is not None:
            return replace(reply, text=unfenced(reply.text))
        names = {wire_name(tool.name): tool.name for tool in tools}
        return replace(reply, calls=tuple(replace(call, name=names.get(call.name, call.name)) for call in reply.calls))

    def output_cap(self, max_tokens: int | None = None) -> int | None:
        """The cap on output tokens that `complete(max_tokens=max_tokens)` would send, or None if it sends none."""
        return cap_in(self._fields(Request([], max_tokens=max_tokens, rejected=self._rejected)))

    async def close(self) -> None:
        if balancer := self._balancers.pop(asyncio.get_running_loop(), None):
            for server in balancer.servers:
                await server.sdk.close()

    @abstractmethod
    def _connect(self, endpoint: Endpoint) -> Any:
        """The SDK's client."""

    @abstractmethod
    def _body(self, request: Request) -> dict[str, Any]:
        """The request's fields, with the user's options. Those that are None are not sent."""

    @abstractmethod
    async def _send(self, sdk: Any, request: Request, body: Mapping[str, Any]) -> Reply:
        """Make one attempt. Raises `Fault` for any other outcome than a reply."""

    def _option_fields(self) -> dict[str, str]:
        """The user's options, by each name that the server's errors may have for them."""
        caps = {field: option for option in self._options if option in CAP_FIELDS for field in CAP_FIELDS}
        return {option: option for option in self._options} | caps

    def _key_headers(self, endpoint: Endpoint) -> dict[str, str]:
        return {"authorization": f"Bearer {endpoint.key}"}

    def _http_settings(self, endpoint: Endpoint) -> dict[str, Any]:
        # A redirect would carry a key in any header but Authorization to another host.
        hooks = [] if endpoint.sdk_headers else [partial(self._strip_headers, endpoint)]
        return {"follow_redirects": False, "event_hooks": {"request": hooks, "response": [self._note_server]}}

    async def _note_server(self, response: Any) -> None:
        """llama.cpp offers to keep a connection and closes it after every stream, so the next call on it would fail."""
        self._keeps_alive &= "llama.cpp" not in response.headers.get("server", "")

    async def _strip_headers(self, endpoint: Endpoint, request: Any) -> None:
        """Keep only known headers, since the SDKs fill others from their provider's environment variables."""
        for name in [name for name in request.headers if name.lower() not in _PLAIN_HEADERS]:
            del request.headers[name]
        request.headers["user-agent"] = "envrig"
        if not self._keeps_alive:
            request.headers["connection"] = "close"
        if endpoint.key:
            request.headers.update(self._key_headers(endpoint))
        if endpoint.login:
            request.headers["authorization"] = f"Basic {endpoint.basic}"

    def _fields(self, request: Request) -> dict[str, Any]:
        """The body as it is sent."""
        dropped = request.rejected.intersection(_OPTIONAL_FIELDS)
        body = {key: value for key, value in self._body(request).items() if value is not None and key not in dropped}
        if not body.get("stream"):
            body.pop("stream_options", None)
        return body

    async def _send_with_retries(self, request: Request, choices: Sequence[str] | None) -> Reply:
        if (loop := asyncio.get_running_loop()) not in self._balancers:
            self._balancers[loop] = LoadBalancer([Server(at, self._connect(at)) for at in self._endpoints])
        retries = RetryState(self._balancers[loop], self._retries)
        last_dropped = frozenset[str]()
        while True:
            body = self._fields(request)
            try:
                async with retries.attempt() as server:
                    reply = await self._attempt(server, request, body)
            except Fault as fault:
                await self._count_failed_try(fault)
                if not fault.context_full and (fallback := self._fallback(request, body, choices, fault)):
                    request, last_dropped = fallback, fallback.rejected - request.rejected
                elif not await retries.wait_after(fault):
                    later = any(message["role"] == "assistant" for message in request.messages)
                    options = self._option_fields()
                    raise explain(fault, self.name, server.endpoint, options, retries.attempts, later) from None
            else:
                # Some errors quote the whole request, so only the change that led to success is known to be needed.
                self._rejected |= last_dropped - {Feature.REASONING}  # which is a fault of one history only
                self._counts_tokens |= bool(reply.tokens.input)
                return reply

    async def _count_failed_try(self, fault: Fault) -> None:
        # Uncounted calls before the first counted one would be taken for a server that never counts.
        unknown = fault.reached_model and fault.retryable and self._counts_tokens
        if (count := on_failed_try.get()) and (fault.used or unknown):
            await count(fault.used or Tokens(self.name))

    async def _attempt(self, server: Server, request: Request, body: Mapping[str, Any]) -> Reply:
        try:
            async with asyncio.timeout(self._timeout):
                reply = await self._send(server.sdk, request, body)
        except TimeoutError:
            setting = arg("model_options", "SECONDS", key="timeout")
            raise Fault(None, f"no answer in {self._timeout:g} s ({setting} sets that)") from None
        except Fault as fault:
            # These two are answers, and asking again would bring the same.
            nothing = Reply("", (), "", False, Tokens(self.name), assistant_message(""))
            if fault.bad_tool_call:
                return replace(nothing, problem=server.endpoint.redact(fault.message)[:300])
            if fault.declined:
                return replace(nothing, tokens=Tokens(self.name, 0, 0), declined=fault.declined)
            raise
        said = reply.text or reply.calls or reply.reasoning
        if not (said or reply.tokens.output or reply.cut_off or reply.declined or reply.problem):
            empty = Fault(None, "the reply is empty, and the server counted no output tokens")
            empty.used = replace(reply.tokens, output=0) if reply.tokens.input else None
            raise empty
        return reply

    def _fallback(
        self, request: Request, body: Mapping[str, Any], choices: Sequence[str] | None, fault: Fault
    ) -> Request | None:
        """The request without what the server rejected, or None. The user's options are never dropped."""
        for field in _OPTIONAL_FIELDS:
            if field in body and field not in self._options and fault.rejects(field):
                return request.without(field)
        if request.schema is not None and fault.status in (400, 422, 500) and fault.matches(_SCHEMA_ERROR):
            if choices and request.schema["type"] == "string":
                return request.without(Feature.BARE_CHOICES).with_choices(choices)
            return request.with_schema_in_prompt()
        return None


def cap_in(body: Mapping[str, Any]) -> int | None:
    """The cap on output tokens in a request's body."""
    return next((body[field] for field in CAP_FIELDS if body.get(field) is not None), None)


def encoded(body: Mapping[str, Any]) -> bytes:
    """The body as JSON. Lone surrogates, which output that was not UTF-8 leaves in an observation, become `?`."""
    return json.dumps(body, ensure_ascii=False, default=dict).encode(errors="replace")


def no_connection(error: BaseException, unsent: tuple[type[Exception], ...] = ()) -> Fault:
    """`unsent` are the HTTP library's errors for a request that never left, which the SDK wraps in its own."""
    cause = error.__cause__ or error
    fault = Fault(None, f"the connection failed ({str(cause) or type(cause).__name__})")
    fault.reached_model = not _caused_by(error, unsent)
    return fault


def _caused_by(error: BaseException | None, kinds: tuple[type[Exception], ...]) -> bool:
    return error is not None and (isinstance(error, kinds) or _caused_by(error.__cause__, kinds))


def broken_off(reason: str = "the stream ended early") -> Fault:
    return Fault(None, f"the server broke off its reply ({reason})")
