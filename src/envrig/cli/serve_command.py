"""`envrig serve`."""

import asyncio
import json
import sys
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from typing import Any

from envrig.api.report import leave_report
from envrig.api.serve import ServeSettings, serve_async, serve_mcp_async
from envrig.api.serve_curriculum import ServedCurriculumSettings, serve_curriculum_async
from envrig.cli.flags import add_settings
from envrig.cli.output import Output
from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.interop.serving.launch import until_signalled

_OPENENV_ONLY = ("host", "port", "token_file", "max_sessions", "max_message", "idle_timeout", "metric")
_CURRICULUM_ONLY = ServedCurriculumSettings.model_fields.keys() - ServeSettings.model_fields.keys()
_NOT_FOR_A_CURRICULUM = ServeSettings.model_fields.keys() - ServedCurriculumSettings.model_fields.keys() | {"mcp"}


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--mcp", action="store_true", help="give one episode to an MCP client on stdin and stdout")
    add("--curriculum", action="store_true", help="let trainers in other processes draw harnesses and report episodes")
    add("--token-file", metavar="FILE", help="holds the token that clients must send (default: $ENVRIG_SERVE_TOKEN)")
    add_settings(parser, ServeSettings)
    add_settings(parser, ServedCurriculumSettings, skip=ServeSettings.model_fields.keys() | {"concurrency"})


def run(given: dict[str, Any], output: Output) -> int:
    curriculum = given.pop("curriculum", False)
    if wrong := [name for name in given if name in (_NOT_FOR_A_CURRICULUM if curriculum else _CURRICULUM_ONLY)]:
        raise InputError(f"{arg(wrong[0])} {'cannot go with' if curriculum else 'needs'} --curriculum.")
    if given.pop("mcp", False):
        return _mcp(given, output)
    if "token_file" in given:
        given["token"] = _token(Path(given.pop("token_file")))

    def announce(url: str) -> None:
        # On one line also as JSON, since whoever started the server reads it while the stream stays open.
        what = "a curriculum" if curriculum else "OpenEnv"
        output.line(json.dumps({"url": url}) if output.as_json else f"Serving {what} at {url}")

    serve = serve_curriculum_async if curriculum else serve_async
    asyncio.run(until_signalled(serve(**given, on_ready=announce)))
    return 0


def _mcp(given: dict[str, Any], output: Output) -> int:
    if wrong := [name for name in _OPENENV_ONLY if name in given]:
        raise InputError(f"{arg(wrong[0])} is for the OpenEnv server; --mcp speaks on stdin and stdout.")
    # Closing writes out what is left, which fails if the client has gone.
    with suppress(BrokenPipeError), open(output._stream.fileno(), "w", encoding="utf-8", closefd=False) as outgoing:
        served = asyncio.run(serve_mcp_async(ServeSettings.of(given), outgoing))
    log, episode = Output(sys.stderr, as_json=False), served.episode
    if episode is None:
        log.line("The client called no tool, so nothing was recorded.")
        return 0
    if episode.verdict is None:
        log.line(f"{episode.task} broke, and is recorded as an error in {served.run}: {episode.error}")
    else:
        outcome = f"{'won' if episode.won else 'lost'} with score {episode.verdict.score:g}"
        log.line(f"{episode.task}: {outcome} after {len(episode.steps)} steps. Recorded in {served.run}.")
    leave_report(served.run, log.line)  # last, since a client may not wait for it
    return int(episode.verdict is None)


def _token(path: Path) -> str:
    try:
        token = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"--token-file {path}: {getattr(error, 'strerror', 'it is not UTF-8 text')}.") from None
    if not token:
        raise InputError(f"--token-file {path} is empty.")
    return token
