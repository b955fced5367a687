"""Sets up what a server offers, and connects it to OpenEnv or MCP."""

import asyncio
import itertools
import signal
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, TextIO

from envrig.core.episode import Episode, Metric
from envrig.core.errors import EnvrigError, InputError, RunStopped
from envrig.core.rates import seed_of
from envrig.core.threads import Worker, call_on
from envrig.harness.spec import Component, Harness
from envrig.interop.serving.catalog import Catalog
from envrig.interop.serving.live import LiveEpisode
from envrig.interop.serving.openenv_protocol import Service, schemas
from envrig.interop.serving.recorder import EpisodeRecorder
from envrig.runtime.pool import EnvPool


@dataclass(frozen=True, slots=True)
class Served:
    """The episode of an MCP client, and the run that holds it. `episode` is None if the client called no tool."""

    episode: Episode | None
    run: Path


def make_catalog(envs: EnvPool, offered: Sequence[tuple[str | None, Harness]], any_task: bool) -> Catalog:
    """Name each harness for its file, or else its task, and check that `envs` has its environments."""
    entries: dict[str, Harness] = {}
    for file, one in offered:
        name = one.task if file is None else Path(file).stem
        entries[f"{name}-{len(entries)}" if name in entries else name] = one
        for needed in _env_names(one):
            envs.source(needed)
    return Catalog(envs, entries, any_task)


def survey(catalog: Catalog) -> tuple[LiveEpisode, bool]:
    """Start and close one episode. Returns it, and whether `do(text)` is the only tool of every environment."""
    for name, harness in catalog.entries.items():
        sample = LiveEpisode(catalog.envs, harness, 0)
        sample.close()
        if not sample.episode or not sample.episode.error:
            break
        # A broken harness fails only its own episodes, so try the next one.
        if not sample.episode.harness_broke or name == list(catalog.entries)[-1]:
            raise InputError(f"{name} cannot be started: {sample.episode.error}")
    tools = list(sample.tools)
    with catalog.envs.lease() as acquire:
        for name in {name for harness in catalog.entries.values() for name in _env_names(harness)} - {harness.env}:
            tools += acquire(name).tools
    return sample, all(tool.name == "do" and list(tool.parameters.get("properties", ())) == ["text"] for tool in tools)


def openenv_pages(catalog: Catalog) -> dict[str, Any]:
    """What the OpenEnv server answers to plain GET requests."""
    name = catalog.envs.main.name
    metadata = {"name": name, "description": f"{name}, served by envrig", "version": version("envrig")}
    return {"schema": schemas(*survey(catalog)), "metadata": metadata, "tasks": list(catalog.entries)}


def openenv_service(
    catalog: Catalog, metric: Metric, seed: int, recorder: EpisodeRecorder | None, say: Callable[[str], None]
) -> Service:
    """The OpenEnv service, which records each episode in `recorder` and reports errors to `say`."""

    def on_end(live: LiveEpisode, number: int) -> None:
        assert live.episode
        if live.episode.error:
            say(f"{live.harness.task}: {live.episode.error}")
        try:
            if recorder:
                recorder.record(live.harness, number, live.episode)
        except EnvrigError as error:  # the client's reward does not depend on our record
            say(f"An episode of {live.harness.task} was not recorded: {error}")

    return Service(catalog, metric, seed, itertools.count(), on_end, records=recorder is not None)


async def serve_one_episode(
    catalog: Catalog, recorder: EpisodeRecorder, seed: int, incoming: TextIO, outgoing: TextIO | None
) -> Served:
    """Play the least played entry with one MCP client, and record the episode."""
    from envrig.interop.serving.mcp_server import McpEpisode, serve_stdio

    with closing(Worker()) as thread:
        chosen = recorder.least_played(list(catalog.entries.values()))
        live = LiveEpisode(catalog.envs, chosen, seed_of(seed, recorder.launch))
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


def _env_names(harness: Harness) -> Iterator[str]:
    def of_legs(components: Sequence[Component]) -> Iterator[str]:
        for leg in (leg for component in components if component.chain for leg in component.chain.then):
            yield leg.env or harness.env
            yield from of_legs(leg.components)

    yield harness.env
    yield from of_legs(harness.components)
