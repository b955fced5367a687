"""`envrig serve` on a free loopback port, and a client that speaks OpenEnv's messages as they are on the wire."""

import asyncio
import json
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress

import aiohttp
import corridor

from envrig.api.serve import serve_async

PATIENCE = 120
CORRIDOR = f"py:{corridor.__file__}:Corridor"
WAY = ["open blue 0", "open green 1", "open red 2"]
"""Wins the corridor's tasks of three rooms."""
STICKY = """format: 1
env: Corridor
task: 3-a
components:
  - stage: {actions: [open blue 0]}
  - contract: {kit: fail_first_try, params: {pattern: green, message: It sticks.}}
"""
STICKY_WAY = ["open green 1", "open green 1", "open red 2"]


@contextmanager
def serving(**options):
    """Gives the URL of a server on a thread of this process."""
    ready, running = Future(), []

    async def serve():
        running.extend([asyncio.get_running_loop(), asyncio.current_task()])
        try:
            with suppress(asyncio.CancelledError):
                await serve_async(port=0, on_ready=ready.set_result, **options)
        except Exception as error:
            ready.set_exception(error)

    thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
    thread.start()
    url = ready.result(PATIENCE)
    try:
        yield url
    finally:
        running[0].call_soon_threadsafe(running[1].cancel)
        thread.join(PATIENCE)


@contextmanager
def command(*args, **popen):
    """Gives the URL of `envrig ARGS` as a process, which must end cleanly at SIGTERM."""
    argv = [sys.executable, "-m", "envrig", *map(str, args), "--port", "0", "--json"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, **popen) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()
        assert process.wait(PATIENCE) == 0


class Client:
    def __init__(self, socket):
        self.socket = socket

    async def ask(self, kind, data=None):
        with suppress(ConnectionError):  # a server that hangs up says why
            await self.socket.send_json({"type": kind, "data": data})
        return await self.hear()

    async def hear(self):
        return (await self.socket.receive_json(timeout=PATIENCE))["data"]

    async def play(self, actions, **reset):
        """The answers to the reset and to each action."""
        answers = [await self.ask("reset", reset)]
        for action in actions:
            answers.append(await self.ask("step", {"text": action} if isinstance(action, str) else action))
        return answers


@asynccontextmanager
async def connect(url, headers=None):
    async with aiohttp.ClientSession() as http, http.ws_connect(f"{url}/ws", headers=headers) as socket:
        yield Client(socket)


def play(url, actions, **reset):
    async def episode():
        async with connect(url) as client:
            return await client.play(actions, **reset)

    return asyncio.run(episode())


def get(url, headers=None):
    """The status and the text of a page."""

    async def read():
        async with aiohttp.ClientSession() as http, http.get(url, headers=headers) as response:
            return response.status, await response.text()

    return asyncio.run(read())


def curriculum_counts(url):
    """What a curriculum's server says of itself."""
    return json.loads(get(f"{url}/curriculum")[1])
