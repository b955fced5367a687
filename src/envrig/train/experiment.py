"""Trains one arm with one seed, and evaluates it on the held-out tasks at each checkpoint."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import TypeAdapter

from envrig.core.episode import Episode
from envrig.runtime.runner import all_of
from envrig.runtime.store import Store
from envrig.train.config import Arm, ExperimentConfig, Spent
from envrig.train.loop import Training


class TaskTotals(NamedTuple):
    """Sums over the episodes of one held-out task. Episodes that ended in an error count only in `errors`."""

    episodes: int
    wins: int
    score: float
    steps: int
    errors: int

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> "TaskTotals":
        judged = [(episode.verdict, len(episode.steps)) for episode in episodes if episode.verdict]
        wins, score = sum(v.success for v, _ in judged), sum(min(max(v.score, 0.0), 1.0) for v, _ in judged)
        return cls(len(judged), wins, score, sum(steps for _, steps in judged), len(episodes) - len(judged))


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """The held-out results after `budget` agent steps. The run stores it under these field names."""

    budget: int
    spent: Spent
    marks: dict[str, list[TaskTotals]]
    """For each split, the totals of its tasks in order."""
    earlier_errors: dict[str, int] = field(default_factory=dict)
    """For each split, the errors in earlier attempts at this evaluation."""


_CHECKPOINT = TypeAdapter(Checkpoint)


def budgets(experiment: ExperimentConfig, arm: Arm) -> list[int]:
    """The agent steps after which an arm is evaluated."""
    if arm == "none":
        return [0]
    return sorted({experiment.steps * n // experiment.checkpoints for n in range(1, experiment.checkpoints + 1)} - {0})


async def checkpoints(
    experiment: ExperimentConfig,
    training: Training,
    arm: Arm,
    seed: int,
    store: Store,
    concurrency: int = 1,
    on_error: Callable[[str], None] = lambda _: None,
) -> AsyncIterator[Checkpoint]:
    """Train to each checkpoint in turn and yield its results. A stored checkpoint is not evaluated again."""
    stops = budgets(experiment, arm)
    for budget in stops:
        spent = await training.train(budget) if budget else Spent()
        key = f"{arm}/{seed}/{budget}"
        if known := store.note("checkpoint", key):
            yield _CHECKPOINT.validate_python(known)
            continue
        counted, prefix = store.errors(), f"checkpoint {key} "
        earlier = {split: count for split in experiment.held_out if (count := counted[prefix + split])}

        def count_error(split: str, error: str, prefix: str = prefix) -> None:
            store.add_errors(prefix + split)
            on_error(error)

        checkpoint = Checkpoint(budget, spent, await _evaluate(experiment, training, concurrency, count_error), earlier)
        # Only the last state of a trainer is kept, so only the last evaluation can be repeated.
        if budget != stops[-1] or not any(task.errors for split in checkpoint.marks.values() for task in split):
            store.put_note("checkpoint", key, _CHECKPOINT.dump_python(checkpoint, mode="json"))
        yield checkpoint


async def _evaluate(
    experiment: ExperimentConfig, training: Training, concurrency: int, on_error: Callable[[str, str], None]
) -> dict[str, list[TaskTotals]]:
    totals: dict[tuple[str, int], TaskTotals] = {}
    jobs = ((split, place, task) for split, tasks in experiment.held_out.items() for place, task in enumerate(tasks))

    async def work() -> None:
        for split, place, task in jobs:
            episodes = await training.player.evaluate(task, experiment.rollouts)
            totals[split, place] = TaskTotals.of(episodes)
            for episode in episodes:
                if episode.error:
                    on_error(split, episode.error)

    await all_of(work() for _ in range(concurrency))
    return {
        split: [totals[split, place] for place in range(len(tasks))] for split, tasks in experiment.held_out.items()
    }
