"""Splits for a benchmark that is published as one list of tasks."""

from collections.abc import Sequence

from envrig.core.rates import seed_of


def divided(tasks: Sequence[str], train_share: float) -> dict[str, list[str]]:
    """Return the splits `all`, `train` and `test`. The ids decide them, so the order of the list does not matter."""
    drawn = sorted(tasks, key=lambda task: seed_of("split", task))
    train = set(drawn[: max(1, round(train_share * len(tasks)))])
    splits = {
        "all": list(tasks),
        "train": [task for task in tasks if task in train],
        "test": [task for task in tasks if task not in train],
    }
    return {name: members for name, members in splits.items() if members}
