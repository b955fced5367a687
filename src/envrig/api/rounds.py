"""`envrig.Curriculum` for a trainer that has its own rows, and that limits drafting to rounds."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from copy import copy
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from envrig.api.curriculum import Curriculum
from envrig.api.report import leave_report
from envrig.api.rig_result import RigResult, result_of, save_accepted
from envrig.api.rigger import rule_for
from envrig.core.episode import Episode
from envrig.curriculum.outcome import Outcome
from envrig.curriculum.rollouts import Setting
from envrig.curriculum.task import Task
from envrig.harness.spec import Harness
from envrig.runtime.keys import EpisodeKey
from envrig.runtime.ledger import Ledger, LimitReached, Spending
from envrig.runtime.runner import note_harness
from envrig.runtime.store import FILE_NAME, Store


@dataclass(slots=True)
class _Round:
    step: int
    folder: Path
    spent_before: Sequence[Spending]
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """Of the rows that it has drafted for."""
    drafting: set[str] = field(default_factory=set)
    unsaved: dict[str, Mapping[str, Episode]] = field(default_factory=dict)
    """For each outcome that is not yet in the folder, the episodes that its draft was written from."""


class RoundResults(dict[int, list[RigResult]]):
    """Lists the rounds that drafted for a row, by their first step. Any other round that has begun has no tasks."""

    def __init__(self) -> None:
        super().__init__()
        self.empty: dict[int, RigResult] = {}

    def __missing__(self, step: int) -> list[RigResult]:
        return [self.empty[step]]


class RoundCurriculum(Curriculum):
    """Writes drafts only inside a round, for at most `limit` rows. The caller keeps `state()` with its weights.

    `rows` are bare harnesses by name. A round's drafts are saved as a run of their own, in `folder`/step-N.
    """

    def __init__(
        self, rows: Mapping[str, Harness], agent: str, folder: Path, limit: int | None, **settings: Any
    ) -> None:
        super().__init__(**settings, runs=folder)
        given = self._settings
        self.settles = rule_for(given.rule, given.objective).settles
        """Whether a row keeps its first outcome until a round reopens it."""
        if "background" not in given.model_fields_set:
            self._settings = given.replace(background=given.designer not in (None, "search") and not self.settles)
        self.results = RoundResults()
        self._rows, self._agent, self._rounds_folder, self._limit = rows, agent, folder, limit
        self._round: _Round | None = None
        self._settled: dict[str, Outcome] = {}
        self._spent_out = False

    async def __aenter__(self) -> Self:
        await self._open(self._rows, self._agent)
        self._round = None
        return self

    async def __aexit__(self, *error: Any) -> None:
        try:
            self._end_round()
        finally:
            await super().__aexit__(*error)

    def begin_round(self, step: int, out_of_band: Sequence[str]) -> None:
        """End the last round and begin one. Under a rule that settles, rows that have left the band start afresh."""
        self._end_round()
        self._round = _Round(step, self._rounds_folder / f"step-{step}", self._config.runner.ledger.rows)
        with closing(Store(":memory:")) as empty:
            self.results.empty[step] = self._result([], empty, None)
        for name in out_of_band[: self._limit] if self.settles else ():
            self._reopen(name)

    def save_round(self) -> None:
        """Bring the round's folder and its entry in `results` up to date."""
        if (current := self._round) is None or not current.unsaved:
            return
        runner = self._config.runner
        current.folder.mkdir(parents=True, exist_ok=True)
        with closing(Store(current.folder / FILE_NAME)) as store:
            with store.together():
                for key, note in runner.store.notes("run").items():
                    store.put_note("run", key, note)
                for row in _since(current.spent_before, runner.ledger.rows):
                    store.put_note("spending", f"{row.role} {row.model}", asdict(row))
                for name, episodes in current.unsaved.items():
                    save_accepted(current.outcomes[name], current.folder)
                    _put_outcome(store, current.outcomes[name], episodes)
            current.unsaved.clear()
            self.results[current.step] = [self._result(list(current.outcomes.values()), store, current.folder)]

    def _end_round(self) -> None:
        self.save_round()
        if self._round and self._round.outcomes:
            leave_report(self._round.folder, self._ready.reporter.say)

    def _result(self, outcomes: Sequence[Outcome], store: Store, folder: Path | None) -> RigResult:
        """The result of `rig`, with the episodes and the spending of this store."""
        runner = copy(self._config.runner)
        runner.store, runner.ledger = store, Ledger(store)
        return result_of(outcomes, {}, replace(self._config, runner=runner), self._rigger, folder)

    async def _rig(self, task: Task, design: bool = True) -> Setting:
        if (begun := self._round) is None:
            return await super()._rig(task, False)
        calls, played = task.state.designer_calls, task.rollouts.episodes(task.bare)
        has_room = self._limit is None or len(begun.outcomes.keys() | begun.drafting) < self._limit
        if design := design and has_room and not self._spent_out:
            begun.drafting.add(task.name)
        try:
            setting = await super()._rig(task, design)
        except LimitReached as limit:
            # Only a round that uses up the whole limit by itself stops the training.
            if not (begun.spent_before or self._spent_out):
                raise
            self._spent_out, task.error = True, str(limit)
            self._warn(f"Training goes on without new drafts. {limit}")
            return task.bare
        finally:
            begun.drafting.discard(task.name)
        is_new = self._settled.get(task.name) != task.outcome if self.settles else task.state.designer_calls > calls
        if task.outcome and is_new:
            self._add_to_round(task, task.outcome, played)
        return setting

    def _add_to_round(self, task: Task, outcome: Outcome, played: Mapping[str, Episode]) -> None:
        """A draft that was written in the background counts for the round in which it is finished."""
        assert self._round
        stored = {key: episode for key in task.state.episodes if (episode := self._config.runner.store.episode(key))}
        self._round.outcomes[task.name], self._round.unsaved[task.name] = outcome, {**played, **stored}
        if self.settles:
            self._settled[task.name] = outcome


def _put_outcome(store: Store, outcome: Outcome, episodes: Mapping[str, Episode]) -> None:
    bare = note_harness(store, outcome.bare)
    store.put_note("outcome", bare, outcome.model_dump(mode="json"))
    for key, episode in episodes.items():
        store.put_episode(key, bare, EpisodeKey.parse(key).stored_purpose, episode)


def _since(before: Sequence[Spending], now: Sequence[Spending]) -> list[Spending]:
    """What was spent between two readings of a ledger."""
    earlier = {(row.role, row.model): asdict(row) for row in before}
    rows = []
    for row in now:
        was = earlier.get((row.role, row.model), {})
        counts: dict[str, Any] = {name: value for name, value in asdict(row).items() if isinstance(value, int | float)}
        rows.append(replace(row, **{name: value - (was.get(name) or 0) for name, value in counts.items()}))
    return [row for row in rows if row.calls]
