"""The actions of the ALFRED domain: when each is offered, what it changes and what it answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from envrig.core.args import env_arg
from envrig.core.errors import InputError
from envrig.envs.alfworld import _text
from envrig.envs.alfworld._folder import GameFile
from envrig.envs.alfworld._goal import Grounding, ground
from envrig.envs.alfworld._pddl import Unsupported, display_names, read_problem
from envrig.envs.alfworld._wording import Wording, read_wording
from envrig.envs.alfworld._world import Room, World, build, is_closed

Move: TypeAlias = tuple[Callable[["Game", World, str, str], tuple[World, str]], str, str]
"""A rule, and the object and receptacle (or knife) that it acts on."""


class Treatment(NamedTuple):
    verb: str
    trait: str
    mark: str
    undoes: str


_TREATMENTS = {
    "sinkbasintype": Treatment("clean", "cleanable", "isclean", ""),
    "microwavetype": Treatment("heat", "heatable", "ishot", "iscool"),
    "fridgetype": Treatment("cool", "coolable", "iscool", "ishot"),
}
_KNIVES = ("knifetype", "butterknifetype")


@dataclass(frozen=True, slots=True)
class Game:
    room: Room
    start: World
    groundings: tuple[Grounding, ...]
    wording: Wording
    task: str
    devices: Mapping[str, Treatment]
    """The receptacles that clean, heat or cool."""
    always: Mapping[str, Move]
    """Every `go to`, and the commands that need nothing."""


@lru_cache(maxsize=1024)
def load(file: GameFile) -> Game:
    parts = file.playable()
    try:
        wording, task = read_wording(parts["pddl_domain"], parts["grammar"])
        problem = read_problem(parts["pddl_problem"])
        names = display_names(problem.facts)
        room, start = build(problem.facts, names)
        if len(problem.facts.get("atlocation", ())) != 1 or start.held:
            raise Unsupported("problem, which does not start with one empty-handed agent")
        groundings = ground(problem, names)
    except Unsupported as what:
        raise InputError(
            f"{file.path}: the fast engine does not know this {what}. Use {env_arg('engine', 'official')}."
        ) from None
    except (ValueError, IndexError, RecursionError) as error:
        raise file.broken(str(error)) from None
    always: dict[str, Move] = {f"go to {name}": (_go, "", name) for name in sorted(room.place)}
    if wording.help:
        always["help"] = (_help, "", "")
    always |= {"inventory": (_inventory, "", ""), "look": (_look, "", "")}
    treatments = _TREATMENTS | ({"sinktype": _TREATMENTS["sinkbasintype"]} if wording.sinks_clean else {})
    devices = {name: treatments[kind] for name in room.place if (kind := room.kind.get(name, "")) in treatments}
    return Game(room, start, groundings, wording, task, devices, always)


def moves(game: Game, world: World) -> dict[str, Move]:
    """The admissible commands."""
    room, held = game.room, world.held
    found = dict(game.always)
    for name in room.at.get(world.place, ()):
        del found[f"go to {name}"]
        found[f"examine {name}"] = (_examine_receptacle, "", name)
        things = world.contents[name]
        for thing in room.having["toggleable"].intersection(things):
            found[f"use {thing}"] = (_use, thing, name)
        if held and (treatment := game.devices.get(name)) and held in room.having[treatment.trait]:
            found[f"{treatment.verb} {held} with {name}"] = (_treat, held, name)
        if is_closed(room, world, name):
            found[f"open {name}"] = (_open, "", name)
            continue
        if name in room.openable:
            found[f"close {name}"] = (_close, "", name)
        if not held:
            for thing in room.having["pickupable"].intersection(things):
                found[f"take {thing} from {name}"] = (_take, thing, name)
        elif room.takes(name, held):
            found[game.wording.put.format(o=held, r=name)] = (_put, held, name)
    if held:
        found[f"examine {held}"] = (_examine_thing, held, "")
        if room.kind.get(held) in _KNIVES:
            for thing in room.having["sliceable"]:
                if (thing, world.place) in world.lying:
                    found[f"slice {thing} with {held}"] = (_slice, thing, held)
    return found


def _look(game: Game, world: World, _: str, __: str) -> tuple[World, str]:
    return world, _text.surroundings(game.room, world)


def _inventory(game: Game, world: World, _: str, __: str) -> tuple[World, str]:
    return world, _text.inventory(world)


def _help(game: Game, world: World, _: str, __: str) -> tuple[World, str]:
    return world, game.wording.help or ""


def _examine_receptacle(game: Game, world: World, _: str, name: str) -> tuple[World, str]:
    return world, _text.receptacle(game.room, world, name)


def _examine_thing(game: Game, world: World, thing: str, _: str) -> tuple[World, str]:
    return world, _text.thing(game.room, world, thing)


def _go(game: Game, world: World, _: str, name: str) -> tuple[World, str]:
    world = World(game.room.place[name], *world[1:])
    where = world.place if game.wording.arrives_at_place else name
    return world, f"You arrive at {where}. {_text.receptacle(game.room, world, name)}"


def _open(game: Game, world: World, _: str, name: str) -> tuple[World, str]:
    world = world._replace(marks=world.marks | {("opened", name)})
    return world, f"You open the {name}. {_text.receptacle(game.room, world, name)}"


def _close(game: Game, world: World, _: str, name: str) -> tuple[World, str]:
    return world._replace(marks=world.marks - {("opened", name)}), f"You close the {name}."


def _take(game: Game, world: World, thing: str, name: str) -> tuple[World, str]:
    world = world._replace(
        held=thing,
        contents={**world.contents, name: tuple([other for other in world.contents[name] if other != thing])},
        lying=world.lying - {(thing, world.place)},
        taken=world.taken | {(thing, name)},
    )
    return world, f"You pick up the {thing} from the {name}."


def _put(game: Game, world: World, thing: str, name: str) -> tuple[World, str]:
    things = sorted({*world.contents[name], thing}, key=game.room.rank.__getitem__)
    world = world._replace(
        held=None,
        contents={**world.contents, name: tuple(things)},
        lying=world.lying | {(thing, world.place)},
        taken=world.taken - {(thing, name)},
    )
    return world, game.wording.put_reply.format(o=thing, r=name)


def _treat(game: Game, world: World, thing: str, name: str) -> tuple[World, str]:
    verb, _, mark, undoes = game.devices[name]
    marks = (world.marks - {(undoes, thing)}) | {(mark, thing)}
    return world._replace(marks=marks), f"You {verb} the {thing} using the {name}."


def _use(game: Game, world: World, thing: str, _: str) -> tuple[World, str]:
    # The text and the goals read `istoggled`, which stays true, so a lamp never goes off again.
    return world._replace(marks=world.marks | {("istoggled", thing)}), f"You turn on the {thing}."


def _slice(game: Game, world: World, thing: str, knife: str) -> tuple[World, str]:
    return world._replace(marks=world.marks | {("issliced", thing)}), f"You sliced the {thing} with the {knife}."
