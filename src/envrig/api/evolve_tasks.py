"""Which tasks an experiment trains on, and which it holds out."""

from collections.abc import Sequence
from contextlib import suppress

from envrig.api.environments import bare_tasks
from envrig.api.evolve_settings import EvolveSettings
from envrig.api.settings import listed
from envrig.core.args import arg
from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.rates import seed_of
from envrig.harness.spec import Harness
from envrig.runtime.pool import EnvPool

_USUAL = ("test", "held_out", "valid", "validation", "val", "dev", "eval")


def divide(envs: EnvPool, settings: EvolveSettings) -> tuple[list[Harness], dict[str, list[Harness]]]:
    """The training tasks, and the held-out ones by split."""
    source, chosen = envs.main, listed(settings.split)
    with envs.lease() as acquire:
        env = acquire(source.name)
        splits, declared = list(env.splits), env.held_out
        if splits == list(Env.splits) and declared is None and not settings.held_out:
            splits += _undeclared(env)
    if {"all", "train"} <= set(splits):  # `all` holds the held-out tasks too, as may the splits that filter it
        default, reserved = ["train"], [split for split in splits if split in (declared or ["test"])]
    elif declared is None:
        default, reserved = splits[:1], splits if chosen else splits[1:]
    else:
        default, reserved = [split for split in splits if split not in declared], list(declared)
    held = listed(settings.held_out) or [split for split in reserved if split not in chosen]
    if not held:
        raise InputError(
            f"{source.name} has no split left to hold out (it has {', '.join(splits)}). Name one with "
            f"{arg('held_out')}, or add one to the environment's `splits`."
        )
    if not chosen and not settings.task and not (chosen := [split for split in default if split not in held]):
        raise InputError(
            f"{source.name} has no split left to train on, with {', '.join(held)} held out. Give {arg('split')}."
        )
    train = _sample(bare_tasks(envs, source, settings.replace(split=chosen)), settings.sample)
    held_out = {split: bare_tasks(envs, source, settings.replace(split=split, task=(), limit=None)) for split in held}
    trained = {bare.task for bare in train}
    for split, tasks in held_out.items():
        if both := [bare.task for bare in tasks if bare.task in trained]:
            raise InputError(
                f"{len(both):,} of the tasks to train on, such as {both[0]!r}, are in the held-out split {split!r}, so "
                f"its result would mean nothing. Choose {arg('split')}, {arg('task')} and {arg('held_out')} so that "
                "they share no task."
            )
    return train, {split: _sample(tasks, settings.held_out_sample) for split, tasks in held_out.items()}


def _undeclared(env: Env) -> list[str]:
    """The first usual name for a held-out split under which the environment has tasks that `train` lacks."""
    for split in _USUAL:
        with suppress(Exception):  # `tasks` refuses an unknown name in its own way
            if set(env.tasks(split)) - set(env.tasks(Env.splits[0])):
                return [split]
    return []


def _sample(tasks: Sequence[Harness], size: int | None) -> list[Harness]:
    """A draw that is the same in every run. Splits tend to be sorted by kind, so their first few are no sample."""
    drawn = set(sorted((bare.task for bare in tasks), key=seed_of)[:size])
    return [bare for bare in tasks if bare.task in drawn]
