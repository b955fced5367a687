"""The `Model` protocol and its types."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

from envrig.core.errors import EnvrigError
from envrig.core.types import Tokens, Tool

Message: TypeAlias = Mapping[str, Any]
"""A message of OpenAI's Chat Completions, whose content is text."""

on_failed_try: ContextVar[Callable[[Tokens], Awaitable[None]] | None] = ContextVar("on_failed_try", default=None)
"""A built-in client awaits this after a try that gave no reply but may be billed. Raising ends the retries."""


class ContextFull(EnvrigError):
    """The messages do not fit the model's context, so asking again cannot help."""


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call. With a `problem`, its arguments could not be read and it must not be executed."""

    id: str
    name: str
    args: dict[str, Any]
    problem: str | None = None
    cut_off: bool = False


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's answer. `text` holds no reasoning, and `message` is what to append to the history."""

    text: str
    calls: tuple[Call, ...] = ()
    reasoning: str = ""
    cut_off: bool = False
    tokens: Tokens = field(default_factory=lambda: Tokens(""))
    message: Message = field(default_factory=dict)
    """If a user's model leaves it empty, it is made from `text` and `calls`."""
    declined: Literal["refusal", "content_filter"] | None = None
    """Set if the model refused, or the provider's filter blocked the request or the reply. There are then no calls."""
    problem: str | None = None
    """Set if the server could not parse what the model wrote: the server's message."""


class Model(Protocol):
    """A chat model, shared by any number of concurrent calls."""

    @property
    def name(self) -> str:
        """The name that runs store and print. It holds no address or credential."""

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
        """Ask for one reply, whose text fits the JSON Schema `schema` or is one of `choices`.

        Not every server enforces those two, so check the text. Raises `ContextFull`, `EpisodeError` for an outage
        that outlasts the retries, and `RunStopped` for what only the user can fix.
        """

    async def close(self) -> None:
        """Close the connections."""
