"""`envrig serve`, and the same offer as a Gymnasium environment."""

import asyncio
import itertools
import json
import os
import signal
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TextIO, Unpack

from envrig.api.blocking import blocking
from envrig.api.environments import env_addresses, env_settings
from envrig.api.offering import Harnesses, OfferOptions, open_menu, survey
from envrig.api.options import PathArg, Setup, require_positive
from envrig.api.progress import Reporter
from envrig.api.reporting import leave_report
from envrig.core.episode import Episode
from envrig.core.errors import EnvrigError, InputError, RunStopped
from envrig.core.rates import seed_of
from envrig.core.threads import Worker, call_on
from envrig.interop.serving.live import Live, Metric
from envrig.interop.serving.logbook import Logbook
from envrig.interop.serving.menu import Menu
from envrig.system.machine import allow_open_files

TOKEN = "ENVRIG_SERVE_TOKEN"


async def serve_async(
    *,
    harness: Harnesses = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    max_sessions: int = 256,
    max_message: int = 2**20,
    idle_timeout: float = 900.0,
    metric: Metric = "score",
    seed: int = 0,
    out: PathArg | None = None,
    on_ready: Callable[[str], object] = print,
    **options: Unpack[OfferOptions],
) -> None:
    """Offer tasks or harnesses over OpenEnv until cancelled. `on_ready` is told the URL."""
    from envrig.interop.serving.guard import is_loopback
    from envrig.interop.serving.openenv_protocol import Service, schemas
    from envrig.interop.serving.openenv_server import Limits, listening

    setup = Setup.of({**options, "metric": metric, "seed": seed, "out": out})
    for name, value in ("max_sessions", max_sessions), ("max_message", max_message), ("idle_timeout", idle_timeout):
        require_positive(name, value)
    token = (token or os.environ.get(TOKEN, "")).strip() or None
    if token is None and not is_loopback(host):
        raise InputError(f"--host {host} is not loopback, so it needs a token. Set {TOKEN}, or give --token-file FILE.")
    if token and not (token.isascii() and token.isprintable()):
        raise InputError("The token must be one line of ASCII, since it travels in a header.")
    allow_open_files(max_sessions)
    menu = open_menu(harness, setup)
    with menu.envs, ExitStack() as held:
        sample, only_text = survey(menu)
        logbook = None if out is None else held.enter_context(closing(_logbook(menu, setup)))
        reporter = Reporter(shown=True)

        def on_end(live: Live, number: int) -> None:
            assert live.episode
            if live.episode.error:
                reporter.say(f"{live.harness.task}: {live.episode.error}")
            try:
                if logbook:
                    logbook.keep(live.harness, number, live.episode)
            except EnvrigError as error:  # the client's reward does not depend on our record
                reporter.say(f"An episode of {live.harness.task} was not recorded: {error}")

        name = menu.envs.main.name
        metadata = {"name": name, "description": f"{name}, served by envrig", "version": version("envrig")}
        pages = {"schema": schemas(sample, only_text), "metadata": metadata, "tasks": list(menu.entries)}
        service = Service(menu, metric, seed, itertools.count(), on_end, records=logbook is not None)
        async with listening(service, pages, host, port, token, Limits(max_sessions, max_message, idle_timeout)) as url:
            if logbook:
                held.callback(leave_report, logbook.folder, reporter.say)
            on_ready(url)
            await asyncio.Event().wait()


serve = blocking(serve_async)


@dataclass(frozen=True, slots=True)
class Served:
    """`episode` is None if the client called no tool."""

    episode: Episode | None
    run: Path


async def serve_mcp_async(
    *,
    harness: Harnesses = None,
    seed: int = 0,
    out: PathArg | None = None,
    outgoing: TextIO | None = None,
    **options: Unpack[OfferOptions],
) -> Served:
    """Give one episode to the MCP client on standard input, until that hangs up or a signal comes, and record it."""
    if not find_spec("mcp") or not find_spec("mcp_types"):
        raise InputError("serve --mcp needs version 2 of the MCP SDK. Run: pip install 'envrig[mcp]'")
    from envrig.interop.serving.mcp_server import Desk, converse, take_input

    setup, incoming = Setup.of({**options, "seed": seed, "out": out}), take_input()
    menu = open_menu(harness, setup)
    with menu.envs, closing(Worker()) as thread, closing(_logbook(menu, setup)) as logbook:
        chosen = logbook.least_played(list(menu.entries.values()))
        live = Live(menu.envs, chosen, seed_of(seed, logbook.launch))
        unrecorded: list[EnvrigError] = []

        def on_end() -> None:
            assert live.episode
            try:
                logbook.keep(chosen, 0, live.episode)
            except EnvrigError as error:
                unrecorded.append(error)

        desk, worker = Desk(live, on_end), None if menu.envs.inline else thread
        if live.episode:
            on_end()
        else:
            try:
                await until_signalled(converse(desk, worker, incoming, outgoing))
            finally:
                await call_on(worker, desk.leave)
        if unrecorded:
            raise RunStopped(f"The episode was not recorded: {unrecorded[0]}")
        return Served(live.episode, logbook.folder)


async def until_signalled(work: Coroutine[Any, Any, None]) -> None:
    """Cancel the work at SIGINT or SIGTERM, and let it clean up. Later signals wait for the loop to close."""
    task, loop = asyncio.create_task(work), asyncio.get_running_loop()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        # Windows has no such handlers, nor has any thread but the main one. A signal ignored by nohup stays so.
        with suppress(AttributeError, NotImplementedError, RuntimeError):
            if name != "SIGHUP" or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
                loop.add_signal_handler(getattr(signal, name), lambda: task.cancelling() or task.cancel())
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()


def to_gym(harness: Harnesses = None, *, metric: Metric = "score", **options: Unpack[OfferOptions]) -> Any:
    """A `gymnasium.Env` of text that plays these harnesses, or without any, the environment's tasks."""
    from envrig.envs.gym import require_gymnasium

    require_gymnasium("to_gym()")
    from envrig.interop.serving.gymnasium_env import HarnessedEnv

    menu = open_menu(harness, Setup.of({**options, "metric": metric}))
    try:
        sample, _ = survey(menu)
    except BaseException:
        menu.envs.close()
        raise
    return HarnessedEnv(menu, metric, sample.deterministic, partial(to_gym, harness, metric=metric, **options))


def _logbook(menu: Menu, setup: Setup) -> Logbook:
    settings = {"command": "serve", **env_settings(menu.envs), "seed": setup.seed, "agent": "client"}
    digest = seed_of(json.dumps(settings, sort_keys=True), env_addresses(menu.envs))
    logbook = Logbook(Path(f"runs/serve-{digest:08x}" if setup.out is None else setup.out), settings)
    menu.envs.on_tokens = logbook.tokens.extend
    return logbook
