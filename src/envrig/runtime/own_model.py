"""Adapts a user's `Model`, so that it times out and fails as the built-in clients do."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from envrig.core.args import arg
from envrig.core.errors import EnvrigError, EpisodeError, InputError
from envrig.core.playthrough import describe
from envrig.models.chat import Message, Model, Reply
from envrig.runtime.resolve import loaded, resolve


class OwnModel:
    """A model given as an object, a class or `py:FILE:NAME` in the argument `keyword`."""

    def __init__(self, given: object, keyword: str, timeout: float | None = None) -> None:
        self._model = resolve(given, Model, keyword, optional=["close"])
        self._made_here = isinstance(loaded(given), type)
        self._timeout = timeout
        self.name = str(self._model.name)

    async def complete(self, messages: Sequence[Message], **options: Any) -> Reply:
        try:
            async with asyncio.timeout(self._timeout) as limit:
                reply = await self._model.complete(list(messages), **options)
        except EnvrigError:
            raise
        except Exception as error:
            if limit.expired():
                raise EpisodeError(
                    f"{self.name} gave no answer in {self._timeout:g} s (see {arg('timeout')})."
                ) from None
            raise EpisodeError(f"The model {self.name} failed:\n{describe(error)}") from None
        if not isinstance(reply, Reply):
            raise InputError(f"The model {self.name} returned {reply!r:.80}. Return envrig.Reply(text).")
        tokens = replace(reply.tokens, model=reply.tokens.model or self.name)
        return replace(reply, tokens=tokens, message=reply.message or _message(reply))

    async def close(self) -> None:
        """An object that the user made stays open."""
        if self._made_here and hasattr(self._model, "close"):
            await self._model.close()


def _message(reply: Reply) -> Message:
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.args)}}
        for call in reply.calls
    ]
    return {"role": "assistant", "content": reply.text} | ({"tool_calls": calls} if calls else {})
