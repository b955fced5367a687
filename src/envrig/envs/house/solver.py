"""Solves a house task from any state. No action is irreversible, so a solution always exists."""

from envrig.envs.house.tasks import APPLIANCES, preposition
from envrig.envs.house.world import World

_APPLIANCE_FOR = {verb: place for place, verb in APPLIANCES.items()}


def solve(world: World) -> list[str]:
    commands = []
    while not world.is_won():
        commands.append(_next_command(world))
        world, _ = world.after(commands[-1])
    return commands


def _next_command(world: World) -> str:
    task, held = world.layout.task, world.held
    if held is not None:
        if held in task.things and task.treatment and not world.is_ready(held):
            return _reach(world, _APPLIANCE_FOR[task.treatment]) or f"{task.treatment} {held}"
        place = task.place if held in task.things else world.at
        return _reach(world, place) or f"put {held} {preposition(place)} {place}"
    wanted = [thing for thing in task.things if world.where[thing] != task.place or not world.is_ready(thing)]
    if wanted:
        thing = min(wanted, key=lambda thing: world.where[thing] != world.at)
        return _reach(world, world.where[thing]) or f"take {thing} from {world.where[thing]}"
    return _reach(world, task.place) or f"close {task.place}"


def _reach(world: World, place: str) -> str | None:
    """The next command towards standing at `place` with it open, or None once there."""
    if world.at != place:
        return f"go to {place}"
    return f"open {place}" if world.is_closed(place) else None
