"""Two short tasks of each split of `house`, few enough for a real model on one core. See docs/skills.md."""

from envrig.envs.house import House


class SmallHouse(House):
    max_steps = 6

    def tasks(self, split: str) -> list[str]:
        return [task for task in super().tasks(split) if task.startswith("move-") and task.endswith("-small")][:2]
