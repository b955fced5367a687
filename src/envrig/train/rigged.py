"""The rigged arm's curriculum: the episodes that the agent learns from also turn the dials."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from statistics import fmean
from typing import Any

from envrig.core.episode import Episode
from envrig.core.types import NEXT_LEG, Action
from envrig.harness.spec import Harness
from envrig.runtime.runner import Runner, harness_id
from envrig.train import levels
from envrig.train.curriculum import Curriculum, Progress
from envrig.train.study import Study
from envrig.train.workshop import Workshop

_HELPED_SHARE = 0.3
"""Of the agent's steps, at most. The rest go to whole tasks, which is what it is examined on."""
_HEAD_START = 0.02
"""The share of the budget by which help may run ahead of that."""
_REVISITED = 0.2
"""The chance that the tour stops at a task that the agent has mastered."""
_DRIFT = 0.2
"""How far each helped group moves the level at which the next task's help starts."""


class Rigged(Curriculum):
    """Between the stops of its tour, it gives help on tasks that have a known win and that the agent mostly loses."""

    def __init__(self, study: Study, runner: Runner, seed: int, state: Any = None) -> None:
        super().__init__(study, seed, state)
        self._workshop = Workshop(study, runner, int(self.spent.search_steps))
        self._bare = {bare.task: bare for bare in study.train}
        self._tasks = self._state.tasks
        for name in self._bare.keys() - self._tasks.keys():
            self._tasks[name] = Progress(level=None if self._workshop.solves else 0)
        self._helping = False

    def _choose(self, rng: Random) -> Harness:
        state = self._state
        self._helping = state.helped_steps <= _HELPED_SHARE * self.spent.agent_steps + _HEAD_START * self._study.steps
        while self._helping and (needy := [name for name in self._bare if self._tasks[name].level != 0]):
            if harness := self._help(self._bare[rng.choice(needy)]):
                return harness
        self._helping = False
        while self._tasks[(bare := super()._choose(rng)).task].mastered:
            if rng.random() < _REVISITED:
                return self._chain(bare, rng) or bare
        # Without a win there is no certificate and so no lesson, which would waste partial scores.
        unwon = not self._win(bare) and self._study.metric == "success"
        means = self._workshop.means
        return levels.exploring(bare) if unwon and means.contract and means.choices else bare

    def _help(self, bare: Harness) -> Harness | None:
        """The certified level nearest to the task's own. A task that has none stops asking for help."""
        task = self._tasks[bare.task]
        if self._win(bare) and not task.short:
            task.win, task.short = self._workshop.shortened(bare, task.win), True
        wanted = task.level or max(1, round(self._state.usual_level))
        for level in sorted(range(1, levels.HELPS + 1), key=lambda level: abs(level - wanted)) if task.win else ():
            harness = levels.helped(bare, task.win, level, self._workshop.means)
            if harness and self._may_play(harness, [task.win]):
                task.level = level
                return harness
        task.level = 0
        return None

    def _chain(self, bare: Harness, rng: Random) -> Harness | None:
        others = [other for name, other in self._bare.items() if self._tasks[name].mastered and other is not bare]
        if "chain" not in self._study.components or not others:
            return None
        other = rng.choice(others)
        first, second, harness = self._win(bare), self._win(other), levels.chained(bare, other)
        return harness if self._may_play(harness, [(*first, *second), (*first, NEXT_LEG, *second)]) else None

    def _win(self, bare: Harness) -> tuple[Action, ...]:
        task = self._tasks[bare.task]
        if self._workshop.solves and not task.asked:
            task.asked = True
            if solution := self._workshop.solution(bare):
                task.win, task.short = solution, True
        return task.win

    def _may_play(self, harness: Harness, hints: Sequence[Sequence[Action]]) -> bool:
        """Where nothing can be replayed, a harness is played first and certified by a win of that group."""
        key = harness_id(harness)
        if key not in self._state.proofs and self._workshop.replays:
            self._state.proofs[key] = self._workshop.proof(harness, hints)
        return self._state.proofs.get(key, True) is not None

    def _admits(self, harness: Harness, played: Sequence[Episode], judged: Sequence[Episode]) -> bool:
        state, task = self._state, self._tasks[harness.task]
        wins = sorted((episode for episode in judged if episode.won), key=lambda episode: len(episode.steps))
        if wins and not task.win and not any(component.chain for component in harness.components):
            task.win = tuple(step.action for step in wins[0].steps if step.action and step.worked)
        if self._helping:
            state.helped_steps += sum(len(episode.steps) for episode in played)
        if judged:
            self._turn_dial(task, fmean(map(self._study.value, judged)), bool(harness.components))
        admitted = not harness.components or self._certified(harness, played, wins[:1])
        state.spent = replace(state.spent, search_steps=self._workshop.steps)
        return admitted

    def _certified(self, harness: Harness, played: Sequence[Episode], wins: Sequence[Episode]) -> bool:
        proofs, key = self._state.proofs, harness_id(harness)
        if any(episode.harness_broke for episode in played):
            proofs[key] = None
        elif key not in proofs and wins:
            proofs[key] = self._workshop.proof(harness, [], wins)
        if proof := proofs.get(key):
            update = {"witness": proof.witness, "certificate": proof.certificate}
            self._tasks[harness.task].harness = harness.model_copy(update=update)
        return proof is not None

    def _turn_dial(self, task: Progress, rate: float, harnessed: bool) -> None:
        state, band = self._state, self._study.band
        if not self._study.rerig:
            task.level = task.level or (None if task.win and rate < band.low else 0)
        elif self._helping:
            task.level = min(levels.HELPS, (task.level or 0) + (rate < band.low) - (rate > band.high))
            state.usual_level += _DRIFT * (task.level - state.usual_level)
        elif task.mastered and harnessed:  # a Chain that goes badly says nothing about which of its legs needs help
            task.mastered = rate > band.high
        else:
            task.mastered = rate > band.high
            task.level = (task.level or None) if task.win and rate < band.low else 0
