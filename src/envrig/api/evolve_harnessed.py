"""`evolve --harness`: the given harnesses, and the tasks that they stand in for."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from envrig.api.evolve_settings import EvolveSettings
from envrig.api.settings import listed
from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.harness.spec import Harness
from envrig.runtime.store import FILE_NAME, Store
from envrig.runtime.tasks import read_harnesses


def read_given(settings: EvolveSettings) -> tuple[EvolveSettings, list[Harness]]:
    """The harnesses. Unless the settings choose tasks and a task seed, they get those of the harnesses and runs."""
    given = listed(settings.harness)
    harnesses = [harness for _, harness in read_harnesses(given)]
    if len({harness.seed for harness in harnesses}) == 1 and "task_seed" not in settings.model_fields_set:
        settings = settings.replace(task_seed=harnesses[0].seed)
    if not harnesses or settings.split or settings.task or settings.limit:
        return settings, harnesses
    rigged = [task for item in given if not isinstance(item, Harness) for task in _rigged_tasks(Path(item))]
    return settings.replace(task=list(dict.fromkeys([*rigged, *(harness.task for harness in harnesses)]))), harnesses


def for_training(
    harnesses: Sequence[Harness],
    train: Sequence[Harness],
    held_out: Mapping[str, Sequence[Harness]],
    warn: Callable[[str], None],
) -> list[Harness]:
    """Those that are about a training task. One that plays a held-out task, even as a Chain's leg, is refused."""
    splits = {(bare.env.lower(), bare.task): split for split, tasks in held_out.items() for bare in tasks}
    for harness in harnesses:
        legs = [leg for part in harness.components if part.chain for leg in part.chain.then]
        for env, task in [(harness.env, harness.task), *((leg.env or harness.env, leg.task) for leg in legs)]:
            if split := splits.get((env.lower(), task)):
                raise InputError(
                    f"{arg('harness')}: a harness plays {task!r}, which is in the held-out split {split!r}. Rig "
                    f"training tasks, or give another {arg('held_out')}."
                )
    tasks = {(bare.env.lower(), bare.task) for bare in train}
    kept = [harness for harness in harnesses if (harness.env.lower(), harness.task) in tasks]
    if harnesses and not kept:
        raise InputError(f"{arg('harness')}: none is about a training task. The first is for {harnesses[0].task!r}.")
    for name, field in ("task_seed", "seed"), ("options", "options"), ("success_at", "success_at"):
        if odd := [value for harness in kept if (value := getattr(harness, field)) != getattr(train[0], field)]:
            warn(
                f"A harness has the {field} {odd[0]!r:.100}, and the other arms' tasks have "
                f"{getattr(train[0], field)!r:.100}. For a fair comparison, set {arg(name)} as it was for the harness."
            )
    return kept


def _rigged_tasks(folder: Path) -> list[str]:
    """With those that needed no harness or got none, which the arm plays as they are."""
    if not (folder / FILE_NAME).is_file():
        return []
    with closing(Store.read(folder)) as store:
        settings = store.note("run", "settings") or {}
    return list(settings["tasks"]) if settings.get("command") == "rig" else []
