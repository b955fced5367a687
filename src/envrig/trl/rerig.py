"""The callback that lets envrig's curriculum choose each row's harness, from the groups that TRL trains on."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from accelerate.utils import gather_object
from transformers import TrainerCallback

from envrig.api.keywords import Settings
from envrig.api.rigger import RiggerSettings
from envrig.api.rounds import RoundCurriculum
from envrig.api.settings import BudgetSettings, Count
from envrig.core.band import Band
from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.core.threads import Worker
from envrig.harness.spec import Harness
from envrig.interop.tokens.transcript import NAME
from envrig.trl.curriculum import Curriculum
from envrig.trl.rows import bare

T = TypeVar("T")
_FORMAT = 2
_KEY = "envrig"
_OPTIONS = {"max_rollouts", "rule", "background", *RiggerSettings.model_fields, *BudgetSettings.model_fields}


class _Schedule(Settings):
    every: Count
    limit: Count | None = None


class _LoopThread:
    """An event loop that keeps running while the trainer computes, so that a designer can work meanwhile."""

    def __init__(self) -> None:
        self._worker, self._runner, self._closed = Worker(), asyncio.Runner(), asyncio.Event()
        self._loop = self._worker.submit(self._runner.get_loop).result()
        self._worker.submit(self._runner.run, self._closed.wait())

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def call(self, function: Callable[..., T], *args: object) -> T:
        async def work() -> T:
            return function(*args)

        return self.run(work())

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closed.set)
        self._worker.submit(self._runner.close).result()
        self._worker.close()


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
        rows = self._rows = curriculum.rows
        tasks = {name: bare(harness) for name, harness in rows.harnesses.items()}
        settings = {**dict(rows.envs), **options, "metric": rows.metric, "band": band, "seed": trainer.args.seed}
        self._curriculum = RoundCurriculum(tasks, NAME, Path(trainer.args.output_dir, "envrig"), limit, **settings)
        self.results = self._curriculum.results
        """In the main process, the rows that each round drafted for, by the round's first step."""
        self._every, self._start, self._band = every, start, Band(*band)
        self._is_main = trainer.args.process_index == 0
        self._given: set[str] = set()
        """Rows that still play a harness that the user brought."""
        self._round: int | None = None
        self._batches = count()
        self._keys: dict[str, tuple[int, str]] = {}
        self._thread: _LoopThread | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        rows = self._rows.harnesses
        saved = state.stateful_callbacks.get(_KEY, {"format": _FORMAT, "rows": {}})
        if saved["format"] > _FORMAT:
            raise InputError(f"The checkpoint has format {saved['format']}, not {_FORMAT}. Upgrade envrig.")
        self._rows.replace({n: Harness.model_validate(row["harness"]) for n, row in saved["rows"].items() if n in rows})
        # Format 1 holds only each row's harness, which is then treated like one that the user brought.
        self._given = set(saved.get("given", [name for name, harness in rows.items() if harness.components]))
        self.close()
        self._rows.source, self._round = self, None
        if self._is_main:
            self._thread = _LoopThread()
            self._thread.run(self._curriculum.__aenter__())
            if "curriculum" in saved:
                self._thread.call(self._curriculum.restore, saved["curriculum"])

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        step = state.global_step
        if self._thread is None or step < self._start:
            return
        if (first := step - (step - self._start) % self._every) != self._round:
            outside = [name for name, rate in self._rows.latest.items() if not self._band.holds(rate)]
            self._round, self._given = first, self._given - set(outside)
            self._thread.call(self._curriculum.begin_round, first, outside)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """A checkpoint holds the trainer's state, so the curriculum comes back with the weights that it followed."""
        if control.should_save and self._thread:
            harnessed = {name: harness for name, harness in self._rows.harnesses.items() if harness.components}
            state.stateful_callbacks[_KEY] = {
                "format": _FORMAT,
                "rows": {name: {"harness": harness.model_dump(mode="json")} for name, harness in harnessed.items()},
                "given": sorted(self._given),
                "curriculum": self._thread.call(self._curriculum.state),
            }

    on_epoch_end = on_step_end

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.close()

    def close(self) -> None:
        self._rows.source = None
        if thread := self._thread:
            self._thread = None
            try:
                thread.run(self._curriculum.__aexit__(None, None, None))
            finally:
                thread.close()

    def draw_batch(self, names: Sequence[str]) -> Mapping[str, Harness]:
        """The harnesses of a batch's rows, the same in every process. `Curriculum.rollout` calls this."""
        everyone = list(dict.fromkeys(gather_object(list(names))))
        return dict(gather_object(self._thread.run(self._draw(everyone)) if self._thread else []))

    def report_batch(self, names: Sequence[str], episodes: Sequence[Episode]) -> set[str]:
        """Report a batch, and return the rows that earned a reward through a harness with no certificate."""
        groups = defaultdict(list)
        for name, episode in gather_object(list(zip(names, episodes, strict=True))):
            groups[name].append(episode)
        return set(gather_object(self._thread.run(self._report(groups)) if self._thread else []))

    async def _draw(self, names: Sequence[str]) -> list[tuple[str, Harness]]:
        batch, too_early = next(self._batches), self._round is None and self._curriculum.settles
        self._keys = {name: (batch, name) for name in names if name not in self._given and not too_early}
        drawn = [(name, await self._curriculum.draw(key, task=name)) for name, key in self._keys.items()]
        self._curriculum.save_round()
        return drawn

    async def _report(self, groups: Mapping[str, list[Episode]]) -> list[str]:
        refused = []
        for name, key in self._keys.items():
            rewarded = any(episode.verdict and (episode.won or episode.verdict.score) for episode in groups[name])
            if not await self._curriculum.report(key, groups[name]) and rewarded:
                refused.append(name)
        return refused
