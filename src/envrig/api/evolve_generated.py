"""`evolve --generated`: the tasks of the arm that trains on authored environments."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from envrig.api.agents import is_free
from envrig.api.environments import bare_tasks, env_settings
from envrig.api.evolve_settings import EvolveSettings
from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.harness.spec import Harness
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool

_NAME = "generated"


def add_generated(
    envs: EnvPool, settings: EvolveSettings, train: Sequence[Harness], held_out: Mapping[str, object]
) -> tuple[list[Harness], dict[str, Any]]:
    """Make the files one of `envs`. Returns as many tasks as `train` has, and what a resumed run must keep the same."""
    if settings.generated is None:
        return [], {}
    from envrig.duels.pool import open_authored, read_sources

    path = str(settings.generated).removeprefix("authored:")
    files = read_sources(path)
    if envs.main.name == "authored" and not envs.main.is_own and "train" in held_out:
        examined = read_sources(str(envs.main.target).partition(":")[2])
        if both := [name for name, text in files.items() if text in examined.values()]:
            raise InputError(
                f"{arg('generated', path)}: the train seeds of {both[0]} are held out. Hold out another split."
            )
    if any(source.name.lower() == _NAME for source in envs.sources):
        raise InputError(f"{arg('generated')}: an environment has the name {_NAME}, which this arm needs. Rename it.")
    # Taken first, because the files stand in the settings by their text, and not by the code that opens them.
    kept = {**env_settings(envs), _NAME: [f"{name} #{_digest(text)}" for name, text in files.items()]}
    choices = is_free(settings.agent) or settings.action_format == "choice"
    envs.sources.append(source := Source(_NAME, partial(open_authored, path, choices=choices)))
    return bare_tasks(envs, source, settings.replace(split="train", task=(), limit=max(len(train), len(files)))), kept


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=4).hexdigest()
