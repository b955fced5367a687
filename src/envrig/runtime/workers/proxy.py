"""Lets an episode in a worker call its `Account`, which is in the run's process.

A worker only answers requests. So it answers `play` with a `Question`, and the run's `answer` request gets the next
question, or at last the report.
"""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from envrig.core.errors import EnvrigError
from envrig.core.types import Tokens
from envrig.runtime.account import Grant
from envrig.runtime.jobs import Report
from envrig.runtime.reservations import CallSize


class Question(NamedTuple):
    """A call of an `Account`'s method. `batch` identifies the jobs within their worker."""

    batch: int
    method: str
    args: tuple[Any, ...]


class AccountProxy:
    """A `Payer` for one batch of jobs."""

    def __init__(self, batch: int) -> None:
        self._batch = batch
        self.outbox: asyncio.Queue[Question | asyncio.Task[Report]] = asyncio.Queue()
        """The questions, and then the finished task that played the jobs."""
        self._answers: list[asyncio.Future[Any]] = []

    async def before_call(self, size: CallSize, request: str = "", number: int = 0, steps_left: int = 0) -> Grant:
        grant: Grant = await self._ask("before_call", size, request, number, steps_left)
        return grant

    async def after_call(self, used: Tokens | None, reply: str | None = None) -> None:
        await self._ask("after_call", used, reply)

    async def after_step(self, used: Sequence[Tokens]) -> None:
        await self._ask("after_step", used)

    async def before_step(self) -> None:
        await self._ask("before_step")

    def answer(self, value: object) -> None:
        """Answer the oldest open question. An error is raised in the episode."""
        if not (future := self._answers.pop(0)).cancelled():
            future.set_result(value)

    async def _ask(self, method: str, *args: object) -> Any:
        self._answers.append(future := asyncio.get_running_loop().create_future())
        self.outbox.put_nowait(Question(self._batch, method, args))
        if isinstance(answer := await future, EnvrigError):
            raise answer
        return answer
