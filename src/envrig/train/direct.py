"""Plays groups without storing them, for an agent whose old episodes are useless after a weight update."""

from collections.abc import Sequence

from envrig.core.episode import Episode, Stop
from envrig.core.rates import seed_of
from envrig.harness.spec import Harness
from envrig.runtime.runner import NamedAgent, Runner
from envrig.train.trainer import Trainer

GROUP_SIZE = 8


class DirectPlayer:
    """Plays one group at a time, and cuts the last episode short so that an arm uses exactly its step budget."""

    saves_every_batch = False

    def __init__(self, runner: Runner, trainer: Trainer, seed: int) -> None:
        self.played: list[Episode] = []
        self._runner, self._trainer, self._seed = runner, trainer, seed

    async def budgets(self, to_checkpoint: int, left: int) -> list[int]:
        return [left]

    async def play(self, harness: Harness, number: int, steps: int) -> list[Episode]:
        group: list[Episode] = []
        while len(group) < GROUP_SIZE and steps > 0:
            seed = seed_of(self._seed, number, len(group))
            group.append(await self._play(harness, seed, steps))
            steps -= len(group[-1].steps)
        self.played += group
        # An episode that was cut short by the training budget is not a loss, so it is not trained on.
        return group[:-1] if not steps and group[-1].stop is Stop.MAX_STEPS else group

    async def evaluate(self, task: Harness, rollouts: int) -> Sequence[Episode]:
        seeds = [seed_of(self._seed, task.task, number) for number in range(rollouts)]
        return [await self._play(task, seed) for seed in seeds]

    async def _play(self, harness: Harness, seed: int, max_steps: int | None = None) -> Episode:
        return await self._runner.play_unstored(harness, NamedAgent("", self._trainer.agent), seed, seed, max_steps)
