"""Two short tasks of each split of `house`, few enough for a real model on one core.

Run `envrig evolve` on it with `--action-format choice --designer search --seeds 1 --steps 48 --checkpoints 1`.
"""

from envrig.envs.house import House


class SmallHouse(House):
    max_steps = 6

    def tasks(self, split: str) -> list[str]:
        return [task for task in super().tasks(split) if task.startswith("move-") and task.endswith("-small")][:2]
