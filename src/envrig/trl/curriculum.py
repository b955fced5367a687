"""Tasks or harnesses as the dataset, the rollouts and the reward of a `GRPOTrainer`."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, Self

from accelerate.utils import gather_object
from datasets import Dataset

from envrig.api.environments import bare_tasks, chosen_harnesses, open_envs
from envrig.api.keywords import signature_of
from envrig.api.settings import ActionFormat, EnvSettings, HarnessArg, Metric, Several, TaskSettings
from envrig.core.episode import Episode, Stop
from envrig.core.errors import InputError
from envrig.core.rates import seed_of
from envrig.harness.spec import Harness
from envrig.models.chat import Message
from envrig.runtime.error_limit import ErrorLimit
from envrig.runtime.runner import harness_id
from envrig.trl.batch import play_batch, token_columns
from envrig.trl.policy import Policy
from envrig.trl.rows import Rows, bare

_log = logging.getLogger("envrig.trl")


class _Settings(TaskSettings):
    harness: Several[HarnessArg] | None = None
    action_format: ActionFormat = "tools"
    metric: Metric = "success"


class Curriculum:
    """Gives a `GRPOTrainer` its `dataset`, its `rollout` function and its `reward` function.

    A row of `dataset` is only a name. Its harness is looked up when it is played, so that `Rerig` can change it.
    """

    __signature__ = signature_of(_Settings)

    def __init__(self, **options: Any) -> None:
        """Takes `harness`, `action_format`, `metric`, and the keywords of `evaluate` for environments and tasks."""
        self._setup = _Settings.of(options)
        given = [one for _, one in chosen_harnesses(self._setup.harness, self._setup)]
        self._envs = open_envs(self._setup, given, choices=self._setup.action_format == "choice")
        try:
            for one in given:
                self._envs.source(one.env)
            rows = given or bare_tasks(self._envs, self._envs.main, self._setup)
        except BaseException:
            self._envs.close()
            raise
        named = {f"{one.task} ({harness_id(one)})" if given else one.task: one for one in rows}
        self.rows = Rows(named, self._setup.as_a(EnvSettings), self._setup.metric)
        """What `Rerig` reads and changes."""
        self._held_out: dict[str, Harness] = {}
        self._errors = ErrorLimit()
        self._warned: set[str] = set()
        self.dataset = _dataset(named)

    @property
    def harnesses(self) -> tuple[Harness, ...]:
        """What each row of `dataset` plays now. A bare task is a harness with no components."""
        return tuple(self.rows.harnesses.values())

    def held_out(self, split: str | Sequence[str], limit: int | None = None) -> Dataset:
        """An `eval_dataset` of bare tasks, which are never rigged."""
        tasks = bare_tasks(self._envs, self._envs.main, self._setup.replace(split=split, task=(), limit=limit))
        if shared := {one.task for one in tasks} & {one.task for one in self.harnesses}:
            raise InputError(f"The split {split!r} is not held out: {min(shared)!r} is also trained on.")
        self._held_out |= (rows := {one.task: one for one in tasks})
        return _dataset(rows)

    def rollout(self, prompts: Sequence[Sequence[Message]], trainer: Any) -> dict[str, Any]:
        """The trainer's `rollout_func`."""
        if trainer.tools:
            raise InputError("The environment brings the tools. Give GRPOTrainer no tools or environment_factory.")
        training = trainer.model.training
        names = [self._name(prompt) for prompt in prompts]
        if source := self.rows.source if training else None:
            self.rows.harnesses.update(source.draw_batch(names))
        harnesses = [self.rows.harnesses.get(name) or self._held_out[name] for name in names]
        # A group's members may be in different processes, so its seed comes from what they all know.
        seeds = [seed_of(trainer.args.seed, trainer.state.global_step if training else None, name) for name in names]
        policy = Policy(trainer, self._setup.action_format)
        played = play_batch(self._envs, policy, list(zip(harnesses, seeds, strict=True)))
        episodes = [episode for episode, _ in played]
        self._review(names, episodes, training)
        if source and (refused := source.report_batch(names, episodes)):
            episodes = [
                _masked(episode) if name in refused else episode for name, episode in zip(names, episodes, strict=True)
            ]
            played = [one._replace(episode=episode) for one, episode in zip(played, episodes, strict=True)]
        tokens = token_columns(played, trainer.eos_token_ids[0], with_logprobs=trainer.args.use_vllm)
        return {**tokens, "episode": episodes, "harness": harnesses}

    def reward(
        self, episode: Sequence[Episode], harness: Sequence[Harness], log_metric: Callable[[str, float], None], **_: Any
    ) -> list[float | None]:
        """The trainer's reward function. TRL leaves a None out of its group's mean and deviation."""
        for one, around in zip(episode, harness, strict=True):
            log_metric("envrig/errors", float(one.error is not None))
            log_metric("envrig/harnessed", float(bool(around.components)))
            if one.verdict:
                log_metric("envrig/success", float(one.won))
                log_metric("envrig/steps", len(one.steps))
                log_metric("envrig/context_full", float(one.stop is Stop.CONTEXT))
        return [self._value(one) for one in episode]

    def close(self) -> None:
        if self.rows.source:
            self.rows.source.close()
        self._envs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _name(self, prompt: object) -> str:
        match prompt:
            case [{"content": str(name)}] if name in self.rows.harnesses or name in self._held_out:
                return name
        raise InputError(f"{prompt!r:.200} is no row of this Curriculum. Use its dataset, with the prompts unchanged.")

    def _value(self, episode: Episode) -> float | None:
        return episode.reward(self._setup.metric) if episode.verdict else None

    def _review(self, names: Sequence[str], episodes: Sequence[Episode], training: bool) -> None:
        """Note errors and rewards. Every process reads the results of all, so that they go on with the same rows."""
        for episode in episodes:
            for warning in episode.warnings:
                self._warn(warning)
        own = [(name, self._value(e), e.error, e.harness_broke) for name, e in zip(names, episodes, strict=True)]
        values = defaultdict(list)
        broken = set()
        for name, value, error, harness_broke in gather_object(own):
            if stop := self._errors.record(error, harness_broke):
                raise stop
            if harness_broke:
                self._warn(f"{name}: the harness broke and has lost its certificate; the task goes on bare. {error}")
                broken.add(name)
            elif error:
                self._warn(f"{name}: an episode broke, and is masked. {error}")
            else:
                values[name].append(value)
        rows = self.rows
        if training:
            rows.latest |= {name: fmean(group) for name, group in values.items() if name in rows.harnesses}
        rows.replace({name: bare(rows.harnesses[name]) for name in broken})

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _log.warning("%s", message)


def _masked(episode: Episode) -> Episode:
    return replace(
        episode, verdict=None, error=episode.error or "The harness has no certificate, so it teaches nothing."
    )


def _dataset(rows: Mapping[str, Harness]) -> Dataset:
    prompts = [[{"role": "user", "content": name}] for name in rows]
    return Dataset.from_dict({"prompt": prompts, "task": [harness.task for harness in rows.values()]})
