"""The tasks and harnesses that a server offers, and how a client's request picks one."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath

from envrig.core.errors import InputError
from envrig.harness.spec import Harness
from envrig.runtime.pool import EnvPool


@dataclass(frozen=True, slots=True)
class Catalog:
    envs: EnvPool
    entries: Mapping[str, Harness]
    """By name: a harness file's without its suffix, or a task's id."""
    any_task: bool
    """Whether nothing was chosen, so that a client may ask for any task that the environment has."""

    def pick(
        self, number: int, task: str | None = None, harness: str | None = None, task_seed: int | None = None
    ) -> tuple[str, Harness]:
        """Return the requested entry and its name. If several match, take the one at `number` modulo their count."""
        names = list(self.entries)
        if harness is not None:
            names = [name for name in (harness, PurePath(harness).stem) if name in self.entries][:1]
        if task is not None:
            names = [task] if task in names else [name for name in names if self.entries[name].task == task]
        first = next(iter(self.entries))
        if names:
            name = names[number % len(names)]
            found = self.entries[name]
        elif self.any_task and task is not None and harness is None:
            name, found = task, self.entries[first].model_copy(update={"task": task})
        else:
            asked = " and ".join(f"{k} {v!r:.100}" for k, v in (("harness", harness), ("task", task)) if v is not None)
            raise InputError(f"Nothing is offered for {asked}. One of the {len(self.entries)} on offer is {first}.")
        if task_seed is not None and task_seed != found.seed:
            if found.components:
                raise InputError(f"The harness {name} pins its task's seed, so task_seed cannot change it.")
            found = found.model_copy(update={"seed": task_seed})
        return name, found
