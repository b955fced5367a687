"""What an arm trains on next. The rigged arm's dials follow the agent, from the episodes that it learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from random import Random
from statistics import fmean
from typing import Any

from pydantic import TypeAdapter

from envrig.core.envs import Envs
from envrig.core.episode import Episode
from envrig.core.rates import seed_of
from envrig.harness.spec import FileAction, Harness
from envrig.learn import levels
from envrig.learn.metered import Metered
from envrig.learn.study import Spent, Study
from envrig.rigger.certify import certify, shortened
from envrig.rollout.runner import harness_id


@dataclass(slots=True)
class _Task:
    reference: tuple[FileAction, ...] | None = None
    level: int = 0
    harness: Harness | None = None


@dataclass(slots=True)
class _State:
    turn: int = 0
    tours: int = 0
    search_steps: int = 0
    tasks: dict[str, _Task] = field(default_factory=dict)
    certified: dict[str, bool] = field(default_factory=dict)
    trained: set[str] = field(default_factory=set)


_STATE = TypeAdapter(_State)


class Curriculum:
    """Call `next`, play a group of episodes, learn from them if `admits` says so, and then call `charged`."""

    def __init__(self, study: Study, envs: Envs, seed: int, rigged: bool, state: Any = None) -> None:
        self._study, self._seed, self._rigged = study, seed, rigged
        self._envs = Metered(envs, study.solutions)
        self._state = _State() if state is None else _STATE.validate_python(state)
        self._envs.steps = self._state.search_steps
        self._bare = {bare.task: bare for bare in study.train}

    @property
    def turn(self) -> int:
        return self._state.turn

    def state(self) -> Any:
        """Plain data from which a new curriculum goes on as this one would."""
        return _STATE.dump_python(replace(self._state, search_steps=self._envs.steps), mode="json")

    def next(self) -> Harness:
        state = self._state
        state.turn += 1
        rng = Random(seed_of(self._seed, state.turn))
        helped = [name for name, task in state.tasks.items() if task.level < 0]
        if helped and rng.random() < len(helped) / (len(helped) + 2.5):
            bare = self._bare[rng.choice(helped)]
        else:
            lap, place = divmod(state.tours, len(self._study.train))
            state.tours += 1
            bare = Random(seed_of(self._seed, lap)).sample(self._study.train, len(self._study.train))[place]
        if not self._rigged:
            return bare
        task = state.tasks.get(bare.task) or state.tasks.setdefault(bare.task, self._meet(bare))
        while task.level < 0 and task.reference:
            harness = levels.staged(bare, task.reference, task.level, 50)
            if self._certify(harness, task):
                return harness
            task.level += 1
        return bare

    def admits(self, harness: Harness, episodes: Sequence[Episode]) -> bool:
        """Take in how a group went, and say whether it may be learned from."""
        if not episodes:
            return False
        self._state.trained.add(harness_id(harness))
        if self._rigged:
            task, band = self._state.tasks[harness.task], self._study.band
            rate = fmean(map(self._study.value, episodes))
            if task.reference is None and (wins := [episode.actions for episode in episodes if episode.won]):
                task.reference = tuple(shortened(harness, self._envs, min(wins, key=len)))
            if task.reference:
                task.level = min(0, max(1 - len(task.reference), task.level + (rate > band.high) - (rate < band.low)))
        return True

    def charged(self, spent: Spent, episodes: Sequence[Episode]) -> Spent:
        return Spent(
            spent.agent_steps + sum(len(episode.steps) for episode in episodes),
            spent.replay_steps + sum(len(episode.staged) for episode in episodes),
            self._envs.steps,
            spent.episodes + sum(episode.error is None for episode in episodes),
            spent.errors + sum(episode.error is not None for episode in episodes),
            len(self._state.trained),
        )

    def harnesses(self) -> list[Harness]:
        return [task.harness for task in self._state.tasks.values() if task.harness]

    def _meet(self, bare: Harness) -> _Task:
        from envrig.core.nouns import as_action

        with self._envs.lease() as lend:
            env = lend(bare.env, bare.options)
            if env.secret_solution or not env.deterministic:
                return _Task()
            env.reset(bare.task, bare.seed)
            reference = tuple(map(as_action, env.solution() or ()))
        return _Task(reference or None, min(0, 2 - len(reference)))

    def _certify(self, harness: Harness, task: _Task) -> bool:
        if (key := harness_id(harness)) not in self._state.certified:
            check = certify(harness, self._envs, hints=[task.reference or ()])
            self._state.certified[key] = check.ok
            if check.ok:
                task.harness = harness.model_copy(update={"witness": check.witness, "certificate": check.certificate})
        return self._state.certified[key]
