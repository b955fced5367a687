"""What the player is told about places and things."""

from collections.abc import Sequence

from envrig.envs.alfworld._folder import TASK_LEAD
from envrig.envs.alfworld._world import Room, World, is_closed

_MIDDLE = "You are in the middle of a room. Looking quickly around you, you see"


def intro(room: Room, world: World, task: str) -> str:
    view = surroundings(room, world) if world.place in room.at else f"{_MIDDLE} {_some(list(room.place))}."
    return f"-= Welcome to TextWorld, ALFRED! =-\n\n{view}\n\n{TASK_LEAD}{task}"


def surroundings(room: Room, world: World) -> str:
    here = room.at.get(world.place)
    if not here:
        return f"{_MIDDLE} nothing."
    # TextWorld knows that an object is not in a receptacle only once it was taken out, and lists it for each such one.
    loose = [thing for thing, source in world.taken if source in here and (thing, world.place) in world.lying]
    return f"You are facing the {_listed(here)}. Next to it, you see {_some(sorted(loose, key=room.rank.__getitem__))}."


def inventory(world: World) -> str:
    return f"You are carrying: a {world.held}." if world.held else "You are not carrying anything."


def receptacle(room: Room, world: World, name: str) -> str:
    if is_closed(room, world, name):
        return f"The {name} is closed."
    lead = f"The {name} is open. In it" if name in room.openable else f"On the {name}"
    return f"{lead}, you see {_some(world.contents[name])}."


def thing(room: Room, world: World, name: str) -> str:
    if name in room.having["isreceptacleobject"]:
        return f"This is a normal {name}. In it, you see {_some(room.nested.get(name, ()))}."
    marks = {mark for mark, marked in world.marks if marked == name}
    warmth = ["hot"] if "ishot" in marks else ["cool"] if "iscool" in marks else []
    quality = " and ".join(warmth + ["clean"] * ("isclean" in marks))
    if quality and "issliced" in marks:
        return f"This is a {quality} sliced {name}."
    if quality:
        return f"This is a {'cold' if quality == 'cool' else quality} {name}."
    # An untouched lamp is never called off: TextWorld drops the negative facts of the initial state.
    if "istoggled" in marks and name in room.having["toggleable"]:
        return f"This {name} is on."
    if "issliced" in marks and name in room.having["sliceable"]:
        return f"This is a sliced {name}."
    return f"There's nothing special about {name}."


def _some(names: Sequence[str]) -> str:
    return _listed([f"a {name}" for name in names]) if names else "nothing"


def _listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])}, and {items[-1]}" if len(items) > 1 else items[0]
