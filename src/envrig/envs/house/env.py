"""The `house` environment."""

from difflib import get_close_matches
from typing import Any

from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.types import Action, Observation, Verdict
from envrig.envs.house.solver import solve
from envrig.envs.house.tasks import CONTAINERS, SPLITS, Task, furnish, tasks_of
from envrig.envs.house.world import CONDITIONS, World


class House(Env):
    """Find things, wash, warm or chill them, and put them away. The seed decides the furniture and where things lie."""

    max_steps = 30
    splits = SPLITS
    runs_in = "inline"
    self_contained = True
    about = (
        "A text game in a house. The player stands at one place, sees only what lies there, and holds one thing at a "
        "time. Commands: `look`, `go to PLACE`, `open PLACE`, `close PLACE`, `take THING from PLACE`, "
        "`put THING on PLACE` (`in` for containers, the sink and the cooler), and, with the thing in hand, "
        "`wash THING` at the sink, `warm THING` at the stove and `chill THING` at the cooler; warming and chilling "
        f"undo each other. Containers ({', '.join(CONTAINERS)}) start closed, hide what is in them, and take any thing "
        "while open. The choices list every command that works; any other is refused. The episode ends as soon as the "
        "goal holds. The state has `at`, `holding`, `places`, `closed`, `things` (where each is) and `conditions`."
    )

    _world: World
    _commands: tuple[str, ...]

    def tasks(self, split: str) -> list[str]:
        if split not in SPLITS:
            raise InputError(f"house has no split {split!r}. Choose from {', '.join(SPLITS)}.")
        return list(tasks_of(split))

    def reset(self, task: str, seed: int) -> Observation:
        layout = furnish(_find(task), seed)
        self.restore(World(layout, layout.start))
        return Observation(self._world.overview(), self._commands, goal=layout.task.goal)

    def step(self, action: Action) -> Observation:
        command = action.args["text"]
        if command not in self._commands and (command := " ".join(command.lower().split())) not in self._commands:
            return Observation("You cannot do that here.", self._commands, refused=True)
        world, text = self._world.after(command)
        self.restore(world)
        return Observation(text, self._commands, done=world.is_won())

    def evaluate(self) -> Verdict:
        won = self._world.is_won()
        return Verdict(won, float(won))

    def state(self) -> dict[str, Any]:
        world = self._world
        conditions: dict[str, list[str]] = {}
        for verb, thing in sorted(world.treated):
            conditions.setdefault(thing, []).append(CONDITIONS[verb])
        return {
            "at": world.at,
            "holding": world.held,
            "places": list(world.layout.places),
            "closed": [place for place in world.layout.places if world.is_closed(place)],
            "things": dict(world.where),
            "conditions": conditions,
        }

    def solution(self) -> list[str]:
        return solve(self._world)

    def snapshot(self) -> World:
        return self._world

    def restore(self, snapshot: World) -> None:
        self._world, self._commands = snapshot, snapshot.commands()


def _find(name: str) -> Task:
    for split in SPLITS:
        if task := tasks_of(split).get(name):
            return task
    names = [known for split in SPLITS for known in tasks_of(split)]
    nearest = get_close_matches(name[:80].lower(), names, cutoff=0)
    raise InputError(f"house has no task {name!r:.100}. The nearest are: {', '.join(nearest)}.")
