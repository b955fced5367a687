"""Model calls that a run counts, limits and remembers."""

import asyncio
import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, Literal, NamedTuple

from envrig.models.chat import Model
from envrig.runtime.account import Account
from envrig.runtime.meter import Meter
from envrig.runtime.runner import Runner


class Answer(NamedTuple):
    text: str
    incomplete: Literal["cut_off", "refusal", "content_filter"] | None


class RecordedModel:
    """Asks a model for text. A resumed run gets the earlier answer to the same question for nothing."""

    def __init__(self, model: Model, runner: Runner, role: str, variant: str = "") -> None:
        """Two models with different variants share no answer, though they are asked the same."""
        self.name = model.name
        self._model = model
        self._runner = runner
        self._role = role
        self._variant = {"variant": variant} if variant else {}
        self._asking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def ask(
        self, messages: Sequence[dict[str, Any]], schema: Mapping[str, Any] | None = None, max_tokens: int | None = None
    ) -> str:
        return (await self.answer(messages, schema, max_tokens)).text

    async def answer(
        self, messages: Sequence[dict[str, Any]], schema: Mapping[str, Any] | None = None, max_tokens: int | None = None
    ) -> Answer:
        """As `ask`, with the reason why a reply is incomplete."""
        store = self._runner.store
        question = {"role": self._role, "messages": list(messages), **self._variant}
        key = hashlib.blake2b(json.dumps([question, schema]).encode(), digest_size=12).hexdigest()
        # The run keeps one answer to a question, so two askers must share it, or a resumed run would go otherwise.
        async with self._asking[key]:
            if known := store.note("reply", key):
                return Answer(str(known["text"]), known.get("incomplete"))
            async with self._runner.turn():
                seed = (int(key, 16) + self._runner.seed) % 2**31
                with closing(Account(self._runner.ledger, self._role)) as account:
                    meter = Meter(account)
                    reply = await meter.complete(self._model, messages, schema=schema, seed=seed, max_tokens=max_tokens)
                answer = Answer(reply.text, reply.declined or ("cut_off" if reply.cut_off else None))
                store.put_note("reply", key, {**question, **answer._asdict()})
        return answer
