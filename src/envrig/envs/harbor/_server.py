"""The process that owns the containers. It stops them when envrig ends, even if envrig is killed."""

import asyncio
import os
import pickle
import signal
import sys
from collections.abc import Iterator

from envrig.core.errors import EnvrigError, EpisodeError
from envrig.envs.harbor._messages import CLEANUP_SECONDS
from envrig.envs.harbor._trial import Trial
from envrig.system.child_process import Request

_ERROR_CHARACTERS = 1500


def serve(requests: Iterator[Request]) -> None:
    # A handler, and not SIG_IGN, which the engine's commands would inherit.
    signal.signal(signal.SIGTERM, lambda *_: None)
    asyncio.run(_Server().run(requests))


class _Server:
    def __init__(self) -> None:
        self._trials: dict[str, Trial] = {}
        self._calls: dict[asyncio.Task[None], str] = {}
        """The calls under way, with the names of their methods."""

    async def run(self, requests: Iterator[Request]) -> None:
        while request := await asyncio.to_thread(next, requests, None):
            name, method, args = pickle.loads(request.data)
            call = asyncio.create_task(self._answer(request, name, method, args))
            self._calls[call] = method
            call.add_done_callback(self._calls.pop)
        await self._clean_up()

    async def _answer(self, request: Request, name: str, method: str, args: tuple[object, ...]) -> None:
        try:
            answer = await getattr(self._trials.setdefault(name, Trial(name)), method)(*args)
        except EnvrigError as error:
            answer = error
        except (Exception, SystemExit) as error:
            said = str(error).strip()[-_ERROR_CHARACTERS:]
            answer = EpisodeError(f"Harbor could not {method} in its container: {type(error).__name__}: {said}")
        if method == "stop":
            del self._trials[name]
        request.reply(pickle.dumps(answer))

    async def _clean_up(self) -> None:
        # An interrupted start could leave a container that Harbor does not know of. A long one is still building.
        if changing := [call for call, method in self._calls.items() if method in ("start", "stop")]:
            await asyncio.wait(changing, timeout=CLEANUP_SECONDS / 4)
        for call in self._calls:
            call.cancel()
        if sys.platform != "win32":
            os.killpg(os.getpid(), signal.SIGTERM)  # the engine's commands, which outlive a cancelled call
        await asyncio.gather(*(trial.stop() for trial in self._trials.values()), return_exceptions=True)
