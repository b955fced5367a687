"""Gathers what `diagnose` works from: episodes, references, roles and rules."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from envrig.api.demonstrations import read_demonstrations
from envrig.core.args import arg
from envrig.core.env import Env
from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.core.playthrough import describe
from envrig.core.types import Action, as_action
from envrig.diagnosis import EnvProfile
from envrig.diagnosis.stored import stored_profile, stored_references
from envrig.interop.logs import read_logs
from envrig.runtime.pool import EnvPool
from envrig.runtime.store import FILE_NAME, Store, run_folder

_OPENING = 200


@dataclass(slots=True)
class Inputs:
    """The episodes to diagnose, and what is known of their tasks and environment."""

    episodes: dict[str, Episode]
    references: dict[str, list[Action]]
    profile: EnvProfile
    answers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    skipped: Mapping[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    is_run: bool = False

    @classmethod
    def read(cls, path: Path, outcome: str | None) -> "Inputs":
        """From a run's folder, or a file or folder of logs."""
        folder = run_folder(path)
        if not (folder / FILE_NAME).is_file():
            log = read_logs(path, outcome)
            profile = EnvProfile().with_tools(log.tools)
            return cls(log.episodes, dict(log.references), profile, log.answers, log.skipped, list(log.warnings))
        if outcome:
            raise InputError(f"{arg('outcome', outcome)} is for logs. {folder} is a run, which holds its verdicts.")
        with closing(Store.read(folder)) as store:
            # A rig run's harnessed episodes show what its drafts did to the agent, which is no diagnosis of the tasks.
            episodes = store.episodes(purposes=["eval", "baseline"])
            if not episodes:
                raise InputError(f"{folder} holds no finished episode to diagnose.")
            return cls(episodes, stored_references(store), stored_profile(store), is_run=True)

    def add_profile(self, other: EnvProfile) -> None:
        """Add roles, rules and detectors. The new roles replace the old."""
        self.profile = self.profile.merged(other)

    def add_demonstrations(self, path: Path) -> None:
        """The shortest demonstration of each task becomes its reference."""
        demonstrations = read_demonstrations(path)
        tasks = {episode.task for episode in self.episodes.values()}
        if tasks.isdisjoint(demonstrations):
            raise InputError(
                f"{arg('demos', path)} has none for these tasks: it has {min(demonstrations)!r:.80}, and they are like "
                f'{min(tasks)!r:.80}. Give each demonstration its task\'s id as "task".'
            )
        self.references |= {task: min(demonstrations[task], key=len) for task in tasks & demonstrations.keys()}

    def add_environment(self, envs: EnvPool, seed: int) -> None:
        """Take the environment's roles and rules, and its `solution()` for each task that has no reference yet."""
        examples = {episode.task: episode for episode in self.episodes.values() if episode.error is None}
        problems = []
        with envs.lease() as acquire:
            env = acquire(envs.main.name)
            for task, episode in examples.items():
                try:
                    problems += self._add_task(env, task, episode, seed)
                except Exception as error:  # a log's task ids need not be the environment's
                    problems.append(f"{task!r:.80} could not be reset: {describe(error).splitlines()[-1]:.200}")
            secret = env.secret_solution
        if problems and len(problems) == len(examples):
            raise InputError(f"{arg('env', envs.main.name)} fits none of the episodes' tasks. {problems[0]}")
        if problems:
            self.warnings.append(f"{len(problems):,} tasks get no reference from the environment. {problems[0]}")
        if secret:
            self.warnings.append("The environment's solutions are secret, so they are not used as references.")

    def _add_task(self, env: Env, task: str, episode: Episode, seed: int) -> list[str]:
        """Returns why the task gives no reference, if its opening is not the episode's."""
        opening = env.reset(task, seed)
        self.add_profile(EnvProfile.of(env))
        if (
            self.is_run
            and env.deterministic
            and not episode.staged
            and opening.text[:_OPENING] not in episode.first.text
        ):
            return [f"{task!r:.80} opens differently. Give the {arg('task_seed')} and options that it was played with."]
        if task not in self.references and not env.secret_solution and (solution := env.solution()) is not None:
            self.references[task] = [as_action(action) for action in solution]
        return []
