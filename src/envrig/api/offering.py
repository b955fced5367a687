"""From options to what a server, or a Gymnasium environment, offers."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from envrig.api.environments import bare_tasks, open_envs
from envrig.api.evaluating import chosen_harnesses
from envrig.api.settings import HarnessArg, Several, TaskSettings
from envrig.core.errors import InputError
from envrig.harness.spec import Component, Harness
from envrig.interop.serving.catalog import Catalog
from envrig.interop.serving.live import LiveEpisode


def open_catalog(harness: Several[HarnessArg] | None, settings: TaskSettings) -> Catalog:
    """The caller closes the catalog's `envs`."""
    chosen = chosen_harnesses(harness, settings)
    envs = open_envs(settings, [one for _, one in chosen])
    try:
        entries: dict[str, Harness] = {}
        for file, one in chosen or [(None, bare) for bare in bare_tasks(envs, envs.main, settings)]:
            name = one.task if file is None else Path(file).stem
            entries[f"{name}-{len(entries)}" if name in entries else name] = one
            for needed in _env_names(one):
                envs.source(needed)
    except BaseException:
        envs.close()
        raise
    return Catalog(envs, entries, any_task=not (chosen or settings.task or settings.split or settings.limit))


def survey(catalog: Catalog) -> tuple[LiveEpisode, bool]:
    """An episode that was started and put away, and whether `do(text)` is the only tool of every environment."""
    for name, harness in catalog.entries.items():
        sample = LiveEpisode(catalog.envs, harness, 0)
        sample.close()
        if not sample.episode or not sample.episode.error:
            break
        # One harness that is broken, like any that is not tried here, fails only its own episodes.
        if not sample.episode.harness_broke or name == list(catalog.entries)[-1]:
            raise InputError(f"{name} cannot be started: {sample.episode.error}")
    tools = list(sample.tools)
    with catalog.envs.lease() as acquire:
        for name in {name for harness in catalog.entries.values() for name in _env_names(harness)} - {harness.env}:
            tools += acquire(name).tools
    return sample, all(tool.name == "do" and list(tool.parameters.get("properties", ())) == ["text"] for tool in tools)


def _env_names(harness: Harness) -> Iterator[str]:
    def of_legs(components: Sequence[Component]) -> Iterator[str]:
        for leg in (leg for component in components if component.chain for leg in component.chain.then):
            yield leg.env or harness.env
            yield from of_legs(leg.components)

    yield harness.env
    yield from of_legs(harness.components)
