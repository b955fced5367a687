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
from typing import Annotated, Any, TextIO

from pydantic import Field

from envrig.api.blocking import blocking
from envrig.api.environments import env_addresses, env_settings
from envrig.api.keywords import Option, takes
from envrig.api.offering import open_catalog, survey
from envrig.api.progress import Reporter
from envrig.api.reporting import leave_report
from envrig.api.settings import Count, HarnessArg, Metric, PathArg, Positive, RunSettings, Several, TaskSettings, Whole
from envrig.core.args import arg, names_flags
from envrig.core.episode import Episode
from envrig.core.errors import EnvrigError, InputError, RunStopped
from envrig.core.rates import seed_of
from envrig.core.threads import Worker, call_on
from envrig.interop.serving.catalog import Catalog
from envrig.interop.serving.live import LiveEpisode
from envrig.interop.serving.recorder import EpisodeRecorder
from envrig.system.machine import allow_open_files

TOKEN = "ENVRIG_SERVE_TOKEN"


class ServeSettings(TaskSettings):
    harness: Annotated[
        Several[HarnessArg] | None,
        Option("offer these harnesses (default: the bare tasks)", action="extend", nargs="+", metavar="FILE_OR_DIR"),
    ] = None
    seed: Annotated[Whole, Option("the contracts' seed")] = 0
    out: Annotated[PathArg | None, Option("record the episodes here (default for MCP: under runs/)", metavar="RUN")] = (
        None
    )
    host: Annotated[str, Option("the address to listen on; any but loopback needs a token")] = "127.0.0.1"
    port: Annotated[Whole, Option("the port; 0 takes any free one")] = 8000
    token: Annotated[str | None, Option(f"what clients must send (default: ${TOKEN})", cli=False)] = None
    max_sessions: Annotated[Count, Option("sessions at once", "--concurrency")] = 256
    max_message: Annotated[Count, Option("the largest message taken, in bytes", metavar="BYTES")] = 2**20
    idle_timeout: Annotated[Positive, Option("end a session after so many silent seconds", metavar="SECONDS")] = 900.0
    metric: Annotated[Metric, Option("what the reward is")] = "score"
    on_ready: Annotated[Callable[[str], object], Option("is called with the URL", cli=False)] = print


class GymSettings(TaskSettings):
    harness: Annotated[Several[HarnessArg] | None, Option("the harnesses to play (default: the bare tasks)")] = Field(
        default=None, kw_only=False
    )
    metric: Annotated[Metric, Option("what the reward is")] = "score"


@takes(ServeSettings, ignoring=RunSettings.model_fields)
async def serve_async(settings: ServeSettings) -> None:
    """Offer tasks or harnesses over OpenEnv until cancelled. `on_ready` is told the URL."""
    from envrig.interop.serving.guard import is_loopback
    from envrig.interop.serving.openenv_protocol import Service, schemas
    from envrig.interop.serving.openenv_server import Limits, listening

    host, token = settings.host, (settings.token or os.environ.get(TOKEN, "")).strip() or None
    if token is None and not is_loopback(host):
        how = arg("token_file", "FILE") if names_flags() else arg("token")
        raise InputError(f"{arg('host', host)} is not loopback, so it needs a token. Set {TOKEN}, or give {how}.")
    if token and not (token.isascii() and token.isprintable()):
        raise InputError("The token must be one line of ASCII, since it travels in a header.")
    allow_open_files(settings.max_sessions)
    catalog = open_catalog(settings.harness, settings)
    with catalog.envs, ExitStack() as held:
        sample, only_text = survey(catalog)
        recorder = None if settings.out is None else held.enter_context(closing(_open_recorder(catalog, settings)))
        reporter = Reporter(shown=True)

        def on_end(live: LiveEpisode, number: int) -> None:
            assert live.episode
            if live.episode.error:
                reporter.say(f"{live.harness.task}: {live.episode.error}")
            try:
                if recorder:
                    recorder.record(live.harness, number, live.episode)
            except EnvrigError as error:  # the client's reward does not depend on our record
                reporter.say(f"An episode of {live.harness.task} was not recorded: {error}")

        name = catalog.envs.main.name
        metadata = {"name": name, "description": f"{name}, served by envrig", "version": version("envrig")}
        pages = {"schema": schemas(sample, only_text), "metadata": metadata, "tasks": list(catalog.entries)}
        service = Service(
            catalog, settings.metric, settings.seed, itertools.count(), on_end, records=recorder is not None
        )
        limits = Limits(settings.max_sessions, settings.max_message, settings.idle_timeout)
        async with listening(service, pages, host, settings.port, token, limits) as url:
            if recorder:
                held.callback(leave_report, recorder.folder, reporter.say)
            settings.on_ready(url)
            await asyncio.Event().wait()


serve = blocking(serve_async)


@dataclass(frozen=True, slots=True)
class Served:
    """`episode` is None if the client called no tool."""

    episode: Episode | None
    run: Path


async def serve_mcp_async(settings: ServeSettings, outgoing: TextIO | None = None) -> Served:
    """Give one episode to the MCP client on standard input, until that hangs up or a signal comes, and record it."""
    if not find_spec("mcp") or not find_spec("mcp_types"):
        raise InputError("serve --mcp needs version 2 of the MCP SDK. Run: pip install 'envrig[mcp]'")
    from envrig.interop.serving.mcp_server import McpEpisode, serve_stdio, take_input

    incoming = take_input()
    catalog = open_catalog(settings.harness, settings)
    with catalog.envs, closing(Worker()) as thread, closing(_open_recorder(catalog, settings)) as recorder:
        chosen = recorder.least_played(list(catalog.entries.values()))
        live = LiveEpisode(catalog.envs, chosen, seed_of(settings.seed, recorder.launch))
        unrecorded: list[EnvrigError] = []

        def on_end() -> None:
            assert live.episode
            try:
                recorder.record(chosen, 0, live.episode)
            except EnvrigError as error:
                unrecorded.append(error)

        mcp_episode, worker = McpEpisode(live, on_end), None if catalog.envs.inline else thread
        if live.episode:
            on_end()
        else:
            try:
                await until_signalled(serve_stdio(mcp_episode, worker, incoming, outgoing))
            finally:
                await call_on(worker, mcp_episode.leave)
        if unrecorded:
            raise RunStopped(f"The episode was not recorded: {unrecorded[0]}")
        return Served(live.episode, recorder.folder)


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


@takes(GymSettings, ignoring=RunSettings.model_fields)
def to_gym(settings: GymSettings) -> Any:
    """A `gymnasium.Env` of text that plays these harnesses, or without any, the environment's tasks."""
    from envrig.envs.gym import require_gymnasium

    require_gymnasium("to_gym()")
    from envrig.interop.serving.gymnasium_env import HarnessedEnv

    catalog = open_catalog(settings.harness, settings)
    try:
        sample, _ = survey(catalog)
    except BaseException:
        catalog.envs.close()
        raise
    return HarnessedEnv(catalog, settings.metric, sample.deterministic, partial(to_gym, **settings.given()))


def _open_recorder(catalog: Catalog, settings: ServeSettings) -> EpisodeRecorder:
    stored = {"command": "serve", **env_settings(catalog.envs), "seed": settings.seed, "agent": "client"}
    digest = seed_of(json.dumps(stored, sort_keys=True), env_addresses(catalog.envs))
    recorder = EpisodeRecorder(Path(f"runs/serve-{digest:08x}" if settings.out is None else settings.out), stored)
    catalog.envs.on_tokens = recorder.tokens.extend
    return recorder
