"""The training loop: draw harnesses from a curriculum, play them, report the episodes, and update the trainer."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from envrig.core.args import arg
from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.curriculum.config import RigConfig
from envrig.curriculum.loop import BaseCurriculum
from envrig.curriculum.metered import MeteredPool
from envrig.curriculum.storage import Storage
from envrig.runtime.error_limit import ErrorLimit
from envrig.runtime.pool import EnvPool
from envrig.runtime.runner import Runner, all_of, harness_id
from envrig.train.baselines import Filtered, FixedHarnesses, Learnability, PrefixSampling
from envrig.train.config import Arm, ExperimentConfig, Spent
from envrig.train.progress import Progress, read_progress, write_progress
from envrig.train.trainer import GroupPlayer, Sampler, Trainer

TrainerFactory: TypeAlias = Callable[[Arm, int], tuple[Trainer, GroupPlayer]]
"""Makes the trainer of an arm and a seed, and the player of its groups."""


@dataclass(frozen=True, slots=True)
class Method:
    """How an experiment's agent learns."""

    name: str
    folder: str
    """The subfolder of the run in which trained agents are saved."""
    trainer: TrainerFactory
    rigging: Callable[[EnvPool], RigConfig]
    """Makes the config of the rigged arm's curriculum, given the pool in which it replays and checks."""


class Training:
    """Trains one arm with one seed, resuming from any progress in the run store."""

    def __init__(self, experiment: ExperimentConfig, method: Method, runner: Runner, arm: Arm, seed: int) -> None:
        self.trainer, self.player = method.trainer(arm, seed)
        self._experiment, self._store, self._arm, self._seed = experiment, runner.store, arm, seed
        self._envs = MeteredPool(runner.envs, experiment.solutions)
        self.curriculum = self._sampler(method)
        self._progress = Progress()
        if stored := read_progress(runner.store, arm, seed, [bare.task for bare in experiment.tasks_of(arm)]):
            self._progress, self._envs.steps = stored, int(stored.spent.search_steps)
            self.trainer.restore(stored.trainer)
            self.curriculum.restore(stored.curriculum)
        self._errors = ErrorLimit()

    async def train(self, steps: int) -> Spent:
        """Train until `steps` are used in all. The agent never takes a step beyond the experiment's budget."""
        progress, began = self._progress, self._progress.groups
        while (spent := self._charged()) < steps:
            if not (budgets := await self.player.budgets(steps - spent, self._experiment.steps - spent)):
                break
            judged = await self._batch(budgets)
            if judged and self.player.saves_every_batch:
                self._save()
            await asyncio.sleep(0)  # an inline environment never yields, and Ctrl-C is handled only here
        if progress.groups > began:
            self._save()
        return progress.spent

    def _sampler(self, method: Method) -> Sampler:
        experiment, arm = self._experiment, self._arm
        tasks = experiment.tasks_of(arm)
        common = tasks, self._seed, experiment.metric
        match arm:
            case "filtered":
                return Filtered(*common)
            case "learnability":
                return Learnability(*common)
            case "prefix":
                return PrefixSampling(*common, self._envs)
            case "harnessed":
                return FixedHarnesses(*common, experiment.harnesses)
        config = method.rigging(self._envs)
        if arm != "rigged":
            config = replace(config, diagnoses=False) if arm == "untargeted" else replace(config, designer=None)
        storage = Storage(self._store, label=f"{arm}-seed{self._seed}")
        return BaseCurriculum(config, {bare.task: bare for bare in tasks}, storage, seed=self._seed)

    def _charged(self) -> int:
        spent = self._progress.spent
        return int(spent.agent_steps + self._experiment.counts_all_steps * (spent.replay_steps + spent.search_steps))

    async def _batch(self, budgets: Sequence[int]) -> bool:
        """Draw, play, report and train on one batch of groups. Return whether any episode had steps and a verdict."""
        curriculum, progress = self.curriculum, self._progress
        numbers = range(progress.groups + 1, progress.groups + 1 + len(budgets))
        harnesses = [await curriculum.draw(number) for number in numbers]
        played = await all_of(map(self.player.play, harnesses, numbers, budgets))
        episodes = list(self.player.played)
        groups = [await curriculum.report(number, group) for number, group in zip(numbers, played, strict=True)]
        await self.trainer.update(groups)
        progress.groups += len(budgets)
        progress.trained |= {harness_id(harness) for harness, group in zip(harnesses, groups, strict=True) if group}
        self._add_spending(self.player.played)
        self.player.played.clear()
        return self._check_batch(episodes)

    def _add_spending(self, episodes: Sequence[Episode]) -> None:
        spent = self._progress.spent
        self._progress.spent = Spent(
            agent_steps=spent.agent_steps + sum(len(episode.steps) for episode in episodes),
            replay_steps=spent.replay_steps + sum(len(episode.staged) for episode in episodes),
            search_steps=self._envs.steps,
            episodes=spent.episodes + sum(episode.error is None for episode in episodes),
            errors=spent.errors + sum(episode.error is not None for episode in episodes),
            environments=len(self._progress.trained),
        )

    def _check_batch(self, episodes: Sequence[Episode]) -> bool:
        """Whether a batch has anything to learn from. Too many in a row without it stop the training."""
        if any(episode.steps and episode.verdict for episode in episodes):
            self._errors.record(None)
            return True
        errors = [episode.error for episode in episodes if episode.error]
        if stop := self._errors.record(errors[-1] if errors else "no step"):
            raise stop if errors else _took_no_step(episodes)
        return False

    def _save(self) -> None:
        self._progress.trainer, self._progress.curriculum = self.trainer.state(), self.curriculum.state()
        write_progress(self._store, self._arm, self._seed, self._progress)


def _took_no_step(episodes: Sequence[Episode]) -> InputError:
    message = "The agent took no step on many tasks in a row, so there is nothing to learn from."
    if episodes and episodes[-1].first.choices is None:
        message += (
            f" The learner or an hf: agent picks among an observation's `choices`, and {episodes[-1].task} offers "
            f"none: in its place, give {arg('agent')} a model or py:FILE:NAME."
        )
    return InputError(message)
