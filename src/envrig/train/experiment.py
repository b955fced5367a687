"""Trains every arm under every seed, and examines each on the held-out tasks as it goes."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import TypeAdapter

from envrig.core.episode import Episode
from envrig.runtime.runner import all_of
from envrig.runtime.store import Store
from envrig.train.study import Arm, Pupil, Spent, Study


class Mark(NamedTuple):
    """Sums over the episodes of one held-out task. Those that ended in `errors` are in no other field."""

    episodes: int
    wins: int
    score: float
    steps: int
    errors: int

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> "Mark":
        judged = [(episode.verdict, len(episode.steps)) for episode in episodes if episode.verdict]
        wins, score = sum(v.success for v, _ in judged), sum(min(max(v.score, 0.0), 1.0) for v, _ in judged)
        return cls(len(judged), wins, score, sum(steps for _, steps in judged), len(episodes) - len(judged))


@dataclass(frozen=True, slots=True)
class Checkpoint:
    budget: int
    spent: Spent
    marks: dict[str, list[Mark]]
    """For each split, in the order of its tasks."""


_CHECKPOINT = TypeAdapter(Checkpoint)


def budgets(study: Study, arm: Arm) -> list[int]:
    """The agent steps after which an arm is examined."""
    if arm == "none":
        return [0]
    return sorted({study.steps * n // study.checkpoints for n in range(1, study.checkpoints + 1)} - {0})


async def checkpoints(
    study: Study,
    pupil: Pupil,
    arm: Arm,
    seed: int,
    store: Store,
    concurrency: int = 1,
    on_error: Callable[[str], None] = lambda _: None,
) -> AsyncIterator[Checkpoint]:
    """One seed of one arm. What the store holds of it is not examined again."""
    stops = budgets(study, arm)
    for budget in stops:
        spent = await pupil.learn(budget) if budget else Spent()
        key = f"{arm}/{seed}/{budget}"
        if known := store.note("checkpoint", key):
            yield _CHECKPOINT.validate_python(known)
            continue
        checkpoint = Checkpoint(budget, spent, await _examine(study, pupil, concurrency, on_error))
        # Only the last state of a pupil is kept, so only the last examination can be repeated.
        if budget != stops[-1] or not any(mark.errors for marks in checkpoint.marks.values() for mark in marks):
            store.put_note("checkpoint", key, _CHECKPOINT.dump_python(checkpoint, mode="json"))
        yield checkpoint


async def _examine(
    study: Study, pupil: Pupil, concurrency: int, on_error: Callable[[str], None]
) -> dict[str, list[Mark]]:
    marks: dict[tuple[str, int], Mark] = {}
    jobs = ((split, place, task) for split, tasks in study.held_out.items() for place, task in enumerate(tasks))

    async def work() -> None:
        for split, place, task in jobs:
            episodes = await pupil.play(task, study.rollouts)
            marks[split, place] = Mark.of(episodes)
            for episode in episodes:
                if episode.error:
                    on_error(episode.error)

    await all_of(work() for _ in range(concurrency))
    return {split: [marks[split, place] for place in range(len(tasks))] for split, tasks in study.held_out.items()}
