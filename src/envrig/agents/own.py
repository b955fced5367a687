"""A user's own agent, under a time limit."""

import asyncio
import inspect

from envrig.core.errors import EpisodeError, InputError
from envrig.core.session import Agent, Session


def watched(agent: object, name: str, timeout: float) -> Agent:
    """The agent, cut off when it takes no step for `timeout` seconds."""
    if not callable(agent) or isinstance(agent, type):
        raise InputError(f"--agent {name}: an agent is `async def my_agent(session)`, not {agent!r:.80}.")

    async def play(session: Session) -> None:
        loop = asyncio.get_running_loop()
        acting = agent(session)
        if not inspect.isawaitable(acting):
            raise InputError(f"--agent {name} is a plain function. Write `async def {name}(session)`.")
        try:
            async with asyncio.timeout(timeout) as limit:

                def on_step(environment_busy: bool) -> None:
                    if not limit.expired():
                        limit.reschedule(None if environment_busy else loop.time() + timeout)

                session._on_step = on_step
                await acting
        except TimeoutError:
            if not limit.expired():
                raise
            raise EpisodeError(f"The agent {name} took no step for {timeout:g} s (see --timeout).") from None
        finally:
            session._on_step = None

    return play
