"""The published curricula that `evolve` compares itself with, and the arm that trains on fixed harnesses."""

from collections.abc import Iterable, Mapping, Sequence
from random import Random
from statistics import fmean
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel

from envrig.core.episode import Episode, Metric
from envrig.core.rates import seed_of
from envrig.core.threads import run_in_thread
from envrig.core.types import Action
from envrig.curriculum.reference import solution_of
from envrig.curriculum.schedule import tour
from envrig.design.components import stage
from envrig.harness.spec import FileAction, Harness
from envrig.runtime.pool import EnvPool

_Side: TypeAlias = Literal["win", "loss", "solution"]
"""What a prefix is cut from."""


class _Prefix(BaseModel):
    task: str
    side: _Side
    actions: tuple[FileAction, ...]


class _State(BaseModel):
    toured: int = 0
    rates: dict[str, float] = {}
    waiting: list[_Prefix] = []
    shares: dict[_Side, float] = {}
    averages: dict[_Side, float] = {}
    pauses: dict[_Side, int] = {}


class EvenSampler:
    """Tours the tasks in shuffled rounds, in the order of the `original` arm. The other baselines build on it."""

    def __init__(self, tasks: Sequence[Harness], seed: int, metric: Metric) -> None:
        self.harnesses: list[Harness] = []
        """None of these samplers certifies a harness, so none has any to save."""
        self._tasks = {bare.task: bare for bare in tasks}
        self._seed, self._metric = seed, metric
        self._state = _State()
        self._out: dict[int, Harness] = {}

    async def draw(self, group: int) -> Harness:
        self._out[group] = await self._choose(group, Random(seed_of(self._seed, group)))
        return self._out[group]

    async def report(self, group: int, episodes: Iterable[Episode] | Mapping[str, Episode]) -> list[Episode]:
        judged = [e for e in (episodes.values() if isinstance(episodes, Mapping) else episodes) if e.verdict]
        harness = self._out.pop(group)
        return judged if judged and self._keeps(group, harness, judged) else []

    def state(self) -> dict[str, Any]:
        return self._state.model_dump(mode="json")

    def restore(self, state: Mapping[str, Any]) -> None:
        self._state = _State.model_validate(state)

    async def _choose(self, group: int, rng: Random) -> Harness:
        lap, place = divmod(self._state.toured, len(self._tasks))
        self._state.toured += 1
        return self._tasks[tour(list(self._tasks), self._seed, lap)[place]]

    def _keeps(self, group: int, harness: Harness, episodes: Sequence[Episode]) -> bool:
        """Learn from a group, and say whether to train on it."""
        return True

    def _rate(self, episodes: Sequence[Episode]) -> float:
        return fmean(episode.reward(self._metric) for episode in episodes)


class FixedHarnesses(EvenSampler):
    """Plays each task in one of its given harnesses, or as it is if it has none."""

    def __init__(self, tasks: Sequence[Harness], seed: int, metric: Metric, given: Sequence[Harness]) -> None:
        super().__init__(tasks, seed, metric)
        self._given: dict[str, list[Harness]] = {}
        for harness in given:
            self._given.setdefault(harness.task, []).append(harness)

    async def _choose(self, group: int, rng: Random) -> Harness:
        bare = await super()._choose(group, rng)
        return rng.choice(self._given.get(bare.task, [bare]))


class Filtered(EvenSampler):
    """DAPO's dynamic sampling (arXiv 2503.14476): a group whose rewards are all equal is not trained on."""

    def _keeps(self, group: int, harness: Harness, episodes: Sequence[Episode]) -> bool:
        return len({episode.reward(self._metric) for episode in episodes}) > 1


class Learnability(EvenSampler):
    """Draws a task with a chance proportional to p(1-p), where p is a moving average of its success rate."""

    TOURED = 0.3
    """The share of draws that tour all tasks instead, which is how a task with p of 0 or 1 comes back."""
    LATEST = 0.5
    """The weight of a task's latest group in p."""

    async def _choose(self, group: int, rng: Random) -> Harness:
        weights = {task: p * (1 - p) for task, p in sorted(self._state.rates.items()) if 0 < p < 1}
        if not weights or rng.random() < self.TOURED:
            return await super()._choose(group, rng)
        return self._tasks[rng.choices(list(weights), list(weights.values()))[0]]

    def _keeps(self, group: int, harness: Harness, episodes: Sequence[Episode]) -> bool:
        rate = self._rate(episodes)
        before = self._state.rates.get(harness.task, rate)
        self._state.rates[harness.task] = before + self.LATEST * (rate - before)
        return True


class PrefixSampling(EvenSampler):
    """Starts episodes part of the way through an earlier one, with a controller that aims at a rate of one half.

    Where `envs` gives a solution, the prefix is cut from that (AdaPrefix-GRPO, arXiv 2607.07674). Otherwise a group
    that is mostly lost is followed by groups from a prefix of its win, and one that is mostly won by a group from a
    prefix of its loss (Prefix Sampling, arXiv 2605.05112).
    """

    FIRST_SHARES: Mapping[_Side, float] = {"win": 0.5, "loss": 0.25, "solution": 0.5}
    """Of an episode's steps, that the prefix plays."""
    REPEATS = 6
    """Groups that are played from the prefix of one win."""
    GAIN = 0.04
    """By how much the solution's share moves, for each unit by which a group's rate misses one half."""

    def __init__(self, tasks: Sequence[Harness], seed: int, metric: Metric, envs: EnvPool) -> None:
        super().__init__(tasks, seed, metric)
        self._envs = envs
        self._sides: dict[int, _Side] = {}
        self._solutions: dict[str, Sequence[Action]] = {}

    async def _choose(self, group: int, rng: Random) -> Harness:
        if self._state.waiting:
            prefix = self._state.waiting.pop()
        else:
            bare = await super()._choose(group, rng)
            if bare.task not in self._solutions:
                self._solutions[bare.task] = await run_in_thread(self._envs.inline, solution_of, bare, self._envs)
            if not self._solutions[bare.task]:
                return bare
            prefix = _Prefix(task=bare.task, side="solution", actions=tuple(self._solutions[bare.task]))
        self._sides[group], whole = prefix.side, len(prefix.actions)
        length = min(round(whole * self._share(prefix.side)), whole - 1)
        start = [stage(prefix.actions[:length], as_turns=True)] if length > 0 else []
        return self._tasks[prefix.task].model_copy(update={"components": tuple(start)})

    def _keeps(self, group: int, harness: Harness, episodes: Sequence[Episode]) -> bool:
        rate, side = self._rate(episodes), self._sides.pop(group, None)
        if side == "solution":
            self._move(side, self.GAIN * (0.5 - rate))
        elif side:
            self._follow(side, rate)
        elif 0 < rate < 0.3:
            best = max(episodes, key=lambda episode: episode.reward(self._metric))
            self._state.waiting += [_Prefix(task=harness.task, side="win", actions=best.worked)] * self.REPEATS
        elif 0.7 < rate < 1:
            worst = min(episodes, key=lambda episode: episode.reward(self._metric))
            self._state.waiting.append(_Prefix(task=harness.task, side="loss", actions=worst.worked))
        return True

    def _follow(self, side: _Side, rate: float) -> None:
        """The paper's controller: a step of 0.05 when a moving average leaves 0.47 to 0.53, and then a pause."""
        state = self._state
        average = state.averages[side] = 0.95 * state.averages.get(side, 0.5) + 0.05 * rate
        state.pauses[side] = state.pauses.get(side, 0) - 1
        if state.pauses[side] <= 0 and abs(average - 0.5) > 0.03:
            self._move(side, 0.05 if (average < 0.5) == (side == "win") else -0.05)
            state.pauses[side] = 5

    def _share(self, side: _Side) -> float:
        return self._state.shares.get(side, self.FIRST_SHARES[side])

    def _move(self, side: _Side, by: float) -> None:
        self._state.shares[side] = min(max(self._share(side) + by, 0), 1)
