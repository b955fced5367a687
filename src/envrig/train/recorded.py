"""Plays groups through the run's runner, which stores them, so that a resumed run does not pay twice."""

from collections.abc import Callable, Iterable, Sequence

from envrig.core.episode import Episode
from envrig.core.threads import run_in_thread
from envrig.curriculum.rollouts import Setting
from envrig.harness.spec import Harness
from envrig.runtime.play import most_steps
from envrig.runtime.runner import NamedAgent, Runner

GROUP_SIZE = 5
_BATCH = 8


class StepBudget:
    """A number of steps to spend on whole episodes. An episode starts only if its step limit fits in what is left."""

    def __init__(self, runner: Runner, steps: int, played: list[Episode]) -> None:
        self._runner, self._left, self._played = runner, steps, played

    async def play(
        self, harness: Harness, agent: NamedAgent, purpose: str, numbers: Iterable[int]
    ) -> dict[str, Episode]:
        """Play as many of these episodes as the budget covers."""
        envs = self._runner.envs
        longest = await run_in_thread(envs.inline, most_steps, harness, envs)
        waiting = list(numbers)
        episodes: dict[str, Episode] = {}
        while waiting and (covered := self._left // longest):
            wave = await self._runner.play(harness, agent, purpose, waiting[:covered])
            self._left -= sum(len(episode.steps) for episode in wave.values())
            self._played += wave.values()
            episodes |= wave
            del waiting[:covered]
        return episodes


class RecordedPlayer:
    """Plays up to eight groups at once. Each has its own budget, so results do not depend on which finishes first."""

    saves_every_batch = True

    def __init__(
        self, runner: Runner, agent: Callable[[], NamedAgent], tasks: Sequence[Harness], seed: int, checks: int
    ) -> None:
        """`checks` is how many further episodes the trainer may play for each group."""
        self.played: list[Episode] = []
        self._runner, self._agent, self._tasks, self._seed, self._checks = runner, agent, tasks, seed, checks
        self._longest = 0

    async def budgets(self, to_checkpoint: int, left: int) -> list[int]:
        envs = self._runner.envs
        longest = self._longest = self._longest or await run_in_thread(envs.inline, most_steps, self._tasks[0], envs)
        size = max(1, min(to_checkpoint // ((GROUP_SIZE + self._checks) * longest), _BATCH, len(self._tasks)))
        steps = left // size - self._checks * longest
        return [steps] * size if steps >= longest else []

    async def play(self, harness: Harness, number: int, steps: int) -> dict[str, Episode]:
        purpose = f"{Setting.of(harness).purpose}.{self._seed}.{number - 1}"
        return await StepBudget(self._runner, steps, self.played).play(
            harness, self._agent(), purpose, range(GROUP_SIZE)
        )

    def for_checks(self) -> StepBudget:
        """The steps that were reserved for checking one group's new skills."""
        return StepBudget(self._runner, self._checks * self._longest, self.played)

    async def evaluate(self, task: Harness, rollouts: int) -> Sequence[Episode]:
        played = await self._runner.play(task, self._agent(), f"held-out.{self._seed}", range(rollouts))
        return list(played.values())
