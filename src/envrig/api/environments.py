"""From options to environments, tasks and harnesses."""

import hashlib
import inspect
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from envrig.agents.learner import Learner
from envrig.api.settings import EnvSettings, PathArg, RunSettings, TaskSettings, listed
from envrig.core.args import arg
from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.playthrough import describe
from envrig.envs.registry import CHOICES_OPTIONS, DEFAULT, DIGESTS
from envrig.harness.file import load_harness
from envrig.harness.spec import Harness
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool
from envrig.system.imports import load_object

_SECRET = re.compile(r"(^|_)(key|apikey|token|secret|password|passwd|auth|credentials?)$", re.IGNORECASE)
_ADDRESS = re.compile(r"\w://")
_SUFFIXES = (".yaml", ".yml", ".json")


def open_envs(settings: EnvSettings, harnesses: Sequence[Harness] = (), *, choices: bool = False) -> EnvPool:
    """The main environment is the first harness's, or else the first one given. `choices`: see `needs_choices`."""
    sources = [Source.of(target) for target in listed(settings.env)] or [Source.of(DEFAULT)]
    if len({source.name.lower() for source in sources}) < len(sources):
        raise InputError(
            f"Two environments in {arg('env')} have the same name, and a harness file could not tell them apart."
        )
    if harnesses:
        main = EnvPool(sources).source(harnesses[0].env)
        sources = [main, *(source for source in sources if source is not main and settings.env)]
    sources = _with_options(sources, settings.options)
    if choices:
        sources = [
            s if s.is_own else replace(s, options={**CHOICES_OPTIONS.get(s.name, {}), **s.options}) for s in sources
        ]
    return EnvPool(sources, max_steps=settings.max_steps, success_at=settings.success_at, timeout=settings.timeout)


def needs_choices(settings: RunSettings) -> bool:
    """Whether the agent can only pick among choices."""
    agent = settings.agent
    is_learner = agent.partition(":")[0] == "learner" if isinstance(agent, str) else isinstance(agent, Learner)
    return is_learner or settings.action_format == "choice"


def _with_options(sources: list[Source], options: Mapping[str, Any]) -> list[Source]:
    """Each option goes to the environments that take it; one that none takes goes to the first, to be refused."""
    if len(sources) == 1 or not options:
        return [replace(source, options=dict(options)) for source in sources]
    takes = [inspect.signature(source.factory()[0]).parameters.keys() & options.keys() for source in sources]
    takes[0] |= options.keys() - set().union(*takes)
    return [
        replace(s, options={k: v for k, v in options.items() if k in keys})
        for s, keys in zip(sources, takes, strict=True)
    ]


def portable_options(envs: EnvPool, source: Source) -> dict[str, Any]:
    """The options that a file may hold: no secrets, no addresses, and nothing about this machine."""
    with envs.lease() as acquire:
        local = acquire(source.name).local_options
    return {
        name: value
        for name, value in source.options.items()
        if name not in local and _fits_a_file(value) and not _SECRET.search(name) and not _ADDRESS.search(str(value))
    }


def _fits_a_file(value: object) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return not isinstance(value, tuple)


def bare_tasks(envs: EnvPool, source: Source, settings: TaskSettings) -> list[Harness]:
    """The chosen tasks, each as a harness with no components."""
    tasks = listed(settings.task)
    with envs.lease() as acquire:
        env = acquire(source.name)
        for split in listed(settings.split) or ([] if tasks else env.splits[:1]):
            try:
                found = env.tasks(split)
            except InputError:
                raise
            except Exception as error:
                raise InputError(f"{source.name}.tasks({split!r}) failed:\n{describe(error)}") from None
            if not found or not all(isinstance(task, str) for task in found):
                raise InputError(f"{source.name}.tasks({split!r}) gave {found!r:.80}, not a list of task ids as text.")
            if source.is_own and (other := _same_split(env, split, found)):
                note = f"{source.name} lists no split {split!r}, and gives the tasks of {other!r} for it."
                warnings.warn(note, stacklevel=1)
            tasks += found
        tasks = list(dict.fromkeys(tasks))[: settings.limit]
        env._vet(tasks)
    common = {"env": source.name, "seed": settings.task_seed, "success_at": settings.success_at}
    common["options"] = portable_options(envs, source)
    return [Harness.model_validate({"task": task, **common}) for task in tasks]


def _same_split(env: Env, split: str, found: Sequence[str]) -> str | None:
    """The listed split whose tasks an unlisted name got, as from a `tasks` that ignores it or ends in an `else`."""
    for other in () if split in env.splits else env.splits:
        with suppress(Exception):  # an environment that lists no splits may have no `train`
            if found == env.tasks(other):
                return other
    return None


def read_harnesses(given: Sequence[Harness | PathArg]) -> list[tuple[str | None, Harness]]:
    """Harnesses with the files that they came from. A folder, or a run, stands for the harness files in it."""
    found: list[tuple[str | None, Harness]] = []
    for item in given:
        if isinstance(item, Harness):
            found.append((None, item))
            continue
        paths = [path := Path(item)]
        if path.is_dir():
            folder = path / "harnesses" if (path / "harnesses").is_dir() else path
            paths = sorted(p for p in folder.iterdir() if p.suffix.lower() in _SUFFIXES and p.name[0] != ".")
            if not paths:
                raise InputError(f"{path} holds no harness files ({', '.join(_SUFFIXES)}).")
        found += [(str(path), load_harness(path)) for path in paths]
    return found


def code_digest(thing: Any) -> str:
    """A digest of the file that defines a user's class or function, so that an edit is not taken for a resume."""
    thing = getattr(thing, "func", thing)
    try:
        source = inspect.getsourcefile(thing if inspect.isroutine(thing) or inspect.isclass(thing) else type(thing))
        return " #" + hashlib.blake2b(Path(source or "").read_bytes(), digest_size=4).hexdigest()
    except (TypeError, OSError):
        try:  # a notebook's cell is no file, but the source of its functions is known
            return " #" + hashlib.blake2b(inspect.getsource(thing).encode(), digest_size=4).hexdigest()
        except (TypeError, OSError):
            return ""


def env_settings(envs: EnvPool) -> dict[str, Any]:
    """What a run must keep the same about its environments."""
    return {
        "env": [source.name + _edition(source) for source in envs.sources],
        "options": {k: v for source in envs.sources for k, v in portable_options(envs, source).items()},
        "max_steps": envs.max_steps,
        "success_at": envs.success_at,
    }


def _edition(source: Source) -> str:
    """Marks an environment whose code the user may edit between two tries of a run."""
    if source.is_own:
        return code_digest(source.factory()[0])
    return f" #{load_object(DIGESTS[source.name])(*source.factory()[1])}" if source.name in DIGESTS else ""


def env_addresses(envs: EnvPool) -> list[str]:
    """Where the environments' data and servers are. A run's settings leave these out."""
    targets = [str(source.target) for source in envs.sources if not source.is_own]
    values = [value for source in envs.sources for value in source.options.values() if isinstance(value, str)]
    return [t for t in targets if ":" in t] + list(filter(_ADDRESS.search, values))
