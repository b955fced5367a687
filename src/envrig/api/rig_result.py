"""What `rig` returns, and the harness files that it writes."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from envrig.api.rigger import Rigger
from envrig.curriculum.config import RigConfig
from envrig.curriculum.outcome import Outcome, error_ranges
from envrig.harness.describe import describe
from envrig.harness.file import save_harness
from envrig.harness.spec import Harness
from envrig.runtime.error_ranges import ErrorRange
from envrig.runtime.ledger import Spending
from envrig.runtime.runner import harness_id
from envrig.runtime.stops import count_stops

_NAME_LENGTH = 150


@dataclass(frozen=True, slots=True)
class RiggedTask:
    """`before` is the bare task's rate and `after` the harness's; `harness` is its file, where the run has a folder."""

    task: str
    outcome: Literal["rigged", "in_band", "gave_up"]
    direction: str | None
    weakness: str | None
    description: str | None
    harness: str | None
    before: float
    before_interval: tuple[float, float]
    after: float | None
    after_interval: tuple[float, float] | None
    steps_before: float | None
    steps_after: float | None
    rollouts: int
    designer_calls: int
    reason: str | None
    """Why the rigger gave up, or why a harness is outside the band."""
    p_value: float | None = None
    """Of the test that the harness changes the rate."""
    pooled_tasks: int | None = None
    """How many tasks' rollouts that test rests on."""

    @classmethod
    def of(cls, outcome: Outcome, folder: Path | None) -> "RiggedTask":
        harness, before = outcome.harness, outcome.before
        after = outcome.after or (before if outcome.kind == "in_band" else None)
        weakness = harness.weakness.name if harness and harness.weakness else None
        effect = harness.measured.effect if harness and harness.measured else None
        return cls(
            task=outcome.bare.task,
            outcome=outcome.kind,
            direction=None if outcome.kind == "in_band" else outcome.aim and outcome.aim.value,
            weakness=weakness or (outcome.findings[0].weakness if outcome.findings else None),
            description=describe(harness) if harness else None,
            harness=str(harness_path(folder, outcome.bare)) if harness and folder else None,
            before=before.rate,
            before_interval=before.interval,
            after=after.rate if after else None,
            after_interval=after.interval if after else None,
            steps_before=before.mean_steps,
            steps_after=after.mean_steps if after else None,
            rollouts=outcome.rollouts,
            designer_calls=outcome.designer_calls,
            reason=outcome.reason,
            p_value=effect.p_value if effect else None,
            pooled_tasks=effect.tasks if effect else None,
        )


@dataclass(frozen=True, slots=True)
class RigResult:
    """`unfinished` holds the last error of each task that errors kept from an outcome; a resumed run retries it."""

    tasks: tuple[RiggedTask, ...]
    harnesses: tuple[Harness, ...]
    unfinished: dict[str, str]
    band: tuple[float, float]
    metric: str
    objective: str
    agent: str
    designer: str
    same_model: bool
    """Whether designer and agent are one model, so that no gain can be put down to a stronger teacher."""
    episodes: int
    errors: int
    warnings: tuple[str, ...]
    spending: tuple[Spending, ...]
    run: str | None
    stops: dict[str, int] = field(default_factory=dict)
    """The finished episodes, by why they ended."""
    cut_offs: int = 0
    """Replies that were cut off at the token limit."""
    replayed_errors: int = 0
    """Errors of earlier tries, whose episodes have been played again."""
    error_ranges: tuple[ErrorRange, ...] = ()
    """For each task's rate before or after that had errors in any try."""
    resets: int = 0
    """Of the environment, by this try of the run."""


def result_of(
    outcomes: Collection[Outcome], unfinished: dict[str, str], config: RigConfig, rigger: Rigger, folder: Path | None
) -> RigResult:
    store = config.runner.store
    stops, cut_offs = count_stops(store.each_ending())
    return RigResult(
        tasks=tuple(RiggedTask.of(outcome, folder) for outcome in outcomes),
        harnesses=tuple(outcome.harness for outcome in outcomes if outcome.harness),
        unfinished=unfinished,
        band=(config.band.low, config.band.high),
        metric=config.metric,
        objective=rigger.settings.objective,
        agent=config.agent,
        designer=rigger.designer_name,
        same_model=config.agent.partition(" with skills")[0] == rigger.designer_name,
        episodes=store.count(),
        errors=store.count(errors=True),
        warnings=tuple(rigger.ready.reporter.warnings),
        spending=config.runner.ledger.rows,
        run=str(folder) if folder else None,
        stops=stops,
        cut_offs=cut_offs,
        replayed_errors=store.errors().total() - store.count(errors=True),
        error_ranges=tuple(error_ranges(outcomes, store)),
        resets=config.runner.envs.resets,
    )


def save_accepted(outcome: Outcome | None, folder: Path | None) -> None:
    if folder and outcome and outcome.harness:
        (folder / "harnesses").mkdir(parents=True, exist_ok=True)
        save_harness(outcome.harness, harness_path(folder, outcome.bare))


def harness_path(folder: Path, bare: Harness) -> Path:
    """Named for the task. Where the name had to change, a digest keeps tasks apart, on any file system."""
    name = re.sub(r"[^a-z0-9_-]+", "-", bare.task.lower()).strip("-")[:_NAME_LENGTH]
    if name != bare.task:
        name = f"{name}-{harness_id(bare)[:8]}".lstrip("-")
    return folder / "harnesses" / f"{name}.yaml"
