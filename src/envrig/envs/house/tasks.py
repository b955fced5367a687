"""The tasks of `house`, and the furnished house in which each is set."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from random import Random

SURFACES = ("table", "counter", "shelf", "bench", "desk", "windowsill", "trolley", "sideboard", "stool", "mantel")
CONTAINERS = ("drawer", "cupboard", "chest", "locker", "pantry", "hamper")
APPLIANCES = {"sink": "wash", "stove": "warm", "cooler": "chill"}
"""Each appliance, and what it does to the thing in hand."""

# No training goal names a held-out thing, and none asks for a treatment and a closed door at once.
_THINGS = {
    "train": ("mug", "bowl", "spoon", "plate", "apple", "jar", "pear", "flask"),
    "held_out": ("jug", "ladle", "plum", "teapot", "saucer"),
}
_KINDS = {
    "train": ("move", "stow", "wash", "warm", "chill", "pair"),
    "held_out": ("move", "stow", "wash", "warm", "chill", "pair", "wash_stow", "chill_stow"),
}
_COUNTS = {"train": 120, "held_out": 80}
_SIZES = {"small": (2, 1), "medium": (4, 2), "large": (7, 4), "huge": (10, 6)}
"""How many surfaces and containers a house has, beside its appliances."""
SPLITS = tuple(_KINDS)


@dataclass(frozen=True, slots=True)
class Task:
    """Get `things` to `place`, after the `treatment` if there is one; with `stow`, close the place too."""

    things: tuple[str, ...]
    place: str
    treatment: str | None
    stow: bool
    size: str

    @property
    def goal(self) -> str:
        things, where = " and the ".join(self.things), f"{preposition(self.place)} the {self.place}"
        goal = f"{self.treatment} the {things} and put it {where}" if self.treatment else f"put the {things} {where}"
        return goal.capitalize() + (", then close it." if self.stow else ".")


@dataclass(frozen=True, slots=True)
class Layout:
    """A furnished house: its places, and where each thing starts."""

    task: Task
    places: tuple[str, ...]
    start: Mapping[str, str]
    walks: Mapping[str, tuple[str, ...]]
    """The `go to` commands from each place and from the door."""


DOOR = "door"


def preposition(place: str) -> str:
    return "in" if place in CONTAINERS or place in ("sink", "cooler") else "on"


@cache
def tasks_of(split: str) -> dict[str, Task]:
    """A split's tasks by id. Kinds and sizes alternate, so the first few tasks are a fair sample."""
    rng, kinds, sizes = Random(split), _KINDS[split], list(_SIZES)
    tasks: dict[str, Task] = {}
    while (n := len(tasks)) < _COUNTS[split]:
        kind, size = kinds[n % len(kinds)], sizes[(n % len(kinds) + n // len(kinds)) % len(sizes)]
        things = tuple(sorted(rng.sample(_THINGS[split], 2 if kind == "pair" else 1)))
        stow = kind.endswith("stow")
        place = rng.choice(CONTAINERS if stow else SURFACES)
        treatment = next((verb for verb in APPLIANCES.values() if kind.startswith(verb)), None)
        name = "-".join((kind.replace("_", "-"), *things, place, size))
        tasks[name] = Task(things, place, treatment, stow, size)
    return tasks


@lru_cache(maxsize=1024)
def furnish(task: Task, seed: int) -> Layout:
    """Choose the furniture and scatter the things. Every house has a drawer and a mug."""
    rng = Random(repr((task.goal, task.size, seed)))
    surfaces, containers = _SIZES[task.size]
    chosen = {task.place, "drawer", *rng.sample(SURFACES, surfaces), *rng.sample(CONTAINERS[1:], containers - 1)}
    furniture = sorted(chosen)
    everything = [thing for things in _THINGS.values() for thing in things]
    things = sorted({*task.things, "mug", *rng.sample(everything, 1 + len(furniture) // 2)})
    elsewhere = [place for place in furniture if place != task.place]
    start = {thing: rng.choice(elsewhere if thing in task.things else furniture) for thing in things}
    places = tuple(sorted([*furniture, *APPLIANCES]))
    walks = {at: tuple(f"go to {place}" for place in places if place != at) for at in (DOOR, *places)}
    return Layout(task, places, start, walks)
