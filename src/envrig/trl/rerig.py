"""The callback that lets envrig's curriculum choose each row's harness, from the groups that TRL trains on."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from accelerate.utils import gather_object
from transformers import TrainerCallback

from envrig.api import curriculum as api
from envrig.api.keywords import Settings
from envrig.api.rig_result import RigResult, result_of, save_accepted
from envrig.api.rigger import RiggerSettings
from envrig.api.settings import BudgetSettings, Count, EnvSettings
from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.core.threads import Worker
from envrig.curriculum.outcome import Outcome
from envrig.harness.spec import Harness
from envrig.trl.curriculum import Curriculum, bare
from envrig.trl.policy import NAME

T = TypeVar("T")
_FORMAT = 2
_KEY = "envrig"
_OPTIONS = {"max_rollouts", "rule", *RiggerSettings.model_fields, *BudgetSettings.model_fields}


class _Schedule(Settings):
    every: Count
    limit: Count | None = None


class Rerig(TrainerCallback):
    """Reports every training group to an `envrig.Curriculum`, and plays the harnesses that it draws.

    A round begins at step `start` and every `every` steps after it. In a round, up to `limit` rows get a new draft.
    """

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
        if unknown := options.keys() - _OPTIONS:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        _Schedule.of({"every": every, "limit": limit})
        self.results: dict[int, list[RigResult]] = {}
        """In the main process, the rows that each round drafted for, by the round's first step."""
        self._rows, self._every, self._start, self._limit = curriculum, every, start, limit
        self._folder = Path(trainer.args.output_dir, "envrig")
        shared = {name: getattr(curriculum._setup, name) for name in (*EnvSettings.model_fields, "metric")}
        self._curriculum = api.Curriculum(**shared, **options, band=band, seed=trainer.args.seed, runs=self._folder)
        self._is_main = trainer.args.process_index == 0
        self._given: set[str] = set()
        """Rows that still play a harness that the user brought."""
        self._round: int | None = None
        self._drafted: dict[str, Outcome] = {}
        self._batches = count()
        self._keys: dict[str, tuple[int, str]] = {}
        self._loop: tuple[Worker, asyncio.Runner] | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        rows = self._rows._rows
        saved = state.stateful_callbacks.get(_KEY, {"format": _FORMAT, "rows": {}})
        if saved["format"] > _FORMAT:
            raise InputError(f"The checkpoint has format {saved['format']}, not {_FORMAT}. Upgrade envrig.")
        self._rows._assign({n: Harness.model_validate(row["harness"]) for n, row in saved["rows"].items() if n in rows})
        # Format 1 holds only each row's harness, which is then treated like one that the user brought.
        self._given = set(saved.get("given", [name for name, harness in rows.items() if harness.components]))
        self.close()
        self._rows._rerig = self
        if self._is_main:
            self._loop = Worker(), asyncio.Runner()
            self._call(self._curriculum._open({name: bare(harness) for name, harness in rows.items()}, NAME))
            if "curriculum" in saved:
                self._curriculum.restore(saved["curriculum"])

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        step = state.global_step
        if not self._is_main or step < self._start:
            return
        if (first := step - (step - self._start) % self._every) != self._round:
            self._round, self._drafted = first, {}
            band, latest = self._curriculum._config.band, self._rows._latest
            outside = [name for name in latest if not band.holds(latest[name])]
            self._given -= set(outside)
            for name in outside[: self._limit] if self._curriculum._config.rule.settles else ():
                self._curriculum._reopen(name)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """A checkpoint holds the trainer's state, so the curriculum comes back with the weights that it followed."""
        if control.should_save and self._loop:
            harnessed = {name: harness for name, harness in self._rows._rows.items() if harness.components}
            state.stateful_callbacks[_KEY] = {
                "format": _FORMAT,
                "rows": {name: {"harness": harness.model_dump(mode="json")} for name, harness in harnessed.items()},
                "given": sorted(self._given),
                "curriculum": self._curriculum.state(),
            }

    on_epoch_end = on_step_end

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.close()

    def close(self) -> None:
        self._rows._rerig = None
        if self._loop:
            self._call(self._curriculum.__aexit__(None, None, None))
            (worker, runner), self._loop = self._loop, None
            worker.submit(runner.close).result()
            worker.close()

    def _draw(self, names: Sequence[str]) -> dict[str, Harness]:
        """The harnesses of a batch's rows, the same in every process."""
        everyone = list(dict.fromkeys(gather_object(list(names))))
        return dict(self._on_main(lambda: self._draw_all(everyone)))

    def _report(self, names: Sequence[str], episodes: Sequence[Episode]) -> set[str]:
        """Report a batch, and return the rows that earned a reward through a harness with no certificate."""
        groups = defaultdict(list)
        for name, episode in gather_object(list(zip(names, episodes, strict=True))):
            groups[name].append(episode)
        return set(self._on_main(lambda: self._report_all(groups)))

    async def _draw_all(self, names: Sequence[str]) -> list[tuple[str, Harness]]:
        batch, drawn = next(self._batches), []
        waits = self._round is None and self._curriculum._config.rule.settles
        self._keys = {name: (batch, name) for name in names if name not in self._given and not waits}
        for name, key in self._keys.items():
            room = self._limit is None or len(self._drafted) < self._limit
            calls = self._curriculum._named(name).state.designer_calls
            drawn.append((name, await self._curriculum.draw(key, task=name, design=self._round is not None and room)))
            self._note(name, calls)
        return drawn

    async def _report_all(self, groups: dict[str, list[Episode]]) -> list[str]:
        refused = []
        for name, key in self._keys.items():
            rewarded = any(episode.verdict and (episode.won or episode.verdict.score) for episode in groups[name])
            if not await self._curriculum.report(key, groups[name]) and rewarded:
                refused.append(name)
        return refused

    def _note(self, name: str, calls_before: int) -> None:
        """Add a row that has just been drafted for, or has settled, to the round's result."""
        curriculum, task = self._curriculum, self._curriculum._named(name)
        is_new = curriculum._config.rule.settles or task.state.designer_calls > calls_before
        if self._round is not None and task.outcome and is_new:
            self._drafted[name], folder = task.outcome, self._folder / f"step-{self._round}"
            save_accepted(task.outcome, folder)
            self.results[self._round] = [
                result_of(self._drafted.values(), {}, curriculum._config, curriculum._rigger, folder)
            ]

    def _on_main(self, work: Callable[[], Coroutine[Any, Any, list[T]]]) -> list[T]:
        return list(gather_object(self._call(work()) if self._is_main else []))

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        """The curriculum lives on one event loop, in a thread, since a notebook's own thread already runs a loop."""
        assert self._loop
        worker, runner = self._loop
        return worker.submit(lambda: runner.run(work)).result()
