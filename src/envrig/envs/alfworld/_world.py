"""A game's static data (`Room`) and changing state (`World`)."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from envrig.envs.alfworld._pddl import Fact, Facts

_MARKS = {"isclean": "clean", "ishot": "hot", "iscool": "cool", "issliced": "sliced", "istoggled": "turned_on"}
_TRAITS = ("pickupable", "cleanable", "heatable", "coolable", "toggleable", "sliceable", "isreceptacleobject")


@dataclass(frozen=True, slots=True)
class Room:
    """What no action changes. Things go by their display names, and lists are in the order that the text uses."""

    rank: Mapping[str, int]
    place: Mapping[str, str]
    """Where each receptacle is. Several may share a place."""
    at: Mapping[str, tuple[str, ...]]
    """The receptacles at each place."""
    kind: Mapping[str, str]
    fits: Mapping[str, frozenset[str]]
    """The kinds of object that each kind of receptacle takes."""
    openable: frozenset[str]
    having: Mapping[str, frozenset[str]]
    """The objects with each trait."""
    nested: Mapping[str, tuple[str, ...]]
    """The objects that start inside another object."""

    def takes(self, receptacle: str, thing: str) -> bool:
        return self.kind.get(thing) in self.fits.get(self.kind.get(receptacle, ""), ())


class World(NamedTuple):
    """The state of a game. It is never mutated, so it is its own snapshot."""

    place: str
    held: str | None
    contents: Mapping[str, tuple[str, ...]]
    """An object may be in several receptacles at once, and stays in the others when taken from one."""
    marks: frozenset[Fact]
    """`opened` receptacles, and what was done to objects (`ishot`, ...)."""
    lying: frozenset[tuple[str, ...]]
    """(object, place), which the domain tracks apart from the receptacles."""
    taken: frozenset[tuple[str, str]] = frozenset()
    """(object, receptacle) where it was taken out and not put back."""


def build(facts: Facts, names: Mapping[str, str]) -> tuple[Room, World]:
    """`names` gives each id's display name, in the order of the ids."""
    rank = {name: index for index, name in enumerate(names.values())}

    def pairs(predicate: str) -> list[tuple[str, str]]:
        return [(names[first], names[second]) for first, second in sorted(facts.get(predicate, ()))]

    def holders(predicate: str) -> frozenset[str]:
        return frozenset(names[id_] for (id_,) in facts.get(predicate, ()))

    def members(predicate: str) -> dict[str, tuple[str, ...]]:
        groups = defaultdict(list)
        for member, group in pairs(predicate):
            groups[group].append(member)
        return {group: tuple(found) for group, found in groups.items()}

    fits = defaultdict(set)
    for receptacle_kind, object_kind in facts.get("cancontain", ()):
        fits[names[receptacle_kind]].add(names[object_kind])
    room = Room(
        rank,
        place=dict(pairs("receptacleatlocation")),
        at=members("receptacleatlocation"),
        kind=dict(pairs("objecttype") + pairs("receptacletype")),
        fits={kind: frozenset(kinds) for kind, kinds in fits.items()},
        openable=holders("openable"),
        having={trait: holders(trait) for trait in _TRAITS},
        nested=members("inreceptacleobject"),
    )
    world = World(
        place=next((place for _, place in pairs("atlocation")), ""),
        held=next((thing for _, thing in pairs("holds")), None),
        contents=dict.fromkeys([*room.place, *dict(pairs("receptacletype"))], ()) | members("inreceptacle"),
        marks=frozenset((mark, thing) for mark in (*_MARKS, "opened") for thing in holders(mark)),
        lying=frozenset(pairs("objectatlocation")),
    )
    return room, world


def is_closed(room: Room, world: World, receptacle: str) -> bool:
    return receptacle in room.openable and ("opened", receptacle) not in world.marks


def as_state(room: Room, world: World) -> dict[str, Any]:
    """What `Env.state` shows."""
    doors = [receptacle for receptacle in room.place if receptacle in room.openable]
    state: dict[str, Any] = {
        "location": list(room.at.get(world.place, ())),
        "inventory": [world.held] if world.held else [],
        "contents": {receptacle: list(things) for receptacle, things in world.contents.items()},
        "open": [door for door in doors if ("opened", door) in world.marks],
        "closed": [door for door in doors if ("opened", door) not in world.marks],
    } | {key: [] for key in _MARKS.values()}
    for mark, thing in sorted(world.marks):
        if mark in _MARKS:
            state[_MARKS[mark]].append(thing)
    return state
