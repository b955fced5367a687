"""Finds what to play: an environment's tasks, or harness files."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.playthrough import describe
from envrig.harness.file import load_harness
from envrig.harness.spec import Harness
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool

_SUFFIXES = (".yaml", ".yml", ".json")
_SURROGATE = re.compile("[\ud800-\udfff]")


def list_tasks(
    envs: EnvPool, source: Source, splits: Sequence[str], named: Sequence[str], limit: int | None
) -> list[str]:
    """The ids of the named tasks and of those in the splits. With neither, those of the first split."""
    tasks = list(named)
    with envs.lease() as acquire:
        env = acquire(source.name)
        for split in splits or ([] if tasks else env.splits[:1]):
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
        tasks = list(dict.fromkeys(tasks))[:limit]
        if odd := next(filter(_SURROGATE.search, tasks), None):
            raise InputError(
                f"{source.name}: the task id {odd!a:.100} is not valid Unicode, so it cannot be stored. Such ids come "
                "from file names that are not UTF-8. Rename the file, or give the task another id."
            )
        env._vet(tasks)
    return tasks


def _same_split(env: Env, split: str, found: Sequence[str]) -> str | None:
    """For an undeclared split, the declared one with the same tasks. A match suggests a misspelt name."""
    for other in () if split in env.splits else env.splits:
        with suppress(Exception):  # an environment that lists no splits may have no `train`
            if found == env.tasks(other):
                return other
    return None


def read_harnesses(
    given: Sequence[Harness | str | PathLike[str]], *, templates: bool = False
) -> list[tuple[str | None, Harness]]:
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
    for file, harness in () if templates else found:
        if not harness.task and "task" not in harness.model_fields_set:
            raise InputError(
                f"{file or 'The harness'}: `task` is missing, so this is a template. Add a task, or give it to `eval`, "
                "which pairs it with tasks and certifies each pairing."
            )
    return found
