"""The caller's side of paying for model calls. It runs wherever the episode is played."""

import asyncio
import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, is_dataclass
from typing import Any

from envrig.core.errors import EnvrigError
from envrig.core.session import Agent, Session
from envrig.core.types import Tokens
from envrig.models.chat import Call, ContextFull, Message, Model, Reply, on_failed_try
from envrig.models.lookup import output_cap
from envrig.runtime.account import Payer
from envrig.runtime.reservations import CallSize

_TEMPLATE_TOKENS = 1000
"""Allowed for what a chat template adds to a request, such as its instructions on calling tools."""
_NAMES_CAP = re.compile(r"max_\w*tokens")


class Meter:
    """Makes model calls through an account, one at a time."""

    def __init__(self, payer: Payer) -> None:
        self._payer = payer
        self._session: Session | None = None
        self._calls = 0
        self._calling = asyncio.Lock()
        self._paid: Counter[Tokens] = Counter()
        """The calls in the session's record that the account has counted, in this try or an earlier one."""
        self._unsent: list[Tokens] = []

    def around(self, agent: Agent, by_step: bool) -> Agent:
        """The agent, with its calls metered. `by_step` also holds an agent that makes its own calls to the limits."""

        async def metered(session: Session) -> None:
            if self._session is None:
                self._session = session
                session._complete = self.complete
                if by_step:
                    session._around_step = self._after_step, self._payer.before_step
                    await self._payer.before_step()
            await agent(session)

        return metered

    def unpaid(self) -> list[Tokens]:
        """Take the calls that the account has not been told of."""
        unsent, self._unsent = self._unsent, []
        if not (self._session and self._session.tokens):
            return unsent
        reported = Counter(self._session.tokens) - self._paid
        self._paid += reported
        return [*reported.elements(), *unsent]

    async def complete(self, model: Model, messages: Sequence[Message], **options: Any) -> Reply:
        """As `model.complete`, within the run's limits."""
        request = json.dumps([model.name, messages, options], ensure_ascii=False, default=_plain)
        data = request.encode(errors="surrogatepass")
        digest = hashlib.blake2b(data, digest_size=16).hexdigest()
        most_input = len(data) + _TEMPLATE_TOKENS  # a token holds at least one byte
        adjustable = output_cap(model, 1) == 1  # false where the user's own option sets the cap
        size = CallSize(model.name, most_input, output_cap(model, options.get("max_tokens")), adjustable)
        async with self._calling:
            self._calls += 1
            while (reply := await self._attempt(model, messages, options, size, digest)) is None:
                size = size._replace(adjustable=False)
        self._paid[reply.tokens] += 1
        return reply

    async def _attempt(
        self, model: Model, messages: Sequence[Message], options: Mapping[str, Any], size: CallSize, digest: str
    ) -> Reply | None:
        """None if a lowered cap got in the way, so that the call must be repeated with its own."""
        steps_left = self._session.steps_left if self._session else 0
        cap, saved = await self._payer.before_call(size, digest, self._calls, steps_left)
        if saved is not None:
            return _decode(saved)

        async def pay_and_reserve_again(used: Tokens) -> None:
            await self._pay(used)
            same_cap = size._replace(output=cap or size.output, adjustable=False)
            await self._payer.before_call(same_cap, digest, self._calls)

        outer = on_failed_try.set(pay_and_reserve_again)
        try:
            reply = await model.complete(messages, **{**options, **({"max_tokens": cap} if cap else {})})
        except EnvrigError as error:
            await self._payer.after_call(None)
            if cap and (isinstance(error, ContextFull) or _NAMES_CAP.search(str(error))):
                return None
            raise
        finally:
            on_failed_try.reset(outer)
        too_low = cap and (reply.cut_off or reply.tokens.output == cap)
        await self._pay(reply.tokens, None if too_low or not self._session else _encode(reply))
        return None if too_low else reply

    async def _pay(self, used: Tokens, reply: str | None = None) -> None:
        self._unsent.append(used)  # in case the run is interrupted before it hears of them
        await self._payer.after_call(used, reply)
        self._unsent.pop()

    async def _after_step(self) -> None:
        self._unsent = self.unpaid()
        await self._payer.after_step(self._unsent)
        self._unsent = []


def _plain(value: object) -> object:
    if is_dataclass(value):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    return dict(value) if isinstance(value, Mapping) else repr(value)


def _encode(reply: Reply) -> str | None:
    """None if a user's model has put something in the reply that JSON cannot hold."""
    try:
        return json.dumps(asdict(reply))
    except (TypeError, ValueError):
        return None


def _decode(saved: str) -> Reply:
    data = json.loads(saved)
    return Reply(**data | {"calls": tuple(Call(**call) for call in data["calls"]), "tokens": Tokens(**data["tokens"])})
