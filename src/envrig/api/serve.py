"""`envrig serve` and `to_gym`: tasks or harnesses for clients over OpenEnv, MCP or Gymnasium."""

import asyncio
import json
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, TextIO

from pydantic import Field

from envrig.api.blocking import blocking
from envrig.api.environments import bare_tasks, chosen_harnesses, env_settings, open_envs
from envrig.api.keywords import Option, Settings, takes
from envrig.api.progress import Reporter
from envrig.api.report import leave_report
from envrig.api.settings import Count, HarnessArg, Metric, PathArg, Positive, RunSettings, Several, TaskSettings, Whole
from envrig.core.args import arg, names_flags
from envrig.core.errors import InputError
from envrig.core.rates import seed_of
from envrig.interop.serving.catalog import Catalog
from envrig.interop.serving.launch import (
    Served,
    make_catalog,
    openenv_pages,
    openenv_service,
    serve_one_episode,
    survey,
)
from envrig.interop.serving.recorder import EpisodeRecorder
from envrig.runtime.storable import env_addresses
from envrig.system.machine import allow_open_files

TOKEN = "ENVRIG_SERVE_TOKEN"


class ListenSettings(Settings):
    """Where a server listens, and who may use it."""

    host: Annotated[str, Option("the address to listen on; any but loopback needs a token")] = "127.0.0.1"
    port: Annotated[Whole, Field(ge=0, le=65535), Option("the port; 0 takes any free one")] = 8000
    token: Annotated[str | None, Option(f"what clients must send (default: ${TOKEN})", cli=False)] = None
    on_ready: Annotated[Callable[[str], object], Option("is called with the URL", cli=False)] = print

    def checked_token(self) -> str | None:
        """The token that clients must send. Only a server on loopback may have none."""
        from envrig.interop.serving.guard import is_loopback

        token = token_from(self.token)
        if token is None and not is_loopback(self.host):
            how = arg("token_file", "FILE") if names_flags() else arg("token")
            raise InputError(
                f"{arg('host', self.host)} is not loopback, so it needs a token. Set {TOKEN}, or give {how}."
            )
        return token


def token_from(given: str | None) -> str | None:
    """The given token, or else the environment variable's."""
    token = (given or os.environ.get(TOKEN, "")).strip() or None
    if token and not (token.isascii() and token.isprintable()):
        raise InputError("The token must be one line of ASCII, since it is sent in a header.")
    return token


class ServeSettings(ListenSettings, TaskSettings):
    harness: Annotated[
        Several[HarnessArg] | None,
        Option("offer these harnesses (default: the bare tasks)", action="extend", nargs="+", metavar="FILE_OR_DIR"),
    ] = None
    seed: Annotated[Whole, Option("the contracts' seed")] = 0
    out: Annotated[
        PathArg | None, Option("record here (default for MCP or a curriculum: under runs/)", metavar="RUN")
    ] = None
    max_sessions: Annotated[Count, Option("sessions at once", "--concurrency")] = 256
    max_message: Annotated[
        Count, Option("the largest message taken, in bytes; 32 times the default with --curriculum", metavar="BYTES")
    ] = 2**20
    idle_timeout: Annotated[Positive, Option("end a session after so many silent seconds", metavar="SECONDS")] = 900.0
    metric: Annotated[Metric, Option("what the reward is; with --curriculum, success by default")] = "score"


class GymSettings(TaskSettings):
    harness: Annotated[Several[HarnessArg] | None, Option("the harnesses to play (default: the bare tasks)")] = Field(
        default=None, kw_only=False
    )
    metric: Annotated[Metric, Option("what the reward is")] = "score"


@takes(ServeSettings, ignoring=RunSettings.model_fields)
async def serve_async(settings: ServeSettings) -> None:
    """Offer tasks or harnesses over OpenEnv until cancelled. `on_ready` is called with the URL."""
    from envrig.interop.serving.openenv_server import Limits, listening

    token = settings.checked_token()
    allow_open_files(settings.max_sessions)
    catalog = _open_catalog(settings)
    with catalog.envs, ExitStack() as held:
        pages = openenv_pages(catalog)
        recorder = None if settings.out is None else held.enter_context(closing(_open_recorder(catalog, settings)))
        say = Reporter(shown=True).say
        service = openenv_service(catalog, settings.metric, settings.seed, recorder, say)
        limits = Limits(settings.max_sessions, settings.max_message, settings.idle_timeout)
        async with listening(service, pages, settings.host, settings.port, token, limits) as url:
            if recorder:
                held.callback(leave_report, recorder.folder, say)
            settings.on_ready(url)
            await asyncio.Event().wait()


serve = blocking(serve_async)


async def serve_mcp_async(settings: ServeSettings, outgoing: TextIO | None = None) -> Served:
    """Give one episode to the MCP client on standard input, until it disconnects or a signal comes, and record it."""
    if not find_spec("mcp") or not find_spec("mcp_types"):
        raise InputError("serve --mcp needs version 2 of the MCP SDK. Run: pip install 'envrig[mcp]'")
    from envrig.interop.serving.mcp_server import take_input

    incoming = take_input()
    catalog = _open_catalog(settings)
    with catalog.envs, closing(_open_recorder(catalog, settings)) as recorder:
        return await serve_one_episode(catalog, recorder, settings.seed, incoming, outgoing)


@takes(GymSettings, ignoring=RunSettings.model_fields)
def to_gym(settings: GymSettings) -> Any:
    """A `gymnasium.Env` of text that plays these harnesses, or without any, the environment's tasks."""
    from envrig.envs.gym import require_gymnasium

    require_gymnasium("to_gym()")
    from envrig.interop.serving.gymnasium_env import HarnessedEnv

    catalog = _open_catalog(settings)
    try:
        sample, _ = survey(catalog)
    except BaseException:
        catalog.envs.close()
        raise
    return HarnessedEnv(catalog, settings.metric, sample.deterministic, partial(to_gym, **settings.given()))


def _open_catalog(settings: ServeSettings | GymSettings) -> Catalog:
    """The tasks or harnesses to offer. The caller closes the catalog's `envs`."""
    chosen = chosen_harnesses(settings.harness, settings)
    envs = open_envs(settings, [one for _, one in chosen])
    try:
        offered = chosen or [(None, bare) for bare in bare_tasks(envs, envs.main, settings)]
        return make_catalog(envs, offered, any_task=not (chosen or settings.task or settings.split or settings.limit))
    except BaseException:
        envs.close()
        raise


def _open_recorder(catalog: Catalog, settings: ServeSettings) -> EpisodeRecorder:
    stored = {"command": "serve", **env_settings(catalog.envs), "seed": settings.seed, "agent": "client"}
    digest = seed_of(json.dumps(stored, sort_keys=True), env_addresses(catalog.envs))
    recorder = EpisodeRecorder(Path(f"runs/serve-{digest:08x}" if settings.out is None else settings.out), stored)
    catalog.envs.on_tokens = recorder.tokens.extend
    return recorder
