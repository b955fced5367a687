"""The taskset: one task for each group that the curriculum is to draw, or the tasks of a held-out split."""

from collections.abc import Iterator
from itertools import count
from typing import Any
from uuid import uuid4

import verifiers.v1 as vf
from pydantic import PositiveFloat, PositiveInt

from envrig.api.environments import bare_tasks, open_envs
from envrig.api.settings import FreeActionFormat, TaskSettings

_PROMPT = "envrig writes the prompt when the episode starts."


class EnvrigConfig(vf.TasksetConfig):
    url: str = "http://127.0.0.1:8000"
    """The address of `envrig serve --curriculum`. Its token is read from ENVRIG_SERVE_TOKEN."""
    env: list[str] | str | None = None
    """The environment, as the server was given it. A built-in name may be left out."""
    options: dict[str, Any] = {}  # noqa: RUF012
    """Those options of the environment that name this machine's files."""
    patience: PositiveFloat | None = None
    """Seconds to keep trying while the server is away."""
    action_format: FreeActionFormat = "tools"
    """How the model gives its actions."""
    group_size: PositiveInt | None = None
    """The trainer's rollouts for each task. By default, the server's --group-size."""
    held_out: str | None = None
    """Play the bare tasks of this split of `env`, and report nothing. For evaluation."""


class EnvrigData(vf.TaskData):
    group: str | None = None
    """The key under which the task's rollouts draw their harness and report."""
    held_out: dict[str, Any] | None = None
    """In place of a group, a harness with no components."""


class EnvrigTask(vf.Task[EnvrigData]):
    pass


class EnvrigTaskset(vf.Taskset[EnvrigTask, EnvrigConfig]):
    """A group's harness is drawn when its first rollout starts, so a task that waits or is skipped costs nothing."""

    def __init__(self, config: EnvrigConfig) -> None:
        super().__init__(config)
        self.INFINITE = config.held_out is None

    def load(self) -> Iterator[EnvrigTask]:
        config = self.config
        if config.held_out is None:
            launch = uuid4().hex[:12]  # a restarted trainer must not reuse the keys of groups that are over
            groups = (f"{launch}-{number}" for number in count())
            return (EnvrigTask(EnvrigData(name=key, prompt=_PROMPT, group=key), config.task) for key in groups)
        settings = TaskSettings.of({"env": config.env, "options": config.options, "split": config.held_out})
        with open_envs(settings) as envs:
            tasks = bare_tasks(envs, envs.main, settings)
        rows = (EnvrigData(name=bare.task, prompt=_PROMPT, held_out=bare.model_dump(mode="json")) for bare in tasks)
        return (EnvrigTask(row, config.task) for row in rows)
