"""What the scale_*.py benchmarks share: one episode, a model server on loopback, and meters for a process tree.

The episode is a `house` task. A Stage plays the first two steps of its solution and the model the other three, under
a code contract with two hooks, which runs seven times.
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
TASK = "move-bowl-desk-small"
STAGED = ["go to drawer", "open drawer"]
PLAYED = ["take bowl from drawer", "go to desk", "put bowl on desk"]
AT_ONCE = 16
CONTRACT = """
def filter_action(action, ctx):
    text = action.args["text"]
    if text == ctx.memory.get("last"):
        return Block("You just did that.")
    ctx.memory["last"] = text
    return action

def filter_observation(obs, ctx):
    obs.text = obs.text.replace("bowl", "dish")
    return obs
"""
HARNESS = {
    "env": "house",
    "task": TASK,
    "components": [{"stage": {"actions": STAGED}}, {"contract": {"code": CONTRACT}}],
}


def arguments(doc, **sizes):
    parser = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in sizes.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    return parser


@contextmanager
def model_server(latency=0.0):
    """The URL of a server that plays `PLAYED`. It has a process of its own, which no meter counts."""
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as listening:
        command = [sys.executable, __file__, str(listening.fileno()), str(latency)]
        with subprocess.Popen(command, pass_fds=[listening.fileno()], stdout=subprocess.PIPE) as server:
            try:
                server.stdout.readline()
                yield f"http://127.0.0.1:{listening.getsockname()[1]}/v1"
            finally:
                server.kill()


def _serve(descriptor, latency):
    from aiohttp import web

    first_bodies, arrivals = {}, []

    async def complete(request):
        arrivals.append(time.monotonic())
        body = await request.json()
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        first_bodies.setdefault(turn, body)
        message = {"role": "assistant", "content": PLAYED[turn]}
        if body.get("tools"):
            function = {"name": "do", "arguments": json.dumps({"text": PLAYED[turn]})}
            message |= {"content": None, "tool_calls": [{"id": f"c{turn}", "type": "function", "function": function}]}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if body.get("tools") else "stop"}
        usage = {"prompt_tokens": 300 + 100 * turn, "completion_tokens": 20, "total_tokens": 320 + 100 * turn}
        await asyncio.sleep(latency)
        head = {"id": "c", "object": "chat.completion", "created": 0, "model": "m"}
        return web.json_response({**head, "choices": [choice], "usage": usage})

    async def seen(_):
        return web.json_response({"bodies": list(first_bodies.values()), "arrivals": arrivals})

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/seen", seen)])
    print(flush=True)
    web.run_app(app, sock=socket.socket(fileno=descriptor), print=None, access_log=None, backlog=2048)


def seen_by(url):
    """The first request of each turn (`bodies`), and the time of every request (`arrivals`)."""
    from urllib.request import ProxyHandler, build_opener

    with build_opener(ProxyHandler({})).open(f"{url}/seen") as answer:
        return json.load(answer)


def _over_tree(pid, read):
    import psutil  # the other frameworks' environments import this module too, and need none

    total = 0
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += read(process)
    return total


def cpu_seconds(pid):
    """User and system time of a process and all its descendants, living or ended."""
    return _over_tree(pid, lambda process: sum(process.cpu_times()[:4]))


class Ran(NamedTuple):
    result: dict
    seconds: float
    cpu_seconds: float
    """Of the command and the workers that it waited for, which leaves out the sandbox's."""
    megabytes: float
    """The peak of all its processes' resident memory together, with shared pages counted in each."""


def run_envrig(*args, cores=None):
    """Run the command, from its start to its report, on the given cores or on all."""
    pinned = ["taskset", "-c", ",".join(map(str, cores))] if cores else []
    command = [*pinned, sys.executable, "-m", "envrig", *map(str, args), "--json"]
    sizes, over = [], threading.Event()

    def watch():
        while not over.wait(1):
            sizes.append(_over_tree(process.pid, lambda one: one.memory_info().rss))

    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        began, process = time.monotonic(), subprocess.Popen(command, stdout=out, stderr=log)
        threading.Thread(target=watch, daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.monotonic() - began, os.waitstatus_to_exitcode(status)
        over.set()
        out.seek(0), log.seek(0)
        if process.returncode or "Report: " not in log.read():
            log.seek(0)
            sys.exit(log.read() + out.read())
        peak = max([usage.ru_maxrss * 1024, *sizes]) / 1e6
        return Ran(json.load(out), seconds, usage.ru_utime + usage.ru_stime, peak)


def serve_meter(play):
    """In a measured process: for each line `URL EPISODES` on stdin, play so many and print how many were won."""
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        url, episodes = line.split()
        with tempfile.TemporaryDirectory() as folder:
            print(play(url, int(episodes), folder), file=answers, flush=True)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), float(sys.argv[2]))
