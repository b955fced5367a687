"""`envrig check` and `envrig play`: one harness, and no agent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Unpack

from envrig.api.environments import open_envs, read_harnesses
from envrig.api.options import EnvOptions, PathArg, Setup
from envrig.certify import Check, certify
from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.core.playthrough import Playthrough
from envrig.core.types import Choice
from envrig.harness.build import build
from envrig.harness.spec import Harness


def check(harness: Harness | PathArg, **options: Unpack[EnvOptions]) -> Check:
    """Certify a harness at its dial."""
    one = _one(harness)
    with open_envs(Setup.of(options), [one]) as envs:
        return certify(one, envs)


def play(
    actions: Sequence[Choice],
    *,
    task: str | None = None,
    harness: Harness | PathArg | None = None,
    task_seed: int | None = None,
    seed: int = 0,
    **options: Unpack[EnvOptions],
) -> Episode:
    """One episode of a task or a harness, from fixed actions. `seed` seeds the contracts."""
    with playing(task, harness, task_seed, seed, Setup.of(options)) as episode:
        episode.step_through(actions)
        return episode.finish()


@contextmanager
def playing(
    task: str | None, harness: Harness | PathArg | None, task_seed: int | None, seed: int, setup: Setup
) -> Iterator[Playthrough]:
    """An episode to step through. A `task` given with a harness puts its components around that task."""
    given = None if harness is None else _one(harness)
    with open_envs(setup, [given] if given else []) as envs, envs.lease() as acquire:
        if given is None:
            if task is None:
                env = acquire(envs.main.name)
                raise InputError(f"Give --task or --harness. One task is: {env.tasks(env.splits[0])[0]}")
            given = Harness(env=envs.main.name, task=task)
        with build(given, acquire, seed) as env:
            yield Playthrough(env, task or given.task, given.seed if task_seed is None else task_seed)


def _one(harness: Harness | PathArg) -> Harness:
    (_, one), *more = read_harnesses([harness])
    if more:
        raise InputError(f"{harness} holds {len(more) + 1} harnesses. Name one file.")
    return one
