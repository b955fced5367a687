"""`envrig check` and `envrig play`: certify or play one harness, without an agent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

from pydantic import Field, PlainValidator

from envrig.api.environments import open_envs
from envrig.api.keywords import Option, takes
from envrig.api.settings import EnvSettings, HarnessArg, PathArg, RunSettings, Whole
from envrig.certify import Check, certify
from envrig.core.args import arg
from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.core.playthrough import Playthrough
from envrig.core.types import Choice
from envrig.harness.build import build
from envrig.harness.spec import Harness
from envrig.runtime.tasks import read_harnesses


class CheckSettings(EnvSettings):
    harness: Annotated[HarnessArg, Option("a `Harness`, or its file", cli=False)] = Field(kw_only=False)


class PlaySettings(EnvSettings):
    actions: Annotated[Sequence[Choice], PlainValidator(list), Option("the actions to take", cli=False)] = Field(
        kw_only=False
    )
    task: Annotated[str | None, Option("the task (default: the harness's)")] = None
    harness: Annotated[HarnessArg | None, Option("play through this harness", metavar="FILE")] = None
    task_seed: Annotated[Whole | None, Option("the environment's seed (default: the harness's, or 0)")] = None
    seed: Annotated[Whole, Option("the contracts' seed")] = 0


@takes(CheckSettings, ignoring=RunSettings.model_fields)
def check(settings: CheckSettings) -> Check:
    """Check that a harness is valid and can be won, at the dial setting that it states."""
    one = _one(settings.harness)
    with open_envs(settings, [one]) as envs:
        return certify(one, envs)


@takes(PlaySettings, ignoring=RunSettings.model_fields)
def play(settings: PlaySettings) -> Episode:
    """Play one episode of a task or a harness with fixed actions."""
    with playing(settings) as episode:
        episode.step_through(settings.actions)
        return episode.finish()


@contextmanager
def playing(settings: PlaySettings) -> Iterator[Playthrough]:
    """An episode to step through. A `task` given with a harness puts its components around that task."""
    task = settings.task
    given = None if settings.harness is None else _one(settings.harness, templates=task is not None)
    with open_envs(settings, [given] if given and given.env else []) as envs, envs.lease() as acquire:
        if given and not given.env:
            given = given.model_copy(update={"env": envs.main.name})
        if given is None:
            if task is None:
                env = acquire(envs.main.name)
                raise InputError(f"Give {arg('task')} or {arg('harness')}. One task is: {env.tasks(env.splits[0])[0]}")
            given = Harness(env=envs.main.name, task=task)
        with build(given, acquire, settings.seed) as env:
            yield Playthrough(env, task or given.task, given.seed if settings.task_seed is None else settings.task_seed)


def _one(harness: Harness | PathArg, *, templates: bool = False) -> Harness:
    (_, one), *more = read_harnesses([harness], templates=templates)
    if more:
        raise InputError(f"{harness} holds {len(more) + 1} harnesses. Name one file.")
    return one
