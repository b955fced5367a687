"""Names a user's own agent, and runs it under a time limit."""

import asyncio
import ctypes
import inspect
import types
from collections.abc import Awaitable, Generator
from typing import Any

from envrig.agents.watchdog import Timer, running
from envrig.core.args import arg
from envrig.core.errors import EpisodeError, InputError
from envrig.core.playthrough import describe
from envrig.core.rates import seed_of
from envrig.core.session import Agent, Session

_SETTING = str | int | float
_CANCELS = 10  # an agent that ignores this many cancellations is abandoned
_BLOCKS = (
    "The agent blocks the event loop, so episodes wait for each other. Use an async client, or asyncio.to_thread()."
)


def name_of(agent: object) -> str:
    """Name an agent, with a hash of its string and number settings to tell apart two made from one function."""
    maker = getattr(agent, "func", agent)
    name: str = getattr(maker, "__name__", type(maker).__name__)
    cells = [cell.cell_contents for cell in getattr(maker, "__closure__", None) or ()]
    owner = getattr(maker, "__self__", maker)
    parts = [*getattr(agent, "args", ()), *getattr(agent, "keywords", {}).items(), *cells]
    parts += [] if inspect.isroutine(owner) else getattr(owner, "__dict__", {}).items()
    # Only settings count: anything else may hold an address, or change as the agent runs.
    settings = [part for part in parts if isinstance(part[-1] if type(part) is tuple and part else part, _SETTING)]
    return f"{name}[{seed_of(settings):08x}]" if settings else name


def with_timeout(agent: object, name: str, timeout: float) -> Agent:
    """Wrap an agent so that its episode ends in an error when it takes no step for `timeout` seconds."""
    if not callable(agent) or isinstance(agent, type):
        raise InputError(f"{arg('agent', name)}: an agent is `async def my_agent(session)`, not {agent!r:.80}.")
    plain = InputError(f"{arg('agent', name)} is a plain function. Write `async def my_agent(session)`.")
    try:
        inspect.signature(agent).bind(None)
    except TypeError as error:
        raise InputError(f"{arg('agent', name)} must take the session as its one argument: {error}.") from None

    async def act(session: Session, timer: Timer) -> None:
        try:
            if not inspect.isawaitable(acting := agent(session)):
                raise plain
            await _await_or_abandon(acting, timer)
        except SystemExit as error:  # asyncio would end the whole run
            raise EpisodeError(describe(error)) from None

    async def play(session: Session) -> None:
        timer = Timer(timeout, lambda: task.cancel())
        session.on_step = timer.restart
        try:
            with running(timer) as context:
                task: asyncio.Task[None] = asyncio.create_task(act(session, timer), context=context)
                await task
        except BaseException as error:
            if (current := asyncio.current_task()) and current.cancelling():
                raise
            if timer.expired:
                raise _hung(name, timeout, error) from None
            if isinstance(error, asyncio.CancelledError):
                raise EpisodeError(describe(error)) from None
            raise
        finally:
            session.on_step = None
            if timer.blocked_loop:
                session.warn(_BLOCKS)
        if (current := asyncio.current_task()) and current.cancelling():
            raise asyncio.CancelledError
        if timer.expired:
            raise _hung(name, timeout, None)

    return play


def _hung(name: str, timeout: float, error: BaseException | None) -> EpisodeError:
    where = f" It was stopped here:\n{describe(error)}" if error else ""
    return EpisodeError(f"The agent {name} took no step for {timeout:g} s (see {arg('timeout')}).{where}")


@types.coroutine
def _await_or_abandon(acting: Awaitable[object], timer: Timer) -> Generator[Any, Any, None]:
    """Like `await`, but it ends even if the agent swallows every cancellation, which would keep the loop open."""
    steps = acting.__await__()
    resume: Any = steps.send
    value = None
    while not (timer.expired and (task := asyncio.current_task()) and task.cancelling() > _CANCELS):
        try:
            awaited = resume(value)
        except StopIteration:
            return
        try:
            resume, value = steps.send, (yield awaited)
        except BaseException as error:
            resume, value = steps.throw, error
    # Leak the coroutine: garbage collection would resume it with GeneratorExit, outside any loop, and it would spin.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(steps))
    raise asyncio.CancelledError
