"""The callback that rigs a curriculum's tasks again as the model learns."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object
from transformers import TrainerCallback

from envrig.api.keywords import Settings
from envrig.api.rig_result import RigResult
from envrig.api.rigging import RigSettings, rig
from envrig.api.settings import Count, RunSettings
from envrig.core.band import Band
from envrig.core.errors import InputError
from envrig.core.rates import seed_of
from envrig.core.session import Agent, Session
from envrig.harness.spec import Harness
from envrig.trl.curriculum import Curriculum, bare
from envrig.trl.policy import NAME, Policy, Transcript

_FORMAT = 1
_KEY = "envrig"
_SAMPLING = ("temperature", "top_p", "top_k", "max_completion_length", "generation_kwargs", "chat_template_kwargs")
_FOR_RIG = {"model_options", "concurrency", "max_tokens", "max_cost", "progress"}
_FOR_RIG |= RigSettings.model_fields.keys() - {*RunSettings.model_fields, "baseline"}


class _Schedule(Settings):
    every: Count
    limit: Count | None = None


class Rerig(TrainerCallback):
    """At step `start` and `every` steps after it, runs `envrig.rig` with the model in training as the agent."""

    def __init__(
        self,
        curriculum: Curriculum,
        trainer: Any,
        *,
        every: int,
        start: int = 0,
        limit: int | None = None,
        band: Sequence[float] = (0.3, 0.7),
        **options: Any,
    ) -> None:
        if unknown := options.keys() - _FOR_RIG:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        _Schedule.of({"every": every, "limit": limit})
        self.results: dict[int, list[RigResult]] = {}
        """What this process's `rig` runs returned, by step."""
        self._curriculum, self._trainer = curriculum, trainer
        self._every, self._start, self._limit = every, start, limit
        self._band, self._options = Band(*band), options
        self._rigged_at: dict[str, int] = {}

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        saved = state.stateful_callbacks.get(_KEY, {"format": _FORMAT, "rows": {}})
        if saved["format"] != _FORMAT:
            raise InputError(f"The checkpoint has format {saved['format']}, not {_FORMAT}. Upgrade envrig.")
        rows = {name: row for name, row in saved["rows"].items() if name in self._curriculum._rows}
        self._rigged_at = {name: row["step"] for name, row in rows.items()}
        self._curriculum._assign({name: Harness.model_validate(row["harness"]) for name, row in rows.items()})

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        step = state.global_step
        if step < self._start or (step - self._start) % self._every:
            return
        due = self._due()
        found = self._rig(due[args.process_index :: args.world_size], step)
        self._curriculum._assign(dict(gather_object(list(found.items()))))
        self._curriculum._latest.clear()
        self._rigged_at |= dict.fromkeys(due, step)
        rows = {
            name: {"step": at, "harness": self._curriculum._rows[name].model_dump(mode="json")}
            for name, at in self._rigged_at.items()
        }
        # A checkpoint holds the trainer's state, so the rows come back with the weights that they were rigged for.
        state.stateful_callbacks[_KEY] = {"format": _FORMAT, "rows": rows}

    def _due(self) -> list[str]:
        """The rows that have waited longest, but for those that training itself has just found in the band."""
        latest = self._curriculum._latest
        rows = [name for name in self._curriculum._rows if name not in latest or not self._band.holds(latest[name])]
        return sorted(rows, key=lambda name: (self._rigged_at.get(name, -1), name not in latest))[: self._limit]

    def _rig(self, names: Sequence[str], step: int) -> dict[str, Harness]:
        """The harness that each row gets. A row on which the rigger gives up keeps the one that it has."""
        alike: defaultdict[str, dict[str, Harness]] = defaultdict(dict)
        for name in names:
            one = bare(self._curriculum._rows[name])
            alike[json.dumps(one.model_dump(exclude={"task"}), sort_keys=True)][name] = one
        found: dict[str, Harness] = {}
        for rows in alike.values():
            result = self._run(list(rows.values()), step)
            self.results.setdefault(step, []).append(result)
            rigged = {harness.task: harness for harness in result.harnesses}
            settled = {task.task for task in result.tasks if task.outcome != "gave_up"}
            found |= {name: rigged.get(one.task, one) for name, one in rows.items() if one.task in settled}
        return found

    def _run(self, tasks: Sequence[Harness], step: int) -> RigResult:
        setup, envs, args = self._curriculum._setup, self._curriculum._envs, self._trainer.args
        first = tasks[0]
        main = envs.source(first.env)
        return rig(
            env=[main.target, *(source.target for source in envs.sources if source.name != main.name)],
            options={**first.options, **setup.options},
            task=[one.task for one in tasks],
            task_seed=first.seed,
            success_at=setup.success_at if first.success_at is None else first.success_at,
            max_steps=setup.max_steps,
            timeout=setup.timeout,
            metric=setup.metric,
            agent=self._agent(step),
            band=(self._band.low, self._band.high),
            seed=seed_of(args.seed, step),
            runs=Path(args.output_dir, "envrig", f"step-{step}"),
            **{"concurrency": args.generation_batch_size // args.world_size, **self._options},
        )

    def _agent(self, step: int) -> Agent:
        policy = Policy(self._trainer, self._curriculum._setup.action_format)

        async def agent(session: Session) -> None:
            with policy.sampler.seat():
                await Transcript(policy).play(session)

        # A run resumes if its agent has the same name, and another training's episodes must not count as this one's.
        weights = [float(weight.detach().norm(dtype=torch.float32)) for weight in self._trainer.model.parameters()]
        sampling = [getattr(self._trainer.args, name) for name in _SAMPLING]
        agent.__name__ = f"{NAME} at step {step} #{seed_of(weights, sampling, policy.action_format):08x}"
        return agent
