"""What both SDKs' clients share: retries, plainer requests for servers that need them, and the connection."""

import asyncio
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import ValidationError

from envrig.core.args import arg
from envrig.core.rates import seed_of
from envrig.core.types import Tool
from envrig.models.chat import Message, Reply
from envrig.models.endpoints import Endpoint, Spec
from envrig.models.faults import Fault, explain
from envrig.models.reading import read_choice, unfenced
from envrig.models.traffic import Lane, Lanes
from envrig.models.tries import Tries

NO_REPLY = "(no reply)"
"""Stands in the history for an empty message, which several servers refuse."""
_CONSTRAINT = r"schema|response_format|output_config|grammar|structured.output|guided"
_PLAIN_HEADERS = ("host", "accept", "accept-encoding", "content-type", "content-length", "anthropic-version")
_BARE_CHOICES = "bare choices"


@dataclass(frozen=True, slots=True)
class Request:
    """One call, as it will be sent. `strict` says that the schema meets the rules of OpenAI's strict mode."""

    messages: Sequence[Message]
    tools: Sequence[Tool]
    schema: Mapping[str, Any] | None
    strict: bool
    seed: int | None
    max_tokens: int | None
    temperature: float | None
    rejected: frozenset[str]
    """The fields, and `_BARE_CHOICES`, that this server does not take."""

    def without(self, rejected: str) -> "Request":
        return replace(self, rejected=self.rejected | {rejected})

    def sampling(self, *fields: str) -> dict[str, object]:
        return {field: getattr(self, field) for field in fields if field not in self.rejected}

    def choosing(self, choices: Sequence[str]) -> "Request":
        schema: dict[str, Any] = {"type": "string", "enum": list(dict.fromkeys(choices))}
        if _BARE_CHOICES in self.rejected:
            properties = {"choice": schema}
            schema = {"type": "object", "properties": properties, "required": ["choice"], "additionalProperties": False}
        return replace(self, schema=schema, strict=True)

    def unconstrained(self) -> "Request":
        """The same request, asking in words for what the server will not enforce."""
        words = f"Reply with only JSON that fits this schema: {json.dumps(self.schema, ensure_ascii=False)}"
        *earlier, last = self.messages
        if last["role"] == "user" and isinstance(last["content"], str):
            return replace(self, schema=None, messages=[*earlier, {**last, "content": f"{last['content']}\n\n{words}"}])
        return replace(self, schema=None, messages=[*self.messages, {"role": "user", "content": words}])


class Client(ABC):
    """A `Model` over an SDK. The SDK's own retries are off: they repeat a spent quota, and miss a broken HTTP 200."""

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
        self._rejected = frozenset([_BARE_CHOICES] if spec.provider in ("openai", "anthropic", "gemini") else [])
        self._lanes: dict[asyncio.AbstractEventLoop, Lanes] = {}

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
            request = request.choosing(choices)
        request, reply = await self._persist(request, choices)
        # Some errors quote the whole request, so only success shows that a field was the cause.
        self._rejected |= request.rejected
        if choices:
            return replace(reply, text=read_choice(reply.text, choices))
        if schema is not None:
            return replace(reply, text=unfenced(reply.text))
        names = {wire_name(tool.name): tool.name for tool in tools}
        return replace(reply, calls=tuple(replace(call, name=names.get(call.name, call.name)) for call in reply.calls))

    async def close(self) -> None:
        if lanes := self._lanes.pop(asyncio.get_running_loop(), None):
            for lane in lanes.all:
                await lane.sdk.close()

    @abstractmethod
    def _connect(self, endpoint: Endpoint) -> Any:
        """The SDK's client."""

    @abstractmethod
    def _body(self, request: Request) -> dict[str, Any]:
        """The request's fields, with the user's options. Those that are None are not sent."""

    @abstractmethod
    async def _post(self, sdk: Any, content: bytes) -> bytes:
        """The body of a successful response; raises `Fault` for any other outcome."""

    @abstractmethod
    def _read(self, answer: bytes, body: Mapping[str, Any]) -> Reply:
        """Raises pydantic's `ValidationError` for what is no reply."""

    def _key_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def _http_settings(self, endpoint: Endpoint) -> dict[str, Any]:
        # A redirect would carry a key in any header but Authorization to another host.
        hooks = [] if endpoint.sdk_headers else [partial(self._strip_headers, endpoint)]
        return {"follow_redirects": False, "event_hooks": {"request": hooks}}

    async def _strip_headers(self, endpoint: Endpoint, request: Any) -> None:
        """SDKs fill headers from their provider's variables, and add new ones, so only known headers pass."""
        for name in [name for name in request.headers if name.lower() not in _PLAIN_HEADERS]:
            del request.headers[name]
        request.headers["user-agent"] = "envrig"
        if endpoint.key:
            request.headers.update(self._key_headers(endpoint.key))
        if endpoint.login:
            request.headers["authorization"] = f"Basic {endpoint.basic}"

    async def _persist(self, request: Request, choices: Sequence[str] | None) -> tuple[Request, Reply]:
        """The reply, and the form of the request that got it."""
        if (loop := asyncio.get_running_loop()) not in self._lanes:
            self._lanes[loop] = Lanes([Lane(endpoint, self._connect(endpoint)) for endpoint in self._endpoints])
        tries = Tries(self._lanes[loop], self._retries)
        while True:
            body = {key: value for key, value in self._body(request).items() if value is not None}
            try:
                async with tries.next() as lane:
                    return request, await self._ask(lane.sdk, body)
            except Fault as fault:
                if plainer := self._plainer(request, body, choices, fault):
                    request = plainer
                elif not await tries.wait_after(fault):
                    raise explain(fault, self.name, lane.endpoint, self._options, tries.made) from None

    async def _ask(self, sdk: Any, body: Mapping[str, Any]) -> Reply:
        # Output that was not UTF-8 can leave lone surrogates in an observation.
        content = json.dumps(body, ensure_ascii=False, default=dict).encode(errors="replace")
        try:
            async with asyncio.timeout(self._timeout):
                answer = await self._post(sdk, content)
        except TimeoutError:
            raise Fault(
                None, f"no answer in {self._timeout:g} s ({arg('model_options', 'SECONDS', key='timeout')} sets that)"
            ) from None
        try:
            return self._read(answer, body)
        except ValidationError:
            raise Fault(None, f"the answer holds no reply: {answer.decode(errors='replace')}") from None

    def _plainer(
        self, request: Request, body: Mapping[str, Any], choices: Sequence[str] | None, fault: Fault
    ) -> Request | None:
        """A request without what the server objects to. What the user asked for is never dropped."""
        if fault.context_full:
            return None
        for field in ("seed", "temperature"):
            if field in body and field not in self._options and fault.rejects(field):
                return request.without(field)
        if "max_tokens" in body and fault.rejects("max_tokens") and fault.says("use.{0,3}max_completion_tokens"):
            return None if "max_tokens" in request.rejected else request.without("max_tokens")
        if request.schema is not None and fault.status in (400, 422, 500) and fault.says(_CONSTRAINT):
            if choices and request.schema["type"] == "string":
                return request.without(_BARE_CHOICES).choosing(choices)
            return request.unconstrained()
        return None


def wire_name(name: str) -> str:
    """A tool's name within the letters and length that hosted APIs allow."""
    plain = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    return name if plain == name and 0 < len(name) <= 64 else f"{plain[:56]}_{seed_of(name) % 0x10000:04x}"


def parameters_of(tool: Tool) -> dict[str, Any]:
    """The tool's schema, with the two keys that hosted APIs insist on."""
    return {"type": "object", "properties": {}, **tool.parameters}


def no_connection(error: BaseException) -> Fault:
    cause = error.__cause__ or error
    return Fault(None, f"the connection failed ({str(cause) or type(cause).__name__})")
