"""What an arm trains on next, and what that has cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

from pydantic import TypeAdapter

from envrig.certify import Check
from envrig.core.episode import Episode
from envrig.core.rates import seed_of
from envrig.harness.spec import FileAction, Harness
from envrig.runtime.runner import harness_id
from envrig.train import levels
from envrig.train.study import Spent, Study


@dataclass(slots=True)
class Progress:
    """Where the rigged arm stands with one task."""

    win: tuple[FileAction, ...] = ()
    short: bool = False
    """Whether `win` has no steps to spare."""
    asked: bool = False
    """Whether the environment was asked for its solution."""
    level: int | None = 0
    """Of help. None is help at whatever level suits other tasks by then."""
    mastered: bool = False
    harness: Harness | None = None


@dataclass(slots=True)
class _State:
    turn: int = 0
    toured: int = 0
    spent: Spent = field(default_factory=Spent)
    helped_steps: int = 0
    usual_level: float = levels.HELPS - 1
    tasks: dict[str, Progress] = field(default_factory=dict)
    proofs: dict[str, Check | None] = field(default_factory=dict)
    """By harness id. None is a refusal."""
    trained: dict[str, None] = field(default_factory=dict)


_STATE = TypeAdapter(_State)


class Curriculum:
    """The original arm's: the tasks as they are, in shuffled tours. Call `next`, play a group, and call `record`."""

    def __init__(self, study: Study, seed: int, state: Any = None) -> None:
        self._study, self._seed = study, seed
        self._state = _State() if state is None else _STATE.validate_python(state)
        self._tour: tuple[int, list[Harness]] = (-1, [])

    @property
    def turn(self) -> int:
        """How many groups have been asked for."""
        return self._state.turn

    @property
    def spent(self) -> Spent:
        return self._state.spent

    def state(self) -> Any:
        """Plain data from which a new curriculum goes on as this one would."""
        return _STATE.dump_python(self._state, mode="json")

    def harnesses(self) -> list[Harness]:
        return [task.harness for _, task in sorted(self._state.tasks.items()) if task.harness]

    def next(self) -> Harness:
        self._state.turn += 1
        return self._choose(Random(seed_of(self._seed, self._state.turn)))

    def record(self, harness: Harness, played: Sequence[Episode], cut_short: bool = False) -> list[Episode]:
        """Charge a group, and return the episodes that may be learned from.

        With `cut_short`, the end of the budget stopped the last one, which is no failure of the agent's.
        """
        judged = [episode for episode in played[: len(played) - cut_short] if episode.verdict]
        if self._admits(harness, played, judged) and judged:
            self._state.trained[harness_id(harness)] = None
        else:
            judged = []
        spent = self._state.spent
        self._state.spent = replace(
            spent,
            agent_steps=spent.agent_steps + sum(len(episode.steps) for episode in played),
            replay_steps=spent.replay_steps + sum(len(episode.staged) for episode in played),
            episodes=spent.episodes + sum(episode.error is None for episode in played),
            errors=spent.errors + sum(episode.error is not None for episode in played),
            environments=len(self._state.trained),
        )
        return judged

    def _choose(self, rng: Random) -> Harness:
        tasks = self._study.train
        lap, place = divmod(self._state.toured, len(tasks))
        self._state.toured += 1
        if lap != self._tour[0]:
            self._tour = lap, Random(seed_of(self._seed, "tour", lap)).sample(tasks, len(tasks))
        return self._tour[1][place]

    def _admits(self, harness: Harness, played: Sequence[Episode], judged: Sequence[Episode]) -> bool:
        return True
