"""A worker's side of a run, in a local process or a Ray actor. It plays episodes and stores nothing."""

import asyncio
import itertools
import os
import pickle
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from envrig.agents.llm import LlmAgent
from envrig.core.errors import InputError, RunStopped
from envrig.core.session import Agent
from envrig.core.types import Tokens
from envrig.runtime.jobs import Billing, Job, Played, Report, play_job
from envrig.runtime.pool import EnvPool
from envrig.runtime.workers.pickling import Pickled, loads
from envrig.runtime.workers.proxy import AccountProxy, Question

_AGENTS_KEPT = 64


class WorkerServer:
    """Handles the requests `open`, `play`, `answer` and `close`."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._agents: dict[str, Agent] = {}
        self._made: dict[str, Agent] = {}
        self._spent: list[tuple[str, Sequence[Tokens]]] = []
        self._playing: set[asyncio.Task[Any]] = set()
        self._proxies: dict[int, AccountProxy] = {}
        self._batches = itertools.count()

    async def handle(self, request: bytes) -> bytes:
        """Return the pickled `Report` or `Question` for a pickled `(method, arguments)`."""
        method, args = pickle.loads(request)
        try:
            report = await getattr(self, method)(*args) or Report()
        except (InputError, RunStopped) as error:
            report = Report(stop=error)
        if isinstance(report, Question):
            return pickle.dumps(report)
        spent, self._spent = self._spent, []
        resets = self._envs.take_resets() if hasattr(self, "_envs") else 0  # `open` may have failed
        return pickle.dumps(report._replace(spent=spent, resets=resets))

    async def open(self, folder: str, paths: Sequence[str], setup: bytes) -> None:
        """Make the environments. `setup` holds the pickled `EnvPool` factory and the `WorkerPool`'s `check`."""
        with suppress(OSError):
            os.chdir(folder)
        sys.path += [path for path in paths if path not in sys.path]
        make: Callable[[], EnvPool]
        make, check = self._load(setup, "environment")
        if check:
            check()
        self._envs = self._stack.enter_context(make())
        self._envs.on_tokens = partial(self._spend, "environment")
        with self._envs.lease() as acquire:  # or the first episodes would import and make them on several threads
            for source in self._envs.sources:
                acquire(source.name)

    async def play(self, agent: Pickled, role: str, by_step: bool, jobs: Sequence[Job]) -> Report | Question:
        if (loaded := self._agents.pop(agent.digest, None)) is None:
            if agent.data is None:
                return Report(lacks_agent=True)
            loaded = self._load(agent.data, "agent")
        self._agents[agent.digest] = loaded
        if len(self._agents) > _AGENTS_KEPT:
            del self._agents[next(iter(self._agents))]
        batch = next(self._batches)
        proxy = self._proxies[batch] = AccountProxy(batch)
        task = asyncio.create_task(self._play(loaded, Billing(proxy, by_step, partial(self._spend, role)), jobs))
        self._playing.add(task)
        task.add_done_callback(self._playing.discard)
        task.add_done_callback(proxy.outbox.put_nowait)
        return await self._next_reply(batch)

    async def answer(self, batch: int, value: object) -> Report | Question:
        self._proxies[batch].answer(value)
        return await self._next_reply(batch)

    async def close(self) -> None:
        for task in self._playing:
            task.cancel()
        await asyncio.gather(*self._playing, return_exceptions=True)
        while self._made:
            if isinstance(agent := self._made.popitem()[1], LlmAgent):
                await agent.model.close()
        self._stack.close()

    async def _next_reply(self, batch: int) -> Report | Question:
        if isinstance(reply := await self._proxies[batch].outbox.get(), Question):
            return reply
        del self._proxies[batch]
        return reply.result()

    async def _play(self, agent: Agent, billing: Billing, jobs: Sequence[Job]) -> Report:
        played = []
        try:
            for job in jobs:
                one = Played.of(await play_job(job, self._envs, agent, billing))
                played.append(one._replace(episode=None))
        except (InputError, RunStopped) as error:
            return Report(played, stop=error)
        return Report(played)

    def _spend(self, role: str, tokens: Sequence[Tokens]) -> None:
        self._spent.append((role, tokens))

    def _load(self, data: bytes, what: str) -> Any:
        try:
            return loads(data, self._made)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The {what} could not be loaded ({type(error).__name__}: {error!s:.200}). A worker needs the same "
                "packages as the run, and your files at the same paths."
            ) from None
